# cython: nonecheck=False
"""Judges events by their partition's watermark, and gathers them into batches."""

from __future__ import annotations

from typing import Any, final

import cython
from cython import bint
from cython import longlong as i64

from worker.aggregates.monoid import Stamp
from worker.sliding.items import ARRIVAL, DUE, ORIGIN, SINCE, TIME, WINDOWS, Items
from worker.state.batch import Batch
from worker.times import FOREVER, NO_START
from worker.windows.grid import Grid
from worker.words.word import Block, share


@cython.cclass
class Intake:
    """One for each set of windows that share a store."""

    items: Items
    clamp: bint
    late: list[Any]  # events for each window, since it was last cleared
    was_late: bint  # set when a window finds one late
    first_due: i64  # the watermark from which a row needs what is held here
    panes: i64  # held here

    def __init__(self, items: Items, windows: int, clamp: bool) -> None:
        self.items, self.clamp, self.late, self.was_late = items, clamp, [0] * windows, False
        self.first_due, self.panes = FOREVER, 0

    @cython.cfunc
    def add(self, key: str, values: Block, stamp: Stamp) -> bint:
        """False if the event is too late for every window, and so left out.

        `values` are prepared, as in an event. The stamp's time may be changed.
        """
        raise NotImplementedError

    @cython.cfunc
    def refuses(self, time: i64, watermark: i64) -> bint:
        """Whether `add` would leave such an event out."""
        return time < watermark and not self.clamp

    def take(self, watermark: int) -> Batch:
        """Hands over at least what the rows that are due at `watermark` need."""
        raise NotImplementedError


@cython.cclass
class EventIntake(Intake):
    batch: Batch

    def __init__(self, items: Items, windows: int, clamp: bool) -> None:
        super().__init__(items, windows, clamp)
        self.batch = Batch(items)

    @cython.cfunc
    def add(self, key: str, values: Block, stamp: Stamp) -> bint:
        items, watermark = self.items, stamp.watermark
        if stamp.time < watermark:
            self.late, self.was_late = [count + 1 for count in self.late], True
            if not self.clamp:
                return False
        pulls_back = self.clamp and not items.folded
        stamp.time = max(min(stamp.time, stamp.ceiling) if pulls_back else stamp.time, watermark)
        item = self.batch.add(key, 1)
        words = self.batch.words.at
        words[item + TIME], words[item + ARRIVAL] = stamp.time, stamp.arrival
        if items.plain > ORIGIN:
            words[item + ORIGIN] = stamp.origin
        if items.folded:
            words[item + SINCE], stamp.in_order = NO_START, True
            items.fold(words, item, values, stamp)
        else:
            for word in range(items.width - items.plain):
                words[item + items.plain + word] = share(values[word])
        self.first_due = min(self.first_due, stamp.time)
        return True

    def take(self, watermark: int) -> Batch:
        batch, self.batch, self.first_due = self.batch, Batch(self.items), FOREVER
        return batch


@cython.final
@cython.cclass
class Bucket:
    """Panes that differ only in their key."""

    time: i64
    due: i64
    windows: i64
    batch: Batch
    indexes: dict[str, Any]

    def __init__(self, items: Items, time: int, due: int, windows: int) -> None:
        self.time, self.due, self.windows = time, due, windows
        self.batch, self.indexes = Batch(items), {}


@cython.cclass
class PaneIntake(Intake):
    """Folds each event in place into one pane, however many windows and rows cover it."""

    grids: list[Grid]  # all with the same bounds
    everyone: i64
    buckets: dict[Any, Any]
    bucket: Bucket | None  # the open one that took the last event, and so nearly always the next

    def __init__(self, items: Items, grids: list[Grid], clamp: bool) -> None:
        super().__init__(items, len(grids), clamp)
        self.grids, self.everyone = grids, (cython.cast(i64, 1) << len(grids)) - 1
        self.buckets, self.bucket = {}, None

    @cython.cfunc
    def add(self, key: str, values: Block, stamp: Stamp) -> bint:
        stamp.behind = stamp.in_order = False
        bucket, watermark = self.bucket, stamp.watermark
        if bucket is None or not bucket.time <= stamp.time < bucket.due or bucket.due <= watermark:
            grid = self.grids[0]
            start, due = grid.floor(stamp.time), grid.after(stamp.time)
            if due <= watermark:
                return self.add_straggler(key, values, stamp, watermark)
            bucket = self.bucket = self.bucket_for(start, due, self.everyone)
        self.fold(bucket, key, values, stamp)
        return True

    @cython.cfunc
    def refuses(self, time: i64, watermark: i64) -> bint:
        for grid in self.grids:
            if grid.last_end(grid.floor(time)) > watermark:
                return False
        return not self.clamp

    def take(self, watermark: int) -> Batch:
        batch = Batch(self.items)
        self.first_due, self.bucket = FOREVER, None
        for place in sorted(self.buckets):
            if place[0] > watermark:
                self.first_due = place[0]
                break
            bucket: Bucket = self.buckets.pop(place)
            if not batch.keys:
                batch = bucket.batch
                continue
            for index in range(len(bucket.batch.keys)):
                batch.take(bucket.batch, index)
        self.panes -= len(batch.keys)
        return batch

    @final
    @cython.cfunc
    def add_straggler(self, key: str, values: Block, stamp: Stamp, watermark: i64) -> bint:
        """It counts from the next row on. By then its pane has left the windows that refuse it."""
        grid = self.grids[0]
        start, due = grid.floor(stamp.time), grid.after(watermark)
        refusing: i64 = 0
        for index in range(len(self.grids)):
            if self.grids[index].last_end(start) < due:
                refusing |= cython.cast(i64, 1) << index
                self.late[index] += 1
                self.was_late = True
        if refusing != self.everyone:
            stamp.behind = True
            self.fold(self.bucket_for(start, due, self.everyone), key, values, stamp)
        if refusing and self.clamp:
            stamp.time, stamp.behind = watermark, False
            self.fold(self.bucket_for(grid.floor(watermark), due, refusing), key, values, stamp)
        return self.clamp or refusing != self.everyone

    @final
    @cython.cfunc
    def bucket_for(self, time: i64, due: i64, windows: i64) -> Bucket:
        bucket: Bucket | None = self.buckets.get((due, time, windows))
        if bucket is None:
            bucket = self.buckets[due, time, windows] = Bucket(self.items, time, due, windows)
            self.first_due = min(self.first_due, due)
        return bucket

    @final
    @cython.cfunc
    def fold(self, bucket: Bucket, key: str, values: Block, stamp: Stamp) -> None:
        batch, found = bucket.batch, bucket.indexes.get(key)
        if found is None:
            found = bucket.indexes[key] = len(batch.keys)
            item, words = batch.add(key, 0), batch.words
            words.at[item + TIME], words.at[item + DUE] = bucket.time, bucket.due
            words.at[item + WINDOWS] = bucket.windows
            self.panes += 1
        index: i64 = found
        batch.events.at[index] += 1
        self.items.fold(batch.words.at, index * self.items.width, values, stamp)
