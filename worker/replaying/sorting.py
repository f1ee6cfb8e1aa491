# cython: nonecheck=False
"""Sorts items by time in bounded memory: sorted runs go to a temporary file, and are merged.

DuckDB, held to a limit, sorts no faster, and adds more memory than a whole replay takes.
"""

from __future__ import annotations

from functools import partial
from typing import Any, Final

import cython
from cython import longlong as i64

from worker.base.time_bounds import FOREVER, NEVER
from worker.replaying.spool import Spool
from worker.sliding.items import ORIGIN, TIME, Items
from worker.state.batch import Batch, Cursor
from worker.state.log.codec import Codec
from worker.windows.agenda import Agenda
from worker.words.array import Words
from worker.words.word import prefetch

BLOCK_ITEMS = 512
BLOCK_BYTES = 1 << 20  # of their records, on average
RUNS_AT_ONCE = 128  # each has a block in memory while they are merged
AHEAD: Final = 12  # items, which are fetched while an earlier one is moved
DIGIT_BITS: Final = 11
DIGITS: Final = 1 << DIGIT_BITS


@cython.cfunc
def sorted_by(order: Words, batch: Batch, word: i64) -> Words:
    """A stable radix sort of items' indexes, by one of their words. It uses `order` up."""
    keys, width = Words(order.size), batch.items.width
    least, most, is_sorted = FOREVER, NEVER, True
    for index in range(order.size):
        key = keys.at[index] = batch.words.at[order.at[index] * width + word]
        is_sorted = is_sorted and key >= most
        least, most = min(least, key), max(most, key)
    other_keys, other_order = Words(order.size), Words(order.size)
    shift: i64 = 0
    while not is_sorted and shift < 63 and most - least >> shift:
        starts = Words(DIGITS + 1)
        for index in range(order.size):
            starts.at[(keys.at[index] - least >> shift & DIGITS - 1) + 1] += 1
        for digit in range(DIGITS):
            starts.at[digit + 1] += starts.at[digit]
        for index in range(order.size):
            digit = keys.at[index] - least >> shift & DIGITS - 1
            place = starts.at[digit]
            starts.at[digit] = place + 1
            other_keys.at[place], other_order.at[place] = keys.at[index], order.at[index]
        keys, other_keys, order, other_order = other_keys, keys, other_order, order
        shift += DIGIT_BITS
    return order


@cython.final
@cython.cclass
class Merge:
    """Of items with one time and partition, those of an earlier run come first."""

    items: Items
    runs: list[Cursor]
    order: Agenda  # of each run's next item: its time, its origin, and the run's number twice
    block_items: i64

    def __init__(self, items: Items, runs: list[Any], block_items: int) -> None:
        self.items, self.runs, self.order = items, [Cursor(run) for run in runs], Agenda(4)
        self.block_items = block_items
        for number in range(len(runs)):
            self.enlist(number)

    def more(self) -> Batch | None:
        batch = Batch(self.items)
        batch.expect(self.block_items)
        while self.order.first_time != FOREVER and batch.keys.size < self.block_items:
            number = self.order.pop()
            run = self.runs[number]
            batch.take(run.batch, run.index)
            run.move_on()
            self.enlist(number)
        return batch if batch.keys.size else None

    @cython.cfunc
    def enlist(self, number: i64) -> None:
        entry, run = self.order.entry.at, self.runs[number]
        if run.time != FOREVER:
            entry[0], entry[1] = run.time, run.batch.words.at[run.index * self.items.width + ORIGIN]
            entry[2], entry[3] = number, number
            self.order.push()


@cython.final
@cython.cclass
class Sorter:
    """By time, and then by partition, as regrouping orders them."""

    items: Items
    codec: Codec
    spool: Any
    runs: list[list[tuple[int, int]]]  # where each one's blocks are, and their lengths
    count: i64
    given: i64  # of those, how many `more` has
    merge: Merge | None
    block_items: i64

    def __init__(self, items: Items) -> None:
        self.items, self.codec, self.runs, self.merge = items, Codec(items), [], None
        self.spool = Spool()
        self.count, self.given, self.block_items = 0, 0, BLOCK_ITEMS

    def add(self, batch: Batch, record_bytes: int) -> None:
        """Takes its items as one run."""
        count: i64 = batch.keys.size
        if count and record_bytes:
            self.block_items = min(self.block_items, 1 + count * BLOCK_BYTES // record_bytes)
        order, run, block = Words(count), [], Batch(self.items)
        for index in range(count):
            order.at[index] = index
        order = sorted_by(sorted_by(order, batch, ORIGIN), batch, TIME)
        for index in range(count):
            if not block.keys.size:
                block.expect(self.block_items)
            later = order.at[min(index + AHEAD, count - 1)]
            prefetch(batch.words.at, later * self.items.width)
            prefetch(batch.words.at, (later + 1) * self.items.width - 1)
            prefetch(batch.keys.at, later)
            prefetch(batch.events.at, later)
            block.take(batch, order.at[index])
            if block.keys.size == self.block_items or index + 1 == count:
                run.append(self.write(block))
                block = Batch(self.items)
        self.runs.append(run)
        self.count += count

    def more(self) -> Batch | None:
        """The next few in order, once all have been added."""
        while self.merge is None:
            runs, self.runs = self.runs, []
            if len(runs) <= RUNS_AT_ONCE:
                self.merge = self.merged(runs)
                break
            for first in range(0, len(runs), RUNS_AT_ONCE):
                blocks = iter(self.merged(runs[first : first + RUNS_AT_ONCE]).more, None)
                self.runs.append(list(map(self.write, blocks)))
        batch: Batch | None = self.merge.more()
        self.given += 0 if batch is None else batch.keys.size
        return batch

    def progress(self) -> float:
        return self.given / max(self.count, 1)

    def close(self) -> None:
        self.spool.close()

    def merged(self, runs: list[Any]) -> Merge:
        return Merge(self.items, [partial(self.read, iter(run)) for run in runs], self.block_items)

    def write(self, block: Batch) -> Any:
        return self.spool.write(self.codec.encode(block))

    def read(self, blocks: Any) -> Batch | None:
        span = next(blocks, None)
        return None if span is None else self.decode(self.spool.read(span))

    def decode(self, data: bytes) -> Batch:
        return self.codec.decode(data, [slot.id for slot in self.items.slots])
