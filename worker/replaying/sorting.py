# cython: nonecheck=False
"""Sorts items by time in bounded memory: sorted runs go to a temporary file, and are merged.

DuckDB, held to a limit, sorts no faster, and adds more memory than a whole replay takes.
"""

from __future__ import annotations

from functools import partial
from tempfile import SpooledTemporaryFile, gettempdir
from typing import Any

import cython
from cython import bint
from cython import longlong as i64

from worker.base.errors import TwostackError
from worker.base.time_bounds import FOREVER
from worker.sliding.items import ORIGIN, TIME, Items
from worker.state.batch import Batch, Cursor
from worker.state.log.codec import Codec
from worker.windows.agenda import Agenda
from worker.words.array import Order, Words

BLOCK_ITEMS = 512
BLOCK_BYTES = 1 << 20  # of their records, on average
RUNS_AT_ONCE = 128  # each has a block in memory while they are merged
SPOOLED_BYTES = 8 << 20


@cython.cclass
class ByTime(Order):
    """And then by partition, as regrouping orders them."""

    times: Words
    origins: Words

    def __init__(self, batch: Batch) -> None:
        self.times, self.origins = Words(batch.keys.size), Words(batch.keys.size)
        for index in range(self.times.size):
            self.times.at[index] = batch.words.at[index * batch.items.width + TIME]
            self.origins.at[index] = batch.words.at[index * batch.items.width + ORIGIN]

    @cython.cfunc
    def precedes(self, a: i64, b: i64) -> bint:
        if self.times.at[a] == self.times.at[b]:
            return self.origins.at[a] < self.origins.at[b]
        return self.times.at[a] < self.times.at[b]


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
    """The file has no name, so the system removes it however the process ends."""

    items: Items
    codec: Codec
    file: Any
    size: Any
    runs: list[list[tuple[int, int]]]  # where each one's blocks are, and their lengths
    count: i64
    given: i64  # of those, how many `more` has
    merge: Merge | None
    block_items: i64

    def __init__(self, items: Items) -> None:
        self.items, self.codec, self.runs, self.merge = items, Codec(items), [], None
        self.file, self.size = SpooledTemporaryFile(SPOOLED_BYTES), 0  # noqa: SIM115
        self.count, self.given, self.block_items = 0, 0, BLOCK_ITEMS

    def add(self, batch: Batch, record_bytes: int) -> None:
        """Takes its items as one run."""
        count: i64 = batch.keys.size
        if count and record_bytes:
            self.block_items = min(self.block_items, 1 + count * BLOCK_BYTES // record_bytes)
        order, run, block = Words(count), [], Batch(self.items)
        for index in range(count):
            order.at[index] = index
        ByTime(batch).sort(order)
        for index in range(count):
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

    def progress(self) -> tuple[int, int]:
        return self.given, self.count

    def close(self) -> None:
        try:  # noqa: SIM105
            self.file.close()
        except OSError:  # it writes what a full disk has already refused
            pass

    def merged(self, runs: list[Any]) -> Merge:
        return Merge(self.items, [partial(self.read, iter(run)) for run in runs], self.block_items)

    def write(self, block: Batch) -> tuple[int, int]:
        data, start = self.codec.encode(block), self.size
        try:
            self.file.seek(start)
            self.size += self.file.write(data)
            self.file.flush()
        except OSError as error:
            raise TwostackError(
                f"Can't sort in {gettempdir()}: {error.strerror}. Set TMPDIR to another folder."
            ) from None
        return start, len(data)

    def read(self, blocks: Any) -> Batch | None:
        start, length = next(blocks, (0, 0))
        if not length:
            return None
        self.file.seek(start)
        return self.codec.decode(self.file.read(length), [slot.id for slot in self.items.slots])
