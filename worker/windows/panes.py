"""The steps of a tumbling, hopping or cumulative window, and the folding of events into them."""

from __future__ import annotations

from typing import Any

import cython
from cython import bint
from cython import longlong as i64

from worker.aggregates.monoid import Monoid, Stamp
from worker.windows.items import Batch, Pane
from worker.windows.watermark import FOREVER
from worker.windows.window import Intake


@cython.final
@cython.cclass
class Grid:
    size: i64
    step: i64
    offset: i64
    cumulative: bint

    def __init__(self, size: int, step: int, offset: int, cumulative: bool) -> None:
        self.size, self.step, self.offset, self.cumulative = size, step, offset, cumulative

    @cython.cfunc
    def floor(self, time: i64) -> i64:
        """The start of the step that holds `time`."""
        return time - (time - self.offset) % self.step

    @cython.cfunc
    def start(self, end: i64) -> i64:
        """The start of the window that ends at `end`."""
        if self.cumulative:
            return end - 1 - (end - 1 - self.offset) % self.size
        return end - self.size

    @cython.cfunc
    def last_end(self, pane: i64) -> i64:
        """The end of the last window that covers the step that starts at `pane`."""
        return (self.start(pane + 1) if self.cumulative else pane) + self.size


@cython.final
@cython.cclass
class PaneIntake(Intake):
    """Folds each event in place into one pane, however many windows cover it."""

    grid: Grid
    buckets: dict[Any, Any]  # (due, start) to each key's pane
    # The bucket of the last event, which is nearly always that of the next.
    bucket: dict[str, Pane]
    start: i64
    due: i64
    open_until: i64  # its end if it is an open pane's, and otherwise its start

    def __init__(self, monoids: list[Monoid], clamp: bool, grid: Grid) -> None:
        super().__init__(monoids, clamp)
        self.grid = grid
        self.buckets, self.bucket = {}, {}
        self.start = self.due = self.open_until = FOREVER

    @cython.cfunc
    def add(self, key: str, values: list[Any], at: Stamp, watermark: i64, ceiling: i64) -> bint:
        at.behind = False
        same_bucket: bint = self.start <= at.time < self.open_until and watermark < self.due
        if not same_bucket and not self.choose_bucket(at, watermark):
            return False
        pane: Pane | None = self.bucket.get(key)
        if pane is None:
            pane = Pane.__new__(Pane)
            pane.time, pane.due, pane.events = self.start, self.due, 0
            pane.parts = [None] * len(values)
            self.bucket[key] = pane
            self.panes += 1
        pane.events += 1
        parts: list[Any] = pane.parts
        monoids = self.monoids
        for slot in range(len(values)):
            value = values[slot]
            if value is not None:
                parts[slot] = monoids[slot].fold(parts[slot], value, at)
        return True

    @cython.cfunc
    def choose_bucket(self, at: Stamp, watermark: i64) -> bint:
        start = self.grid.floor(at.time)
        due = start + self.grid.step
        if due <= watermark:
            due = self.grid.floor(watermark) + self.grid.step
            at.behind = due <= self.grid.last_end(start)
            if not at.behind:
                self.late += 1
                if not self.clamp:
                    return False
                at.time, start = watermark, due - self.grid.step
        self.start, self.due = start, due
        self.open_until = start if at.behind else due
        self.first_due = min(self.first_due, due)
        bucket = self.buckets.get((due, start))
        if bucket is None:
            bucket = self.buckets[due, start] = {}
        self.bucket = bucket
        return True

    def take(self, watermark: int) -> Batch:
        batch = Batch()
        self.first_due = self.start = self.due = self.open_until = FOREVER
        self.bucket = {}
        for place in sorted(self.buckets):
            if place[0] > watermark:
                self.first_due = place[0]
                break
            bucket: dict[str, Pane] = self.buckets.pop(place)
            batch.keys.extend(bucket)
            batch.items.extend(bucket.values())
        self.panes -= len(batch.items)
        return batch
