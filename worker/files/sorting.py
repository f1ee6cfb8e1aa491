# cython: nonecheck=False
"""Sorts items by time in bounded memory: sorted runs go to a temporary file, and are merged."""

from __future__ import annotations

from functools import partial
from tempfile import SpooledTemporaryFile, gettempdir
from typing import Any

import cython
from cython import bint
from cython import longlong as i64

from worker.errors import TwostackError
from worker.sliding.items import TIME, Items
from worker.state.batch import Batch, Cursor
from worker.state.codec import Codec
from worker.times import FOREVER
from worker.windows.agenda import Agenda
from worker.words.array import Order, Words

BLOCK_ITEMS = 512
RUNS_AT_ONCE = 128  # each has a block in memory while they are merged
SPOOLED_BYTES = 8 << 20


@cython.cclass
class ByTime(Order):
    times: Words

    def __init__(self, batch: Batch) -> None:
        self.times = Words(len(batch.keys))
        for index in range(self.times.size):
            self.times.at[index] = batch.words.at[index * batch.items.width + TIME]

    @cython.cfunc
    def precedes(self, a: i64, b: i64) -> bint:
        return self.times.at[a] < self.times.at[b]


@cython.final
@cython.cclass
class Merge:
    """Of items with one time, those of an earlier run come first."""

    items: Items
    runs: list[Cursor]
    order: Agenda  # of each run's next item: its time, and the run's number twice

    def __init__(self, items: Items, runs: list[Any]) -> None:
        self.items, self.runs, self.order = items, [Cursor(run) for run in runs], Agenda(3)
        for number in range(len(runs)):
            self.enlist(number)

    def more(self) -> Batch | None:
        batch = Batch(self.items)
        most: i64 = BLOCK_ITEMS
        while self.order.first_time != FOREVER and len(batch.keys) < most:
            number = self.order.pop()
            run = self.runs[number]
            batch.take(run.batch, run.index)
            run.move_on()
            self.enlist(number)
        return batch if batch.keys else None

    @cython.cfunc
    def enlist(self, number: i64) -> None:
        entry, time = self.order.entry.at, self.runs[number].time
        if time != FOREVER:
            entry[0], entry[1], entry[2] = time, number, number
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

    def __init__(self, items: Items) -> None:
        self.items, self.codec, self.runs, self.merge = items, Codec(items), [], None
        self.file, self.size = SpooledTemporaryFile(SPOOLED_BYTES), 0  # noqa: SIM115
        self.count = self.given = 0

    def add(self, batch: Batch) -> None:
        """Takes its items as one run."""
        count: i64 = len(batch.keys)
        most: i64 = BLOCK_ITEMS
        order, run, block = Words(count), [], Batch(self.items)
        for index in range(count):
            order.at[index] = index
        ByTime(batch).sort(order)
        for index in range(count):
            block.take(batch, order.at[index])
            if len(block.keys) == most or index + 1 == count:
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
        self.given += 0 if batch is None else len(batch.keys)
        return batch

    def progress(self) -> tuple[int, int]:
        return self.given, self.count

    def close(self) -> None:
        try:  # noqa: SIM105
            self.file.close()
        except OSError:  # it writes what a full disk has already refused
            pass

    def merged(self, runs: list[Any]) -> Merge:
        return Merge(self.items, [partial(self.read, iter(run)) for run in runs])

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
