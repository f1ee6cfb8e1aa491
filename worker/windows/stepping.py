"""The rows of tumbling, hopping and cumulative windows.

Each key is on the agenda for the next end at which it may have a row. So empty steps cost nothing,
and under `emit: changes` or `transitions` neither does a quiet key.
"""

from __future__ import annotations

from typing import Any, final

import cython
from cython import bint
from cython import longlong as i64

from worker.sliding.items import COUNT, DUE, TIME, WINDOWS, Items, Slot
from worker.sliding.queue import Queue
from worker.state.batch import Batch
from worker.state.pane_store import PaneStore
from worker.state.store import CLOSED, Store
from worker.times import FOREVER, NEVER
from worker.windows.agenda import Agenda
from worker.windows.bounds import Bounds
from worker.windows.emitting import Emitter
from worker.windows.grid import Grid
from worker.windows.paned import Paned
from worker.windows.view import View
from worker.words.array import Words
from worker.words.word import Block, int_of, int_word, put, value_of, word_of


@cython.cclass
class Stepping(Paned):
    """A key's notes are the end at which it is next due and, if it remembers, the emitter's note
    for each window."""

    grids: list[Grid]  # they differ only in size, so any of them gives the `bounds`
    emitter: Emitter
    newest_slot: Slot | None  # which has the time of a pane's newest event
    lookback: i64
    revise: i64  # how long after its end a row may still change
    one_pane: bint  # whether closed panes collapse into one
    agenda: Agenda  # entries of keys whose end has moved on are passed over
    # The step after `done` is written in the order of its keys, so one key marks its progress.
    step: Words
    step_done: i64
    last_key: str | None
    remembered: i64
    newly_written: list[dict[str, Any]]  # for each window, since the last checkpoint

    def __init__(self, views: list[View], items: Items, grids: list[Grid], pipeline: Any) -> None:
        self.grids, self.bounds, self.emitter = grids, grids[0], Emitter(pipeline.sink)
        super().__init__(views, items)
        self.lookback, self.revise = views[0].lookback, pipeline.time.revise
        self.agenda, self.step, self.step_done, self.last_key = Agenda(2), Words(), 0, None
        self.remembered, self.newly_written, self.newest_slot = 0, [{} for _ in views], None
        # A cumulative window's panes all leave together. Sketches still keep theirs, since for them
        # entering a running total is much cheaper than a merge.
        plain = all(slot.monoid.commutative and slot.monoid.small for slot in items.slots)
        self.one_pane = self.bounds.cumulative and plain and not self.revise

    def new_store(self, items: Items, queues: list[Queue]) -> Store:
        self.panes = PaneStore(items, queues, 1 + self.emitter.remembers * len(self.grids))
        return self.panes

    @property
    def entries(self) -> int:
        return self.store.held + self.remembered

    @cython.cfunc
    def add(self, id: i64, batch: Batch, index: i64) -> None:
        words, item = batch.words.at, index * batch.items.width
        self.panes.add(id, words, item)
        due = self.panes.ring(id)[self.panes.notes]
        if not due or words[item + DUE] < int_of(due):
            self.schedule(id, words[item + DUE])

    def is_due(self, bounds: Bounds) -> bool:
        watermark = bounds.watermark
        return self.step.size > 0 or self.agenda.first_time < min(watermark + 1, FOREVER)

    def first_owed(self, watermark: int) -> int:
        if self.step.size:
            return self.bounds.after(self.done)
        return min(self.agenda.first_time, self.bounds.after(watermark))

    def advance(self, bounds: Bounds, limit: int) -> int:
        watermark = bounds.watermark
        work = self.work(watermark, limit)
        if not self.is_due(bounds):
            self.done, self.last_key = self.bounds.floor(watermark), None
        return work

    @cython.cfunc
    def work(self, watermark: i64, most: i64) -> i64:
        work: i64 = 0
        while work < most and (self.step.size or self.begin_step(watermark)):
            end = self.bounds.after(self.done)
            work += len(self.views) * self.visit_some(end)
            if self.step_done == self.step.size:
                self.done, self.last_key, self.step, self.step_done = end, None, Words(), 0
        return work

    @cython.cfunc
    def visit_some(self, end: i64) -> i64:
        """As few of the step's keys as may lie between two checkpoints. Gives how many."""
        self.visit(self.step.at[self.step_done], end)
        self.step_done += 1
        return 1

    @cython.cfunc
    def order_step(self) -> None:
        self.panes.sort(self.step)

    @cython.cfunc
    def mark_of(self, key: str) -> str:
        """What `last_key` is once the key has been visited."""
        return key

    @final
    @cython.cfunc
    def begin_step(self, watermark: i64) -> bint:
        while not self.step.size and self.agenda.first_time < min(watermark + 1, FOREVER):
            end = self.agenda.first_time
            while self.agenda.first_time == end:
                id = self.agenda.pop()
                if self.is_due_at(id, end):
                    self.step.append(id)
            if end != self.bounds.after(self.done):
                self.done, self.last_key = self.bounds.floor(end - 1), None
        if self.step.size:
            self.order_step()
        return self.step.size > 0

    @final
    @cython.cfunc
    def is_due_at(self, id: i64, end: i64) -> bint:
        return self.panes.is_live(id) and int_of(self.panes.ring(id)[self.panes.notes]) == end

    @final
    @cython.cfunc
    def schedule(self, id: i64, end: i64) -> None:
        self.panes.ring(id)[self.panes.notes] = int_word(end)
        self.agenda.entry.at[0], self.agenda.entry.at[1] = end, id
        self.agenda.push()

    @final
    @cython.cfunc
    def visit(self, id: i64, end: i64) -> None:
        if not self.is_due_at(id, end):
            return
        store, items, first_open = (
            self.panes,
            self.panes.items,
            self.bounds.after(end - self.revise),
        )
        store.close(id, end, self.bounds.start(end) if self.one_pane else FOREVER)
        ring, key = store.ring(id), store.key(id)
        due, needed_from = FOREVER, FOREVER
        for index in range(len(self.views)):
            due = min(due, self.write_row(index, ring, key, end))
            needed_from = min(needed_from, self.grids[index].start(first_open))
        if self.lookback:
            needed_from = self.bounds.floor(needed_from - self.lookback)
        self.last_key = key
        gone: i64 = 0
        while gone < ring[CLOSED] and items.time(ring, gone) < needed_from:
            gone += 1
        if due == FOREVER and gone < ring[CLOSED]:  # its rows have stopped, but not its panes' use
            due = self.bounds.after(max(end, self.horizon(items.time(ring, ring[CLOSED] - 1)) - 1))
        if ring[CLOSED] < ring[COUNT]:
            due = min(due, ring[items.place(ring, ring[CLOSED]) + DUE])
        if due == FOREVER:
            store.forget(id)
        else:
            store.drop(id, gone)
            self.schedule(id, due)

    @final
    @cython.cfunc
    def write_row(self, index: i64, ring: Block, key: str, end: i64) -> i64:
        """For one window. Gives the next end at which its row can differ."""
        view, grid, emitter = self.views[index], self.grids[index], self.emitter
        if view.is_silent:
            return FOREVER
        newest, note = (
            self.newest(view, ring, grid.start(end), ring[CLOSED]),
            self.note(index, ring),
        )
        if view.ahead is not None and end <= self.written_to(view.ahead[0], view.ahead[1], key):
            return FOREVER if newest == NEVER and note is None else grid.after(end)
        is_muted = end <= view.muted_to and view.mute(key, end, self.mark_of(key))
        if is_muted and not emitter.remembers:
            return FOREVER if newest == NEVER else grid.after(end)
        emitter.note, view.output.muted = note, is_muted
        due = emitter.step(view, grid, ring, ring[CLOSED], key, end, newest)
        if emitter.note is not note:
            self.remember(index, ring, key, emitter.note)
        return due

    @final
    @cython.cfunc
    def newest(self, view: View, ring: Block, start: i64, count: i64) -> i64:
        """The time of the window's newest pane among the first `count`, or NEVER."""
        for index in range(count - 1, -1, -1):
            item = self.panes.items.place(ring, index)
            if ring[item + TIME] < start:
                break
            if ring[item + WINDOWS] & view.bit:
                return ring[item + TIME]
        return NEVER

    @final
    @cython.cfunc
    def note(self, index: i64, ring: Block) -> Any:
        return value_of(ring[self.panes.notes + 1 + index]) if self.emitter.remembers else None

    @final
    @cython.cfunc
    def remember(self, index: i64, ring: Block, key: str, note: Any) -> None:
        self.remembered += (note is not None) - (self.note(index, ring) is not None)
        put(ring, self.panes.notes + 1 + index, 0 if note is None else word_of(note))
        if self.journal is not None:
            self.newly_written[index][key] = note

    @final
    @cython.cfunc
    def written_to(self, done: i64, last_key: Any, key: Any) -> i64:
        is_visited = last_key is not None and self.mark_of(key) <= last_key
        return self.bounds.after(done) if is_visited else done

    # Answering.

    @cython.cfunc
    def newest_time(self, id: i64) -> i64:
        ring, items, slot, newest = self.panes.ring(id), self.panes.items, self.newest_slot, NEVER
        for index in range(ring[COUNT]):
            item = items.place(ring, index)
            newest = max(newest, ring[item + TIME])
            if slot is not None and ring[item + items.offset(slot)]:
                newest = max(newest, int_of(ring[item + items.offset(slot)]))
        return newest

    @cython.cfunc
    def answer_from(self, view: View, id: i64, key: str, as_of: i64) -> bint:
        grid = self.grids[self.views.index(view)]
        end = grid.after(as_of)
        start = grid.start(end)
        self.panes.close(id, FOREVER, FOREVER)
        ring = self.panes.ring(id)
        view.evaluate(ring, start, end, ring[CLOSED])
        view.give(key, start, end, as_of, start >= view.complete_from)
        return True
