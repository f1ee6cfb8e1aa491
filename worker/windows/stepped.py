"""Tumbling, hopping and cumulative windows.

Each key is on the agenda for the next end at which it may have a row. So empty steps cost nothing,
and under `emit: changes` neither does a quiet key.
"""

from __future__ import annotations

from typing import Any, final

import cython
from cython import bint
from cython import longlong as i64

from worker.aggregates.packing import pack, unpack
from worker.errors import StateError
from worker.sliding.items import COUNT, DUE, TIME, WINDOWS, Items
from worker.sliding.queue import Queue
from worker.state.batch import Batch
from worker.state.pane_store import PaneStore
from worker.state.snapshot import Extent, Snapshot
from worker.state.store import CLOSED, Store
from worker.times import FOREVER, NEVER
from worker.windows.agenda import Agenda
from worker.windows.grid import Grid
from worker.windows.view import View
from worker.windows.window import Late, WindowSet
from worker.words.array import Words
from worker.words.word import Block, int_of, int_word, put, value_of, word_of

_SOME_ROW: list[Any] = []


@cython.cclass
class Stepped(WindowSet):
    """A key's notes are the end at which it is next due and, where `emit` or `on_empty` needs it,
    what each window remembers of its last row."""

    panes: PaneStore
    grids: list[Grid]
    bounds: Grid  # any of them, for they differ only in size
    changes_only: bint
    closing_row: bint
    one_pane: bint  # whether closed panes collapse into one
    agenda: Agenda  # entries of keys whose end has moved on are passed over
    # The step after `done` is written in the order of its keys, so one key marks its progress.
    step: Words
    step_done: i64
    last_key: str | None
    remembered: i64
    newly_written: list[dict[str, Any]]  # for each window, since the last checkpoint

    def __init__(
        self, views: list[View], items: Items, grids: list[Grid], changes: bool, closing: bool
    ) -> None:
        self.grids, self.bounds, self.changes_only, self.closing_row = (
            grids,
            grids[0],
            changes,
            closing,
        )
        super().__init__(views, items)
        self.agenda, self.step, self.step_done, self.last_key = Agenda(2), Words(), 0, None
        self.remembered, self.newly_written = 0, [{} for _ in views]
        # A cumulative window's panes all leave together. Sketches still keep theirs, since for them
        # entering a running total is much cheaper than a merge.
        plain = all(slot.monoid.commutative and slot.monoid.small for slot in items.slots)
        self.one_pane = self.bounds.cumulative and plain

    def new_store(self, items: Items, queues: list[Queue]) -> Store:
        remembers = self.changes_only or self.closing_row
        self.panes = PaneStore(items, queues, 1 + remembers * len(self.grids))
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

    def is_due(self, watermark: int) -> bool:
        return self.step.size > 0 or self.agenda.first_time < min(watermark + 1, FOREVER)

    def advance(self, watermark: int, limit: int) -> int:
        most: i64 = limit
        work: i64 = 0
        while work < most and (self.step.size or self.begin_step(watermark)):
            end, id = self.bounds.after(self.done), self.step.at[self.step_done]
            if self.is_due_at(id, end):
                self.visit(id, end)
            work += len(self.views)
            self.step_done += 1
            if self.step_done == self.step.size:
                self.done, self.last_key, self.step, self.step_done = end, None, Words(), 0
        if not self.is_due(watermark):
            self.done, self.last_key = self.bounds.floor(watermark), None
        return work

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
        self.panes.sort(self.step)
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
        store, items, following = self.panes, self.panes.items, self.bounds.after(end)
        store.close(id, end, self.bounds.start(end) if self.one_pane else FOREVER)
        ring, key = store.ring(id), store.key(id)
        due, needed_from = FOREVER, FOREVER
        for index in range(len(self.views)):
            due = min(due, self.write_row(index, ring, key, end))
            needed_from = min(needed_from, self.grids[index].start(following))
        self.last_key = key
        gone: i64 = 0
        while gone < ring[CLOSED] and items.time(ring, gone) < needed_from:
            gone += 1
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
        view, grid, items = self.views[index], self.grids[index], self.panes.items
        start, following, output = grid.start(end), grid.after(end), view.output
        newest, written = self.newest(view, ring, start), self.written(index, ring)
        if view.ahead is not None and end <= self.written_to(view.ahead[0], view.ahead[1], key):
            return FOREVER if newest == NEVER and written is None else following
        if newest == NEVER:
            if written is not None:
                if self.closing_row:
                    view.evaluate(ring, start, end)
                    output.complete(key, start, end, end)
                    output.write(key)
                self.remember(index, ring, key, None)
            return FOREVER
        last_end = grid.last_end(newest)
        if start >= view.complete_from:
            view.evaluate(ring, start, end)
            output.complete(key, start, end, grid.after(last_end))
            if output.is_wanted():
                values = output.comparable() if self.changes_only else _SOME_ROW
                if not self.changes_only or values != written:
                    output.write(key)
                    if self.changes_only or (self.closing_row and written is None):
                        self.remember(index, ring, key, values)
                        written = values
        if last_end == end and written is None:
            return FOREVER
        if not self.changes_only or output.uses_bounds or view.is_filling(start):
            return following
        last_same = grid.last_end(items.time(ring, items.first_from(ring, start, ring[CLOSED])))
        for queue in view.queues:
            span = queue.span
            oldest = items.first_from(ring, end - span, ring[CLOSED])
            if span != FOREVER and oldest < ring[CLOSED]:
                last_same = min(last_same, items.time(ring, oldest) + span)
        return grid.after(last_same)

    @final
    @cython.cfunc
    def newest(self, view: View, ring: Block, start: i64) -> i64:
        """The time of the newest pane in the window, or NEVER."""
        for index in range(ring[CLOSED] - 1, -1, -1):
            item = self.panes.items.place(ring, index)
            if ring[item + TIME] < start:
                break
            if ring[item + WINDOWS] & view.bit:
                return ring[item + TIME]
        return NEVER

    @final
    @cython.cfunc
    def written(self, index: i64, ring: Block) -> Any:
        if self.changes_only or self.closing_row:
            return value_of(ring[self.panes.notes + 1 + index])
        return None

    @final
    @cython.cfunc
    def remember(self, index: i64, ring: Block, key: str, written: Any) -> None:
        self.remembered += (written is not None) - (self.written(index, ring) is not None)
        put(ring, self.panes.notes + 1 + index, 0 if written is None else word_of(written))
        if self.journal is not None:
            self.newly_written[index][key] = written

    # Batches from elsewhere.

    def read(self, data: bytes, slots: list[str], views: list[View | None]) -> Batch:
        batch, grid = self.codec.decode(data, slots), self.bounds
        words = batch.words.at
        stored: i64 = 0
        ours: i64 = 0
        for index in range(len(batch.keys)):
            item = index * batch.items.width
            time, due = words[item + TIME], words[item + DUE]
            if grid.floor(time) != time or grid.floor(due) != due or due <= time:
                raise StateError("a stored pane is not on its window's steps")
            if words[item + WINDOWS] != stored:
                stored = words[item + WINDOWS]
                ours = self.bits(views, stored)
            words[item + WINDOWS] = ours
        return batch

    def bits(self, views: list[View | None], stored: Any) -> Any:
        """Our bits for the windows that `stored` has bits for."""
        return sum({view.bit for number, view in enumerate(views) if view and stored >> number & 1})

    def screen(self, batch: Batch, watermark: int, clamp: bool, late: Late) -> Batch:
        kept, items, words = Batch(batch.items), batch.items, batch.words.at
        next_end = self.bounds.after(watermark)
        for index in range(len(batch.keys)):
            item = index * items.width
            time, due, refusing = words[item + TIME], words[item + DUE], 0
            if due < next_end:
                key, events = batch.keys[index], batch.events.at[index]
                words[item + DUE] = next_end
                for number, view in enumerate(self.views):
                    last_end = self.grids[number].last_end(time)
                    if words[item + WINDOWS] & view.bit and due <= last_end < next_end:
                        late[view][key] = late[view].get(key, 0) + events
                        refusing |= view.bit
                if refusing and clamp:
                    copy = kept.add(key, events)
                    items.merge(kept.words.at, copy, words, item)
                    kept.words.at[copy + TIME] = self.bounds.floor(watermark)
                    kept.words.at[copy + DUE], kept.words.at[copy + WINDOWS] = next_end, refusing
            if words[item + WINDOWS] and words[item + DUE] <= self.horizon(time):
                kept.take(batch, index)
        return kept

    # Storing.

    @cython.cfunc
    def horizon(self, time: i64) -> i64:
        last_end = NEVER
        for grid in self.grids:
            last_end = max(last_end, grid.last_end(time))
        return last_end

    def take_journal(self) -> Any:
        for id, changes in zip(self.ids, self.newly_written, strict=True):
            if changes:
                self.journal.add([id], "written", pack(changes), len(changes), FOREVER)
                changes.clear()
        return super().take_journal()

    def progress(self, view: View) -> list[Any]:
        ours = [self.done, self.last_key]
        if view.ahead is not None and _rank(view.ahead) <= _rank(ours):
            view.ahead = None
        return view.ahead or ours

    def begin_snapshot(self) -> Snapshot:
        return Snapshot(self.store, self.one_pane)

    def snapshot(self, batch: Batch, extent: Extent) -> None:
        # Panes add up, so those that the snapshot repeats must first be dropped.
        self.journal.add(self.ids, "drop", pack(extent), 0, self.done)
        self.record(batch)
        for key in extent[0] if self.remembered else ():
            ring = self.panes.ring(self.panes.find(key))
            for index in range(len(self.views)):
                if self.written(index, ring) is not None:
                    self.newly_written[index][key] = self.written(index, ring)

    def resume(self, progress: dict[View, list[Any]]) -> None:
        self.done, self.last_key = least = min(progress.values(), key=_rank)
        for view, own in progress.items():
            view.ahead = None if own == least else own

    def load(self, kind: str, data: bytes, slots: list[str], views: list[View | None]) -> None:
        store = self.panes
        if kind == "items":
            batch: Batch = self.read(data, slots, views)
            for index in range(len(batch.keys)):
                key, item = batch.keys[index], index * batch.items.width
                written_to = self.written_to(self.done, self.last_key, key)
                store.warm(batch.keys, index)
                words = batch.words.at
                if words[item + WINDOWS] and self.horizon(words[item + TIME]) > written_to:
                    store.add(store.find_or_add(key), words, item)
        elif kind == "drop":
            windows: i64 = self.bits(views, -1)
            keys, start, end = unpack(data)
            for index in range(len(keys)):
                store.warm(keys, index)
                id, is_last = store.find(keys[index]), index + 1 == len(keys)
                if id >= 0:
                    store.hide(id, NEVER if index else start, end if is_last else FOREVER, windows)
        elif self.changes_only or self.closing_row:
            index = self.views.index(views[0])  # type: ignore[arg-type]
            for key, written in unpack(data).items():
                self.remember(index, store.ring(store.find_or_add(key)), key, written)
            self.newly_written[index].clear()

    @cython.cfunc
    def settle_key(self, id: i64) -> None:
        """Restored panes all wait. A key's next visit closes those that were closed before."""
        store, ring = self.panes, self.panes.ring(id)
        due = FOREVER if not ring[COUNT] else ring[store.items.place(ring, 0) + DUE]
        for index in range(len(self.views)):
            due = due if self.written(index, ring) is None else NEVER
        if due == FOREVER:
            store.forget(id)
        else:
            key = None if self.last_key is None else store.key(id)
            written_to = self.written_to(self.done, self.last_key, key)
            self.schedule(id, max(due, self.bounds.after(written_to)))

    @final
    @cython.cfunc
    def written_to(self, done: i64, last_key: Any, key: Any) -> i64:
        return self.bounds.after(done) if last_key is not None and key <= last_key else done


def _rank(progress: list[Any]) -> tuple[int, bool, str]:
    done, last_key = progress
    return done + 0, last_key is not None, "" + (last_key or "")
