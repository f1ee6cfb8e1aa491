# cython: nonecheck=False
"""Per-event windows that keep events as the journal has them, until their batch's first is due.

In a backlog, the watermark is up to 100,000 events behind. In their keys' rings and on the agenda,
those would take five times the memory, and have left the processor's cache by their turn. For the
latter reason, a batch that has been opened is stored a slice at a time.
"""

from __future__ import annotations

from heapq import heappop, heappush
from typing import Any

import cython
from cython import bint
from cython import longlong as i64

from worker.base.time_bounds import FOREVER, NEVER
from worker.sliding.items import Items
from worker.state.batch import Batch
from worker.state.store.snapshot import Snapshot
from worker.windows.per_event.windows import PerEventWindows
from worker.windows.time.bounds import Bounds
from worker.windows.view import View

FEW_WAITING = 4096  # events, which are not worth reading twice
SLICE_EVENTS = 256


@cython.cclass
class Deferring(PerEventWindows):
    deferred: list[Any]  # a heap of each batch's first time, bytes, length and horizon
    opened: Batch
    slices: list[Any]  # the rest of that, backwards: the first time from each one on, and its range
    deferred_events: i64
    due: i64  # as last heard

    def __init__(self, views: list[View], items: Items, shuffled: bool, late: str) -> None:
        super().__init__(views, items, shuffled, late)
        self.deferred, self.deferred_events, self.due = [], 0, NEVER
        self.opened, self.slices = Batch(items), []

    @property
    def entries(self) -> int:
        return super().entries + self.deferred_events

    @property
    def waiting(self) -> int:
        return self.store.waiting + self.deferred_events

    @cython.cfunc
    def first_deferred(self) -> i64:
        first: i64 = self.deferred[0][0] if self.deferred else FOREVER
        sliced: i64 = self.slices[len(self.slices) - 1][0] if self.slices else FOREVER
        return min(first, sliced)

    @cython.cfunc
    def has_deferred(self, due: i64) -> bint:
        return self.deferred_events > 0 and self.first_deferred() <= due

    def absorb(self, batch: Batch) -> None:
        first, count = batch.earliest(0, batch.keys.size), batch.keys.size
        is_early = max(self.due, self.cursor.at[0]) < first < FOREVER and not batch.turns
        if not is_early or self.waiting < FEW_WAITING or self.journal is None:
            super().absorb(batch)
            return
        section = self.codec.encode(batch), count, self.horizon(batch.newest())
        self.journal.add(self.ids, "items", *section)
        heappush(self.deferred, (first, *section))
        self.deferred_events += count

    def store_deferred(self) -> bool:
        if not self.deferred_events:
            return False
        self.store_first()
        return True

    @cython.cfunc
    def store_first(self) -> None:
        if not self.slices:
            self.open(heappop(self.deferred)[1])
        _, start, end = self.slices.pop()
        self.deferred_events -= end - start
        self.store_some(self.opened, start, end)
        if not self.slices:
            self.opened = Batch(self.store.items)

    @cython.cfunc
    def open(self, data: bytes) -> None:
        self.opened = self.codec.decode(data, self.codec.slot_ids())
        first, end = FOREVER, self.opened.keys.size
        length: i64 = SLICE_EVENTS
        while end:
            start = (end - 1) // length * length
            first = min(first, self.opened.earliest(start, end))
            self.slices.append((first, start, end))
            end = start

    @cython.cfunc
    def is_held(self, due: i64) -> bint:
        is_first: bint = (
            self.awaited is not None and self.pending.first_time < self.first_deferred()
        )
        return is_first and PerEventWindows.is_held(self, due)

    def is_due(self, bounds: Bounds) -> bool:
        is_due = self.has_deferred(bounds.due) and not self.is_held(bounds.due)
        return is_due or super().is_due(bounds)

    def first_owed(self, watermark: int) -> int:
        return min(self.first_deferred(), super().first_owed(watermark))

    def advance(self, bounds: Bounds, limit: int) -> int:
        self.due, work = bounds.due, 0
        while self.has_deferred(self.due):
            before = self.first_deferred() - 1
            work += super().advance(Bounds(min(bounds.watermark, before), before), limit - work)
            if work >= limit or self.is_held(before):
                return work
            self.store_first()
        return work + super().advance(bounds, limit - work)

    def begin_snapshot(self) -> Snapshot:
        while self.slices:
            self.store_first()
        for _, *section in self.deferred:
            self.journal.add(self.ids, "items", *section)
        return super().begin_snapshot()
