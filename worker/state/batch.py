# cython: nonecheck=False
"""Items on their way into a store. Checkpoints, parcels and snapshots all carry this."""

from __future__ import annotations

from typing import Any

import cython
from cython import longlong as i64

from worker.base.time_bounds import FOREVER, NEVER
from worker.sliding.items import TIME, Items
from worker.words.array import Words
from worker.words.word import Block, Word, move, share, value_of


@cython.final
@cython.cclass
class Batch:
    """Item n lies at `n * items.width` in `words`. A store takes its values away."""

    items: Items
    keys: Words
    words: Words
    events: Words  # how many each pane holds, for reporting those that come too late
    turns: dict[Any, Any]  # by index: the watermark of each event that came behind it

    def __init__(self, items: Items) -> None:
        self.items, self.keys, self.words, self.events = items, Words(0, True), Words(), Words()
        self.turns = {}

    def __del__(self) -> None:
        if cython.compiled:
            for index in range(self.keys.size):
                self.items.release(self.words.at, index * self.items.width)

    def __len__(self) -> int:
        return self.keys.size

    @cython.cfunc
    def expect(self, count: i64) -> None:
        """Makes room for so many more items, to save growing."""
        count += self.keys.size
        self.words.reserve(count * self.items.width)
        self.keys.reserve(count)
        self.events.reserve(count)

    @cython.cfunc
    def add(self, key: Word, events: i64) -> i64:
        """Adds a zeroed item, and gives its place."""
        item = self.words.extend(self.items.width)
        self.events.append(events)
        self.keys.append(share(key))
        return item

    @cython.cfunc
    def lend(self, key: Word, events: i64, block: Block, source: i64) -> None:
        """Adds an item that shares its partials with the original, and so must not be changed."""
        item, items = self.add(key, events), self.items
        move(self.words.at, item, block, source, items.plain)
        for word in range(items.plain, items.width):
            self.words.at[item + word] = share(block[source + word])

    @cython.cfunc
    def borrow(self, other: Batch, index: i64) -> None:
        """As `lend`, for an item of another batch."""
        self.copy_turn(other, index)
        source = index * self.items.width
        self.lend(other.keys.at[index], other.events.at[index], other.words.at, source)

    @cython.cfunc
    def take(self, other: Batch, index: i64) -> None:
        self.copy_turn(other, index)
        item = self.add(other.keys.at[index], other.events.at[index])
        self.items.transfer(self.words.at, item, other.words.at, index * self.items.width)

    @cython.cfunc
    def copy_turn(self, other: Batch, index: i64) -> None:
        """For the item that is added next."""
        if other.turns and index in other.turns:
            self.turns[self.keys.size] = other.turns[index]

    @cython.cfunc
    def turn(self, index: i64) -> i64:
        """The watermark that an event's row waits for."""
        if self.turns and index in self.turns:
            turn: i64 = self.turns[index]
            return turn
        return self.words.at[index * self.items.width + TIME]

    @cython.cfunc
    def earliest(self, start: i64, end: i64) -> i64:
        time = FOREVER
        for index in range(start, end):
            time = min(time, self.words.at[index * self.items.width + TIME])
        return time

    @cython.ccall
    def newest(self) -> i64:
        time = NEVER
        for index in range(self.keys.size):
            time = max(time, self.turn(index))
        return time


@cython.final
@cython.cclass
class Cursor:
    """The item in hand, of those that a function gives a batch at a time."""

    more: Any
    batch: Batch
    index: i64
    time: i64  # FOREVER after the last

    def __init__(self, more: Any) -> None:
        self.more, self.index = more, -1
        self.load()

    @cython.cfunc
    def note(self) -> Any:
        """Its last value."""
        return value_of(self.batch.words.at[(self.index + 1) * self.batch.items.width - 1])

    @cython.cfunc
    def move_on(self) -> None:
        self.index += 1
        if self.index < self.batch.keys.size:
            self.time = self.batch.words.at[self.index * self.batch.items.width + TIME]
        else:
            self.load()

    @cython.cfunc
    def load(self) -> None:
        batch: Batch | None = self.more()
        if batch is None:
            self.time = FOREVER
        else:
            self.batch, self.index, self.time = batch, 0, batch.words.at[TIME]
