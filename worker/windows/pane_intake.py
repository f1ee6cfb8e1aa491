# cython: nonecheck=False
"""The intake of stepped windows."""

from __future__ import annotations

from typing import Any, final

import cython
from cython import bint
from cython import longlong as i64

from worker.aggregates.monoid import Stamp
from worker.base.time_bounds import FOREVER, NEVER
from worker.sliding.items import TIME, WINDOWS, Items
from worker.state.batch import Batch
from worker.windows.intake import Intake
from worker.windows.stepped.ends import Ends
from worker.windows.time.grid import Grid
from worker.words.index import Index
from worker.words.word import Block, Word


@cython.final
@cython.cclass
class Bucket:
    """Panes that differ only in their key."""

    time: i64
    first_row: i64
    due: i64
    windows: i64
    batch: Batch
    keys: Index  # an id is the index of its pane in the batch

    def __init__(self, items: Items, time: int, first_row: int, due: int, windows: int) -> None:
        self.time, self.first_row, self.due, self.windows = time, first_row, due, windows
        self.batch, self.keys = Batch(items), Index()


@cython.cclass
class PaneIntake(Intake):
    """Folds each event in place into one pane, however many windows and rows cover it."""

    grids: list[Grid]  # all with the same bounds
    everyone: i64
    revise: i64
    final_to: i64  # rows up to here were final under an earlier, shorter `revise`
    closed: list[Any]  # for each window, the Ends whose rows the clock has written for good
    closed_to: i64  # the last of those
    buckets: dict[Any, Any]
    bucket: Bucket | None  # the open one that took the last event, and so nearly always the next

    def __init__(self, items: Items, grids: list[Grid], clamp: bool, revise: int) -> None:
        super().__init__(items, len(grids), clamp)
        self.grids, self.everyone = grids, (cython.cast(i64, 1) << len(grids)) - 1
        self.buckets, self.bucket, self.revise, self.final_to = {}, None, revise, NEVER
        self.closed, self.closed_to = [], NEVER

    @cython.cfunc
    def add(self, key: Word, values: Block, stamp: Stamp) -> bint:
        stamp.behind = stamp.is_stale = stamp.in_order = False
        bucket, watermark = self.bucket, stamp.watermark
        if bucket is None or not bucket.time <= stamp.time < bucket.due or bucket.due <= watermark:
            grid = self.grids[0]
            start, due = grid.floor(stamp.time), grid.after(stamp.time)
            if due <= max(watermark, self.closed_to):
                return self.add_straggler(key, values, stamp, watermark)
            bucket = self.bucket = self.bucket_for(start, due, due, self.everyone)
        self.fold(bucket, key, values, stamp)
        return True

    @cython.cfunc
    def refuses(self, time: i64, watermark: i64) -> bint:
        for grid in self.grids:
            if grid.last_end(grid.floor(time)) > watermark - self.revise:
                return False
        return not self.clamp

    def follow(self, windows: Any, watermark: int) -> None:
        self.final_to, self.closed = windows.final_before(), []
        self.close(windows.closed_for_good())

    def close(self, closed: list[Any]) -> None:
        if self.closed and closed:
            pairs = zip(self.closed, closed, strict=True)
            closed = [Ends(own.save() + more.save()) for own, more in pairs]
        self.closed = closed or self.closed
        self.closed_to = max([NEVER] + [ends.last for ends in self.closed])

    def take(self, watermark: int) -> Batch:
        batch = Batch(self.items)
        self.first_due, self.bucket = FOREVER, None
        for place in sorted(self.buckets):
            if place[0] > watermark:
                self.first_due = place[0]
                break
            bucket: Bucket = self.buckets.pop(place)
            if not batch.keys.size:
                batch = bucket.batch
                continue
            for index in range(bucket.batch.keys.size):
                batch.take(bucket.batch, index)
        self.panes -= batch.keys.size
        return batch

    @final
    @cython.cfunc
    def add_straggler(self, key: Word, values: Block, stamp: Stamp, watermark: i64) -> bint:
        """It counts from the first row that is not final, in the windows that still cover it."""
        grid = self.grids[0]
        start, own_end = grid.floor(stamp.time), grid.after(stamp.time)
        due, stamp.is_stale = max(own_end, grid.after(watermark)), own_end <= watermark
        first_row = grid.after(
            max(stamp.time, watermark - self.revise, min(self.final_to, watermark))
        )
        refusing: i64 = 0
        for index in range(len(self.grids)):
            last_end = self.grids[index].last_end(start)
            closed = self.closed[index] if self.closed else None
            if last_end < first_row or (closed and closed.has_all(first_row, last_end)):
                refusing |= cython.cast(i64, 1) << index
                self.late[index] += 1
            elif own_end < first_row or (closed and closed.has_any(first_row, last_end)):
                self.stragglers[index] += 1
        self.was_late = own_end < first_row
        if refusing != self.everyone:
            stamp.behind = stamp.is_stale
            self.fold(self.bucket_for(start, first_row, due, self.everyone), key, values, stamp)
        if refusing and self.clamp:
            stamp.time, stamp.behind = max(watermark, self.closed_to), False
            start, due = grid.floor(stamp.time), grid.after(stamp.time)
            self.fold(self.bucket_for(start, due, due, refusing), key, values, stamp)
        return self.clamp or refusing != self.everyone

    @final
    @cython.cfunc
    def bucket_for(self, time: i64, first_row: i64, due: i64, windows: i64) -> Bucket:
        needed_at = due if first_row == due else self.grids[0].floor(due - 1)
        place = needed_at, time, windows, first_row, due
        bucket: Bucket | None = self.buckets.get(place)
        if bucket is None:
            bucket = self.buckets[place] = Bucket(self.items, time, first_row, due, windows)
            self.first_due = min(self.first_due, needed_at)
        return bucket

    @final
    @cython.cfunc
    def fold(self, bucket: Bucket, key: Word, values: Block, stamp: Stamp) -> None:
        batch, index = bucket.batch, bucket.keys.find_or_add(key)
        if index == batch.keys.size:
            item, words = batch.add(key, 0), batch.words
            words.at[item + TIME], words.at[item + WINDOWS] = bucket.time, bucket.windows
            self.items.set_rows(words.at, item, bucket.first_row, bucket.due)
            self.panes += 1
        batch.events.at[index] += 1
        self.items.fold(batch.words.at, index * self.items.width, values, stamp)
