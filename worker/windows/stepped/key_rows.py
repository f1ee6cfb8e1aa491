# cython: nonecheck=False
"""A key's rows in stepped windows: new ones, those that it is owed again, and answers."""

from __future__ import annotations

from typing import Any, final

import cython
from cython import bint
from cython import longlong as i64

from worker.base.time_bounds import FOREVER, NEVER
from worker.sliding.items import COUNT, DUE, TIME, WINDOWS, Items, Slot
from worker.sliding.memos import TimeLimit
from worker.sliding.queue import Queue
from worker.state.batch import Batch
from worker.state.store.pane_store import PaneStore
from worker.state.store.store import CLOSED, Store
from worker.windows.gate import REVISE, SKIP, WRITE
from worker.windows.stepped.advancing import Advancing
from worker.windows.stepped.emitting import Emitter
from worker.windows.stepped.ends import OwedRows
from worker.windows.time.grid import Grid
from worker.windows.view import View
from worker.windows.window import WindowSet
from worker.words.word import Block, Word, int_of, put, value_of, word_of


@cython.cclass
class KeyRows(Advancing):
    """If the emitter remembers, a key has its note for each window, after the first."""

    emitter: Emitter
    rewrites: bint  # whether a row may be written again
    owed: list[Any]  # for each window
    begun_by_any: i64  # a window's gate may be done with rows up to this end, past `passed`
    newest_slot: Slot | None  # which has the time of a pane's newest event
    is_commutative: bint
    remembered: i64
    newly_written: list[dict[str, Any]]  # for each window, since the last checkpoint

    def __init__(self, views: list[View], items: Items, grids: list[Grid], pipeline: Any) -> None:
        self.emitter, self.rewrites = Emitter(pipeline.sink), pipeline.sink.rewrites
        super().__init__(views, items, grids, pipeline.time.revise)
        self.owed, self.begun_by_any = [OwedRows() for _ in views], NEVER
        self.remembered, self.newly_written, self.newest_slot = 0, [{} for _ in views], None
        self.is_commutative = False not in [slot.monoid.commutative for slot in items.slots]

    def new_store(self, items: Items, queues: list[Queue]) -> Store:
        self.panes = PaneStore(items, queues, 1 + self.emitter.remembers * len(self.grids))
        return self.panes

    @property
    def entries(self) -> int:
        return self.store.held + self.remembered

    @cython.cfunc
    def add(self, id: i64, batch: Batch, index: i64) -> None:
        words, item = batch.words.at, index * batch.items.width
        due, time, windows = words[item + DUE], words[item + TIME], words[item + WINDOWS]
        self.panes.add(id, words, item)
        self.schedule_by(id, due)
        if due <= max(self.passed, self.begun_by_any):
            self.owe(id, windows, time, due, FOREVER)

    def expect_news(self, batch: Batch, closed: list[Any]) -> None:
        items, words = batch.items, batch.words.at
        for index in range(batch.keys.size):
            item = index * items.width
            due = words[item + DUE]
            # Or it would change what is remembered of rows that were written without it.
            while closed and all([ends.has_any(due, due) for ends in closed]):  # noqa: C419
                due = self.bounds.after(due)
                items.set_rows(words, item, due, due)
            for number in range(len(self.views)):
                view = self.views[number]
                written_to = view.gate.written_to
                last = self.last_changed(number, words[item + TIME], written_to)
                if words[item + WINDOWS] & view.bit:
                    last = max(last, due) if self.revise else last  # where it revises the others
                    first = items.first_row(words, item)
                    self.owed[number].add(
                        value_of(batch.keys.at[index]), first, min(last, written_to)
                    )

    @final
    @cython.cfunc
    def last_changed(self, index: i64, time: i64, newest: i64) -> i64:
        """The last row that a pane changes, if its key has none after `newest`."""
        # A reading is also where the next one's step begins.
        reach = self.bounds.floor(self.bounds.after(time) - 1 + self.lookback)
        return self.grids[index].last_end(min(reach, max(time, self.bounds.floor(newest))))

    @final
    @cython.cfunc
    def owe(self, id: i64, windows: i64, time: i64, first: i64, last: i64) -> None:
        """Has the key go again over those rows from `first` to `last` that the pane changes."""
        key, ring = self.panes.key(id), self.panes.ring(id)
        newest = self.panes.items.time(ring, ring[CLOSED] - 1) if ring[CLOSED] else time
        for index in range(len(self.views)):
            view = self.views[index]
            if windows & view.bit and not view.gate.is_shut:
                until = min(last, self.last_changed(index, time, newest), self.passed_by(view, key))
                self.owed[index].add(value_of(key), first, until)
        self.panes.drop_caches(ring)
        self.schedule_by(id, first)

    @final
    @cython.cfunc
    def passed_by(self, view: View, key: Word) -> i64:
        if view.gate.is_open:
            return self.passed
        return max(self.passed, view.gate.passed_by(self.mark_of(value_of(key))))

    @cython.cfunc
    def write_row(self, index: i64, ring: Block, count: i64, key: Word, end: i64) -> i64:
        view = self.views[index]
        if view.gate.is_shut:
            return FOREVER
        passed = self.passed_by(view, key)
        written_to = max(passed, view.gate.written_to)
        if end > written_to:
            return self.write_new(index, ring, count, key, end, False)
        owed, due, text = self.owed[index], FOREVER, value_of(key)
        is_owed: bint = owed.first(text) <= end
        if end > passed or (is_owed and not self.step_closed & view.bit):
            due = self.write_new(index, ring, count, key, end, is_owed)
        elif is_owed and self.rewrites and self.fate(view, key, end, True) != SKIP:
            self.write_revised(index, ring, count, key, end)
        if is_owed:
            owed.keep_between(text, end, FOREVER)
            if self.note(index, ring) is not None:  # which has to be taken through every end
                owed.add(text, end + 1, min(self.bounds.after(end), written_to))
        if end > passed:
            return due
        first: i64 = owed.first(text)
        if first <= passed:
            return self.bounds.after(first - 1)
        following = self.bounds.after(passed)
        newest = self.newest(view, ring, self.grids[index].start(following), ring[CLOSED])
        return FOREVER if newest == NEVER and self.note(index, ring) is None else following

    @final
    @cython.cfunc
    def write_new(
        self, index: i64, ring: Block, count: i64, key: Word, end: i64, is_owed: bint
    ) -> i64:
        view, grid, emitter = self.views[index], self.grids[index], self.emitter
        newest, note = self.newest(view, ring, grid.start(end), count), self.note(index, ring)
        fate = self.fate(view, key, end, is_owed)
        if fate == REVISE:
            self.write_revised(index, ring, count, key, end)
        if fate != WRITE and not emitter.remembers:
            return FOREVER if newest == NEVER else grid.after(end)
        emitter.note, view.output.is_repeat = note, fate != WRITE
        due = emitter.step(view, grid, ring, count, key, end, newest)
        if emitter.note is not note:
            self.remember(index, ring, key, emitter.note)
        return due

    @final
    @cython.cfunc
    def fate(self, view: View, key: Word, end: i64, is_owed: bint) -> i64:
        if end > view.gate.written_to:
            return WRITE
        text = value_of(key)
        return view.gate.fate_of_step(text, end, self.mark_of(text), is_owed)

    @final
    @cython.cfunc
    def write_revised(self, index: i64, ring: Block, count: i64, key: Word, end: i64) -> None:
        view, grid = self.views[index], self.grids[index]
        start = grid.start(end)
        newest = self.newest(view, ring, start, count)
        if newest != NEVER and view.gate.shows(start):
            view.output.is_repeat = False
            view.evaluate(ring, start, end, count)
            view.count_lost_steps(key)
            expires = grid.after(grid.last_end(newest)) if end >= self.done else NEVER
            view.output.complete(key, start, end, expires)
            if view.output.is_wanted():
                view.output.write_revised(key)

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
    def remember(self, index: i64, ring: Block, key: Word, note: Any) -> None:
        self.remembered += (note is not None) - (self.note(index, ring) is not None)
        put(ring, self.panes.notes + 1 + index, 0 if note is None else word_of(note))
        if self.journal is not None:
            self.newly_written[index][value_of(key)] = note

    # Answering.

    @cython.cfunc
    def newest_time(self, id: i64) -> i64:
        ring, items, slot, newest = self.panes.ring(id), self.panes.items, self.newest_slot, NEVER
        closed = ring[CLOSED]
        first = items.first_from(ring, items.time(ring, closed - 1), closed) if closed else 0
        for index in range(first, ring[COUNT]):
            item = items.place(ring, index)
            newest = max(newest, ring[item + TIME])
            if slot is not None and ring[item + items.offset(slot)]:
                newest = max(newest, int_of(ring[item + items.offset(slot)]))
        return newest

    @cython.cfunc
    def open_key(self, other: WindowSet, key: Word, time_limit: TimeLimit) -> None:
        """Panes that have yet to be joined are copied, and joined as the copies close."""
        peek, items = self.peek, self.panes.items
        peek.open(other.store, key, time_limit)
        ring, closed, copied = peek.ring, peek.ring[CLOSED], []
        newest = items.time(ring, closed - 1) if closed else NEVER
        peek.forget_sealed(newest)
        joined, long = set(), set()  # their times
        for index in range(closed, ring[COUNT]):
            time = items.time(ring, index)
            if time <= newest:
                joined.add(time)
            elif not self.is_commutative and peek.has_long_list(index):
                long.add(time)
            newest = max(newest, time)
        for time in sorted(joined):
            first = items.first_from(ring, time, closed)
            for index in range(first, items.first_from(ring, time + 1, closed)):
                peek.copy(index, True)
                copied.append(index)
        for index in range(closed, ring[COUNT] if joined or long else 0):
            time = items.time(ring, index)
            if time in joined or time in long:
                item = peek.copy(index, False)
                copied.append(index)
                if time not in joined:
                    peek.seal_copy(item, index)
        if copied:
            self.panes.close(peek.spare_id, FOREVER, FOREVER, True)
        peek.arrange(0, copied)

    @cython.cfunc
    def answer_peeking(self, view: View, key: Word, as_of: i64) -> bint:
        grid = self.grids[self.views.index(view)]
        end = grid.after(as_of)
        start = grid.start(end)
        view.gather_peeking(self.peek, start, end, True)
        view.fill(end)
        view.give(key, start, end, as_of, view.gate.shows(start))
        return True

    @cython.cfunc
    def answer_from(self, view: View, id: i64, key: Word, as_of: i64) -> bint:
        grid = self.grids[self.views.index(view)]
        end = grid.after(as_of)
        start = grid.start(end)
        self.panes.close(id, FOREVER, FOREVER, True)
        ring = self.panes.ring(id)
        view.evaluate(ring, start, end, ring[CLOSED])
        view.give(key, start, end, as_of, view.gate.shows(start))
        return True
