"""Stepped windows under `time.revise`.

A straggler's pane waits like any other, until the rows that were due when it came are written. Then
its key is owed those that the pane belongs in. So a row's versions don't depend on how far the rows
lag behind the input.
"""

from __future__ import annotations

from typing import Any, final

import cython
from cython import bint
from cython import longlong as i64

from worker.base.message_pack import pack, unpack
from worker.base.time_bounds import FOREVER
from worker.sliding.items import COUNT, DUE, Items
from worker.state.batch import Batch
from worker.windows.agenda import Agenda
from worker.windows.gate import SKIP
from worker.windows.stepped.windows import SteppedWindows
from worker.windows.time.bounds import Bounds
from worker.windows.time.grid import Grid
from worker.windows.view import View
from worker.words.word import value_of


@cython.cclass
class Revising(SteppedWindows):
    revisions: Agenda  # for each straggler, the last end that had been passed when it came

    def __init__(self, views: list[View], items: Items, grids: list[Grid], pipeline: Any) -> None:
        super().__init__(views, items, grids, pipeline)
        self.revisions = Agenda(2)

    @cython.cfunc
    def add(self, id: i64, batch: Batch, index: i64) -> None:
        words, item = batch.words.at, index * batch.items.width
        if batch.items.first_row(words, item) < words[item + DUE]:
            self.expect(id, words[item + DUE])
        SteppedWindows.add(self, id, batch, index)

    @final
    @cython.cfunc
    def expect(self, id: i64, due: i64) -> None:
        self.revisions.entry.at[0], self.revisions.entry.at[1] = self.bounds.floor(due - 1), id
        self.revisions.push()

    def is_due(self, bounds: Bounds) -> bool:
        return self.revisions.has_due(bounds.due) or super().is_due(bounds)

    @cython.cfunc
    def is_done_to(self, time: i64) -> bint:
        return SteppedWindows.is_done_to(self, time) and not self.revisions.has_due(time)

    @cython.cfunc
    def work(self, due: i64, most: i64) -> i64:
        work: i64 = 0
        while work < most and self.revisions.has_due(due):
            passed = self.revisions.first_time
            if SteppedWindows.is_done_to(self, passed):
                self.reach(min(passed, self.watermark))
                while self.revisions.first_time == passed:
                    self.reopen(self.revisions.pop(), passed)
                    work += 1
            else:
                work += SteppedWindows.work(self, passed, most - work)
        return work + SteppedWindows.work(self, min(due, self.revisions.first_time), most - work)

    @final
    @cython.cfunc
    def reopen(self, id: i64, passed: i64) -> None:
        due = self.bounds.after(passed)
        stragglers = self.panes.reopen(id, due, -1) if self.panes.is_live(id) else []
        if not stragglers:
            return
        key = self.panes.key(id)
        # Revisions come before the next step, so these exist already if its row does.
        windows: i64 = 0
        for index in range(len(self.views)):
            view, is_owed = self.views[index], self.owed[index].has(value_of(key), due)
            if self.fate(view, key, due, is_owed) != SKIP:
                windows |= view.bit
        # State for older rows is gone, if `revise` has been shortened since the pane came.
        first_open = self.bounds.after(self.done - self.revise)
        for first_row, time in stragglers:
            self.owe(id, windows, time, max(first_row, first_open), passed)
        if self.journal is not None:
            self.journal.add(self.ids, "reopened", pack((value_of(key), due)), 0, passed)

    # Storing.

    def owed_from(self, index: int) -> int:
        first: int = super().owed_from(index)
        if self.revisions.first_time == FOREVER:
            return first
        return min(first, self.bounds.after(self.revisions.first_time - self.revise))

    def load(self, kind: str, data: bytes, slots: list[str], heirs: list[int]) -> None:
        super().load(kind, data, slots, heirs)
        if kind == "reopened":
            key, due = unpack(data)
            if (id := self.panes.index.find_text(key)) >= 0:
                self.panes.reopen(id, due, self.bits(heirs, -1))

    @cython.cfunc
    def settle_key(self, id: i64) -> None:
        SteppedWindows.settle_key(self, id)
        if not self.panes.is_live(id):
            return
        items, ring = self.panes.items, self.panes.ring(id)
        for index in range(ring[COUNT]):
            item = items.place(ring, index)
            if items.first_row(ring, item) < ring[item + DUE]:
                self.expect(id, ring[item + DUE])
