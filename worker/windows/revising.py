"""Stepped windows under `time.revise`.

A straggler's pane waits like any other, until the rows that were due when it came are written. Then
the key goes back over those that the pane belongs in, with its queues sliding along as usual. So a
row's versions don't depend on how far the rows lag behind the input.
"""

from __future__ import annotations

from typing import Any, final

import cython
import msgspec
from cython import longlong as i64

from worker.aggregates.packing import pack, unpack
from worker.sliding.items import COUNT, DUE, Items
from worker.state.batch import Batch
from worker.state.numbers import ItemTime
from worker.state.store import CLOSED
from worker.times import FOREVER, NEVER
from worker.windows.agenda import Agenda
from worker.windows.bounds import Bounds
from worker.windows.grid import Grid
from worker.windows.stepped import Stepped
from worker.windows.view import View

# Progress goes on with: up to when rows are final, and the key and next end of a revision in hand.
_Progress = tuple[ItemTime, Any, ItemTime]


@cython.cclass
class Revising(Stepped):
    revisions: Agenda  # for each straggler, the last end that had been passed when it came
    settled_to: i64  # rows up to here were final under an earlier, shorter `revise`
    # The revision in hand. It ends at `done`.
    key: str | None
    next_end: i64
    newest_straggler: i64  # the time of the newest of its panes that count by `next_end`
    stragglers: list[Any]  # the first row and the time of each of the others, the earliest last

    def __init__(self, views: list[View], items: Items, grids: list[Grid], pipeline: Any) -> None:
        super().__init__(views, items, grids, pipeline)
        self.revisions, self.settled_to = Agenda(2), NEVER
        self.key, self.next_end, self.newest_straggler, self.stragglers = None, 0, NEVER, []

    @cython.ccall
    def final_to(self, watermark: i64) -> i64:
        return max(watermark - self.revise, self.settled_to)

    @cython.cfunc
    def add(self, id: i64, batch: Batch, index: i64) -> None:
        words, item = batch.words.at, index * batch.items.width
        if batch.items.first_row(words, item) < words[item + DUE]:
            self.expect(id, words[item + DUE])
        Stepped.add(self, id, batch, index)

    @final
    @cython.cfunc
    def expect(self, id: i64, due: i64) -> None:
        self.revisions.entry.at[0], self.revisions.entry.at[1] = self.bounds.floor(due - 1), id
        self.revisions.push()

    def is_due(self, bounds: Bounds) -> bool:
        watermark = bounds.watermark
        is_revising = self.key is not None or self.revisions.first_time < min(
            watermark + 1, FOREVER
        )
        return is_revising or super().is_due(bounds)

    @cython.cfunc
    def work(self, watermark: i64, most: i64) -> i64:
        work: i64 = 0
        while work < most and self.is_due(Bounds.at(watermark)):
            passed = self.revisions.first_time
            if self.key is not None:
                self.revise_next(self.key)
                work += len(self.views)
            elif self.step.size or self.agenda.first_time <= passed:
                work += Stepped.work(self, min(watermark, passed), most - work)
            else:
                self.begin(self.revisions.pop(), passed)
                work += 1
        return work

    @final
    @cython.cfunc
    def begin(self, id: i64, passed: i64) -> None:
        due = self.bounds.after(passed)
        self.stragglers = self.panes.reopen(id, due, -1) if self.panes.is_live(id) else []
        if not self.stragglers:
            return
        if passed > self.done:
            self.done, self.last_key = passed, None
        self.stragglers.sort(reverse=True)
        self.key, self.newest_straggler = self.panes.key(id), NEVER
        self.next_end = self.stragglers[len(self.stragglers) - 1][0]
        self.panes.drop_caches(self.panes.ring(id))
        if self.journal is not None:
            self.journal.add(self.ids, "reopened", pack((self.key, due)), 0, self.done)

    @final
    @cython.cfunc
    def revise_next(self, key: str) -> None:
        store, end, id = self.panes, self.next_end, self.panes.find(key)
        if id < 0 or end > self.done:
            self.key = None
            return
        while self.stragglers and self.stragglers[len(self.stragglers) - 1][0] <= end:
            self.newest_straggler = max(self.newest_straggler, self.stragglers.pop()[1])
        store.close(id, end, FOREVER)
        ring, following = store.ring(id), self.bounds.after(end)
        count = store.items.first_from(ring, end, ring[CLOSED])
        self.next_end = self.stragglers[len(self.stragglers) - 1][0] if self.stragglers else FOREVER
        for index in range(len(self.views)):
            view, grid = self.views[index], self.grids[index]
            start = grid.start(end)
            newest = self.newest(view, ring, start, count)
            # Revisions come before the next step, so this one is old if that step is.
            next_step = self.bounds.after(self.done)
            is_muted = next_step <= view.muted_to and view.mute(key, next_step, key)
            is_due = view.complete_from <= start <= self.newest_straggler and newest != NEVER
            if is_due and not is_muted:
                view.output.muted = False
                view.evaluate(ring, start, end, count)
                expires = grid.after(grid.last_end(newest)) if end == self.done else NEVER
                view.output.complete(key, start, end, expires)
                if view.output.is_wanted():
                    view.output.write_as(key, True)
            if grid.start(following) <= self.newest_straggler:
                self.next_end = following
        if self.next_end > self.done:
            self.key = None

    # Storing.

    def progress(self, view: View) -> list[Any]:
        visited = self.done if self.last_key is None else self.bounds.after(self.done)
        in_hand = [None, 0] if self.key is None else [self.key, self.next_end]
        return [*super().progress(view), max(NEVER, self.final_to(visited)), *in_hand]

    def resume(self, progress: dict[View, list[Any]]) -> None:
        super().resume(progress)
        for done, last_key, *rest in progress.values():
            visited = done if last_key is None else self.bounds.after(done)
            final_to, key, next_end = (
                msgspec.convert(rest, _Progress) if rest else (visited, None, 0)
            )
            self.settled_to = max(self.settled_to, final_to)
            if key is not None:
                # Its stragglers are no longer known apart, so all the remaining rows come again.
                self.key, self.next_end = key, self.bounds.after(max(next_end, final_to) - 1)
                self.newest_straggler = FOREVER

    def load(self, kind: str, data: bytes, slots: list[str], heirs: list[int]) -> None:
        super().load(kind, data, slots, heirs)
        if kind == "reopened":
            key, due = unpack(data)
            if (id := self.panes.find(key)) >= 0:
                self.panes.reopen(id, due, self.bits(heirs, -1))

    @cython.cfunc
    def settle_key(self, id: i64) -> None:
        Stepped.settle_key(self, id)
        if not self.panes.is_live(id):
            return
        items, ring = self.panes.items, self.panes.ring(id)
        for index in range(ring[COUNT]):
            item = items.place(ring, index)
            if items.first_row(ring, item) < ring[item + DUE]:
                self.expect(id, ring[item + DUE])
