"""The items of a well-filled window, in a flat ring.

An object for each item would cost several cache misses when it leaves, long after it was last used.
"""

from __future__ import annotations

from typing import Any, final

import cython
from cython import bint, p_longlong
from cython import longlong as i64

from worker.aggregates.monoid import Monoid
from worker.aggregates.words import Words
from worker.windows.items import Codec, Item
from worker.windows.watermark import FOREVER, NEVER

LEAST_CAPACITY = cython.declare(i64, 8)


@cython.final
@cython.cclass
class Column:
    """One aggregate of a window."""

    monoid: Monoid
    slot: i64  # where its partial sits among an item's parts
    span: i64  # its `over`
    lane: i64  # columns of one slot and span share a lane
    complete_from: i64  # it has missed events before this time, so such rows show null

    def __init__(self, monoid: Monoid, slot: int, over: int | None) -> None:
        self.monoid, self.slot = monoid, slot
        self.span = FOREVER if over is None else over
        self.lane = 0
        self.complete_from = NEVER


@cython.no_gc
@cython.cclass
class Track:
    """Items are numbered from `head` up to `tail`, in time order. A subclass holds their partials.

    `words` has `header` words for the subclass, and then a row for each item: its time, the codec's
    two other fields, and `extra` words for the subclass.
    """

    codec: Codec
    head: i64
    tail: i64
    mask: i64
    header: i64
    stride: i64
    words: Words
    at: p_longlong  # of `words`, one cache miss nearer

    def __init__(self, codec: Codec, header: int, extra: int) -> None:
        self.codec, self.header, self.stride = codec, header, 3 + extra
        self.head = self.tail = 0
        self.mask = LEAST_CAPACITY - 1
        self.words = Words(self.header + self.stride * LEAST_CAPACITY)
        self.at = self.words.at

    @cython.cfunc
    def takes(self, parts: list[Any]) -> bint:
        """Whether it can hold these too. Ask before each `append`, `insert` and `amend`."""
        return True

    @cython.cfunc
    def append(self, item: Item, parts: list[Any]) -> None:
        self.insert(self.tail, item, parts)

    @cython.cfunc
    def insert(self, number: i64, item: Item, parts: list[Any]) -> None:
        raise NotImplementedError

    @cython.cfunc
    def amend(self, number: i64, extra: list[Any]) -> None:
        raise NotImplementedError

    @cython.cfunc
    def evict(self, head: i64, end: i64) -> None:
        """Drops the items before `head`, and from each lane those that are past its span."""
        raise NotImplementedError

    @cython.cfunc
    def part(self, number: i64, slot: i64) -> Any:
        raise NotImplementedError

    @cython.cfunc
    def total(self, column: Column) -> Any:
        raise NotImplementedError

    @final
    @cython.cfunc
    def slide(self, start: i64, end: i64, most: i64) -> i64:
        """To [start, end), with at most `most` items. Gives how many left."""
        head = self.first_from(max(self.head, self.tail - most), start)
        self.evict(head, end)
        gone, self.head = head - self.head, head
        if self.mask >= LEAST_CAPACITY and 8 * (self.tail - head) < self.mask:
            self.resize((self.mask + 1) >> 1)
        return gone

    @final
    @cython.cfunc
    def row(self, number: i64) -> i64:
        return self.header + self.stride * (number & self.mask)

    @final
    @cython.cfunc
    def time(self, number: i64) -> i64:
        return self.at[self.row(number)]

    @cython.cfunc
    def item(self, number: i64) -> Item:
        row = self.row(number)
        item = self.codec.new_item(self.at[row], self.at[row + 1], self.at[row + 2])
        item.parts = [self.part(number, slot) for slot in range(len(self.codec.monoids))]
        return item

    @final
    @cython.cfunc
    def first_from(self, number: i64, time: i64) -> i64:
        """The first item, from `number` on, that is no earlier than `time`."""
        while number < self.tail and self.time(number) < time:
            number += 1
        return number

    @cython.cfunc
    def first_after(self, time: i64) -> i64:
        low, high = self.head, self.tail
        # The answer is nearly always among the newest few, which are also the ones in cache.
        if high - low > 8 and self.time(high - 8) <= time:
            low = high - 7
        while low < high:
            middle = (low + high) >> 1
            if self.time(middle) <= time:
                low = middle + 1
            else:
                high = middle
        return low

    @final
    @cython.cfunc
    def add_row(self, number: i64, item: Item) -> None:
        """Later items move up, so the row starts as a copy of the next one."""
        if self.tail - self.head > self.mask:
            self.resize(2 * (self.mask + 1))
        for later in range(self.tail, number, -1):
            source, target = self.row(later - 1), self.row(later)
            for word in range(self.stride):
                self.at[target + word] = self.at[source + word]
        self.tail += 1
        row = self.row(number)
        self.at[row] = item.time
        self.at[row + 1], self.at[row + 2] = self.codec.first(item), self.codec.second(item)

    @cython.cfunc
    def resize(self, capacity: i64) -> None:
        words = Words(self.header + self.stride * capacity)
        for word in range(self.header):
            words.at[word] = self.at[word]
        for number in range(self.head, self.tail):
            source, target = self.row(number), self.header + self.stride * (number & (capacity - 1))
            for word in range(self.stride):
                words.at[target + word] = self.at[source + word]
        self.words, self.at, self.mask = words, words.at, capacity - 1
