# cython: nonecheck=False
"""Takes tumbling, hopping and cumulative windows through their ends, a step at a time.

Each key is on the agenda for the next end at which it may have a row. So empty steps cost nothing,
and under `emit: changes` or `transitions` neither does a quiet key.

The clock may take the steps past the watermark, but no pane goes until the watermark has passed it.
A key that then gains an event is put on the agenda for the earlier end, and goes over it again.
"""

from __future__ import annotations

from typing import Any, Final, final

import cython
from cython import bint
from cython import longlong as i64

from worker.aggregates.subtracting import Sketch
from worker.base.time_bounds import FOREVER, NEVER
from worker.sliding.items import COUNT, DUE, Items
from worker.state.store.store import CLOSED
from worker.windows.agenda import Agenda
from worker.windows.expiry import Expiry
from worker.windows.pane_windows import PaneWindows
from worker.windows.stepped.ends import Ends
from worker.windows.time.bounds import Bounds
from worker.windows.time.grid import Grid
from worker.windows.view import View
from worker.words.array import Words
from worker.words.word import Block, Word, int_of, int_word, put, share, value_of

AHEAD: Final = 3  # keys, whose rings are fetched while an earlier one is worked on
MOST_CLOSED_SPANS: Final = 128  # every head lists them


@cython.cclass
class Advancing(PaneWindows):
    """A key's first note is the end at which it is next due, or 0 if there is none."""

    grids: list[Grid]  # they differ only in size, so any of them gives the `bounds`
    lookback: i64
    revise: i64  # how long after its end a row may still change
    one_pane: bint  # whether closed panes collapse into one
    agenda: Agenda  # entries of keys whose end has moved on are passed over
    expiry: Expiry  # of the keys that have no row to come
    watermark: i64
    passed: i64  # the last end that all keys have been through; past `done` if the clock led
    closed: list[Any]  # for each window, the Ends past `done` at which it has written a row
    # The step in hand. A new one goes in the order of its keys, so one key marks its progress.
    step_end: i64  # or NEVER
    step: Words
    step_done: i64
    _last_key: Words
    step_closed: i64  # the bits of the windows for which its end was closed when it began

    def __init__(self, views: list[View], items: Items, grids: list[Grid], revise: int) -> None:
        self.grids, self.bounds = grids, grids[0]
        super().__init__(views, items)
        self.lookback, self.revise = views[0].lookback, revise
        self.agenda, self.expiry, self.closed = Agenda(2), Expiry(), [Ends() for _ in views]
        self.watermark = self.passed = self.step_end = NEVER
        self.step, self.step_done, self.step_closed = Words(), 0, 0
        self._last_key = Words(1, True)
        # A cumulative window's panes all leave together. Sketches still keep theirs, since for them
        # entering a running total is much cheaper than a merge.
        plain = all(
            slot.monoid.commutative and not isinstance(slot.monoid, Sketch) for slot in items.slots
        )
        self.one_pane = self.bounds.cumulative and plain and not self.revise

    @property
    def last_key(self) -> Any:
        return value_of(self._last_key.at[0])

    @last_key.setter
    def last_key(self, key: str | None) -> None:
        self._last_key.fill([key])

    @cython.cfunc
    def write_row(self, index: i64, ring: Block, count: i64, key: Word, end: i64) -> i64:
        """For one window, from the first `count` panes. Gives the next end that needs a look."""
        raise NotImplementedError

    def is_due(self, bounds: Bounds) -> bool:
        has_step = self.step_end != NEVER or self.agenda.has_due(bounds.due)
        if has_step or self.expiry.agenda.has_due(bounds.watermark):
            return True
        return self.lookback > 0 and self.has_lapse(self.needed_from(bounds.watermark))

    def first_owed(self, watermark: int) -> int:
        first = self.agenda.first_time if self.step_end == NEVER else self.step_end
        return min(max(first, self.bounds.after(self.done)), self.bounds.after(watermark))

    def advance(self, bounds: Bounds, limit: int) -> int:
        self.watermark = bounds.watermark
        most: i64 = limit
        work = self.work(bounds.due, most)
        if self.is_done_to(self.watermark):
            self.reach(self.watermark)
            while work < most and self.expiry.agenda.has_due(self.done):
                self.expire(self.expiry.pop())
                work += 1
            while work < most and self.lookback and self.has_lapse(self.needed_from(self.done)):
                self.expire(self.next_lapse())
                work += 1
        return work

    def finish_early_rows(self, watermark: int) -> None:
        self.watermark = watermark
        if self.step_end > watermark:
            self.work(self.step_end, FOREVER)

    @cython.cfunc
    def is_done_to(self, time: i64) -> bint:
        return self.step_end == NEVER and not self.agenda.has_due(time)

    @cython.cfunc
    def work(self, due: i64, most: i64) -> i64:
        work: i64 = 0
        while work < most and (self.step.size or self.begin_step(due)):
            work += len(self.views) * self.visit_some(self.step_end)
            if self.step_done == self.step.size:
                self.end_step()
        return work

    @cython.cfunc
    def visit_some(self, end: i64) -> i64:
        """As few of the step's keys as may lie between two checkpoints. Gives how many."""
        if self.step_done + AHEAD < self.step.size:
            self.panes.warm_ring(self.step.at[self.step_done + AHEAD])
            self.panes.warm_ends(self.step.at[self.step_done + 1])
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
    def begin_step(self, due: i64) -> bint:
        """After a restore, it first takes up the step that was in hand."""
        end = self.step_end
        while not self.step.size:
            if self.step_end != NEVER and not self.agenda.has_due(self.step_end):
                self.end_step()
            if not self.agenda.has_due(max(due, self.step_end)):
                return False
            end = self.agenda.first_time
            while self.agenda.first_time == end:
                id = self.agenda.pop()
                if self.is_due_at(id, end):
                    self.step.append(id)
        if end != self.step_end:
            self.open_step(end)
        self.order_step()
        return True

    @final
    @cython.cfunc
    def open_step(self, end: i64) -> None:
        self.reach(min(end - 1, self.watermark))
        if end > self.bounds.after(self.passed):
            self.passed, self.last_key = self.bounds.floor(end - 1), None
        self.step_end, self.step_closed = end, 0
        for index in range(len(self.views)):
            view = self.views[index]
            view.output.has_written = False
            if end <= self.done or self.closed[index].has_any(end, end):
                self.step_closed |= view.bit

    @final
    @cython.cfunc
    def end_step(self) -> None:
        self.note_closed()
        end, self.step_end, self.step, self.step_done = self.step_end, NEVER, Words(), 0
        if end > self.passed:
            self.passed, self.last_key = end, None
        self.reach(min(end, self.watermark))

    @final
    @cython.cfunc
    def note_closed(self) -> None:
        for index in range(len(self.views) if self.step_end > self.watermark else 0):
            if self.views[index].output.has_written:
                self.closed[index].add(self.bounds.floor(self.step_end - 1) + 1, self.step_end)
                self.closed[index].coarsen(MOST_CLOSED_SPANS)

    @final
    @cython.cfunc
    def reach(self, time: i64) -> None:
        """Every row up to that time is written, and the watermark has passed it."""
        if time > NEVER and self.bounds.floor(time) > self.done:
            self.done = self.bounds.floor(time)
            if self.done > self.passed:
                self.passed, self.last_key = self.done, None
            for ends in self.closed:
                if ends:
                    ends.keep_between(self.done, FOREVER)

    @final
    @cython.cfunc
    def is_due_at(self, id: i64, end: i64) -> bint:
        return self.panes.is_live(id) and self.panes.first_note(id) == int_word(end)

    @final
    @cython.cfunc
    def schedule(self, id: i64, end: i64) -> None:
        self.panes.ring(id)[self.panes.notes] = int_word(end)
        self.agenda.entry.at[0], self.agenda.entry.at[1] = end, id
        self.agenda.push()

    @final
    @cython.cfunc
    def schedule_by(self, id: i64, end: i64) -> None:
        due = self.panes.ring(id)[self.panes.notes]
        if not due or end < int_of(due):
            self.schedule(id, end)

    @final
    @cython.cfunc
    def visit(self, id: i64, end: i64) -> None:
        if not self.is_due_at(id, end):
            return
        store, items, is_final = self.panes, self.panes.items, end <= self.watermark
        collapse_to = self.bounds.start(end) if self.one_pane and is_final else FOREVER
        store.close(id, end, collapse_to, is_final)
        ring, key = store.ring(id), store.key(id)
        due, count = FOREVER, ring[CLOSED]
        if end > self.passed:
            put(self._last_key.at, 0, share(key))
        else:
            count = items.first_from(ring, end, count)
        for index in range(len(self.views)):
            due = min(due, self.write_row(index, ring, count, key, end))
        if ring[CLOSED] < ring[COUNT]:
            waiting = ring[items.place(ring, ring[CLOSED]) + DUE]
            due = min(due, waiting if waiting > self.passed else self.bounds.after(self.passed))
        if due == FOREVER:
            ring[store.notes] = 0
        else:
            self.schedule(id, due)
        self.drop_unneeded(id, min(end, self.watermark))

    @final
    @cython.cfunc
    def drop_unneeded(self, id: i64, done: i64) -> None:
        """Drops what the key no longer needs, once the rows are done up to that time."""
        store, ring, start = self.panes, self.panes.ring(id), self.needed_from(done)
        old: i64 = 0
        while old < ring[CLOSED] and store.items.time(ring, old) < start:
            old += 1
        gone, has_row = self.spare(id, old, start), ring[store.notes] != 0
        if not has_row and old < ring[CLOSED]:
            newest = store.items.time(ring, ring[CLOSED] - 1)
            self.expiry.expect(id, self.bounds.after(self.last_row(newest) + self.revise - 1))
        if not has_row and gone == ring[CLOSED]:
            store.forget(id)
        else:
            store.drop(id, gone)

    @final
    @cython.cfunc
    def needed_from(self, done: i64) -> i64:
        """The least start of any row that may still be written."""
        if done == NEVER:
            return NEVER
        first_open, start = self.bounds.after(done - self.revise), FOREVER
        for grid in self.grids:
            start = min(start, grid.start(first_open))
        return start

    @final
    @cython.cfunc
    def last_row(self, pane: i64) -> i64:
        """The end of the last row of any window that covers the pane of that time."""
        last_end = NEVER
        for grid in self.grids:
            last_end = max(last_end, grid.last_end(pane))
        return last_end

    @final
    @cython.cfunc
    def expire(self, id: i64) -> None:
        if self.panes.is_live(id) and not self.panes.first_note(id):
            self.drop_unneeded(id, self.done)

    @final
    @cython.cfunc
    def written_to(self, passed: i64, last_key: Any, key: Any) -> i64:
        is_visited = last_key is not None and self.mark_of(key) <= last_key
        return self.bounds.after(passed) if is_visited else passed
