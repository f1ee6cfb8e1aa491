"""Tumbling, hopping and cumulative windows.

Each key is on the agenda for the next end at which it may have a row. So empty steps cost nothing,
and under `emit: changes` or `transitions` neither does a quiet key.
"""

from __future__ import annotations

from typing import Any, final

import cython
from cython import bint
from cython import longlong as i64

from worker.aggregates.packing import pack, unpack
from worker.sliding.items import COUNT, DUE, TIME, WINDOWS, Items, Slot
from worker.sliding.queue import Queue
from worker.state.batch import Batch
from worker.state.pane_store import PaneStore
from worker.state.snapshot import Extent, Snapshot
from worker.state.store import CLOSED, Store
from worker.times import FOREVER, NEVER
from worker.windows.agenda import Agenda
from worker.windows.emitting import Emitter
from worker.windows.grid import Grid
from worker.windows.paned import Paned
from worker.windows.view import View
from worker.windows.window import Late
from worker.words.array import Words
from worker.words.word import Block, int_of, int_word, put, value_of, word_of


@cython.cclass
class Stepped(Paned):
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

    def is_due(self, watermark: int) -> bool:
        return self.step.size > 0 or self.agenda.first_time < min(watermark + 1, FOREVER)

    def first_owed(self, watermark: int) -> int:
        if self.step.size:
            return self.bounds.after(self.done)
        return min(self.agenda.first_time, self.bounds.after(watermark))

    def advance(self, watermark: int, limit: int) -> int:
        work = self.work(watermark, limit)
        if not self.is_due(watermark):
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

    # Batches from elsewhere.

    @cython.cfunc
    def fits(self, block: Block, pane: i64) -> bint:
        grid, first = self.bounds, self.panes.items.first_row(block, pane)
        time, due = block[pane + TIME], block[pane + DUE]
        is_on_steps = grid.floor(time) == time and grid.floor(first) == first
        return is_on_steps and (due == first or grid.floor(due) == due)

    @cython.cfunc
    def fit(self, block: Block, pane: i64) -> None:
        grid, items = self.bounds, self.panes.items
        items.unseal(block, pane)
        first, due = items.first_row(block, pane), block[pane + DUE]
        block[pane + TIME] = grid.floor(block[pane + TIME])
        items.set_rows(block, pane, grid.after(first - 1), grid.after(due - 1))

    @cython.ccall
    def final_to(self, watermark: i64) -> i64:
        """No row that ends at this time or before can change any more."""
        return watermark - self.revise

    def screen(self, batch: Batch, watermark: int, clamp: bool, late: Late) -> Batch:
        kept, items, words = Batch(batch.items), batch.items, batch.words.at
        next_end, first_open = (
            self.bounds.after(watermark),
            self.bounds.after(self.final_to(watermark)),
        )
        for index in range(len(batch.keys)):
            item = index * items.width
            if not self.fits(words, item):
                self.fit(words, item)
            time, first, refusing = words[item + TIME], items.first_row(words, item), 0
            if first < first_open:
                key, events = batch.keys[index], batch.events.at[index]
                self.stale_readings += events * items.forget_readings(words, item)
                for number, view in enumerate(self.views):
                    last_end = self.grids[number].last_end(time)
                    if words[item + WINDOWS] & view.bit and first <= last_end < first_open:
                        late[view][key] = late[view].get(key, 0) + events
                        refusing |= view.bit
                if refusing and clamp:
                    copy = kept.add(key, events)
                    items.merge(kept.words.at, copy, words, item)
                    items.set_rows(kept.words.at, copy, next_end, next_end)
                    kept.words.at[copy + TIME] = self.bounds.floor(watermark)
                    kept.words.at[copy + WINDOWS] = refusing
                first = first_open
            # A row that was written before a rebuild can only take a straggler as a revision.
            due = words[item + DUE] if self.views[0].mute is not None else first
            items.set_rows(words, item, first, max(first, due, next_end))
            if words[item + WINDOWS] and first <= self.horizon(time) - self.revise:
                kept.take(batch, index)
        return kept

    # Storing.

    @cython.cfunc
    def horizon(self, time: i64) -> i64:
        if self.lookback:
            time = self.bounds.floor(self.bounds.after(time) - 1 + self.lookback)
        last_end = NEVER
        for grid in self.grids:
            last_end = max(last_end, grid.last_end(time))
        return last_end + self.revise

    @cython.cfunc
    def is_needed(self, key: str, time: i64) -> bint:
        written_to = self.written_to(self.done, self.last_key, key)
        return self.horizon(self.bounds.floor(time)) > written_to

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
        super().snapshot(batch, extent)
        for key in extent[0] if self.remembered else ():
            ring = self.panes.ring(self.panes.find(key))
            for index in range(len(self.views)):
                if self.note(index, ring) is not None:
                    self.newly_written[index][key] = self.note(index, ring)

    def adapted(self, progress: list[Any], next_end: int) -> list[Any]:
        done, last_key, *rest = progress
        is_same_step = self.bounds.after(done) == next_end
        return [self.bounds.floor(done), last_key if is_same_step else None, *rest]

    def resume(self, progress: dict[View, list[Any]]) -> None:
        self.done, self.last_key = least = min([own[:2] for own in progress.values()], key=_rank)
        for view, own in progress.items():
            view.ahead = None if own[:2] == least else own[:2]

    def load(self, kind: str, data: bytes, slots: list[str], heirs: list[int]) -> None:
        super().load(kind, data, slots, heirs)
        if kind == "written" and self.emitter.remembers:
            store, index = self.panes, [view.bit for view in self.views].index(heirs[0])
            for key, note in unpack(data).items():
                note = self.emitter.checked(note)
                self.remember(index, store.ring(store.find_or_add(key)), key, note)
            self.newly_written[index].clear()

    @cython.cfunc
    def settle_key(self, id: i64) -> None:
        """Restored panes all wait. A key's next visit closes those that were closed before."""
        self.refit(id)
        store, ring = self.panes, self.panes.ring(id)
        due = FOREVER if not ring[COUNT] else ring[store.items.place(ring, 0) + DUE]
        for index in range(len(self.views)):
            due = due if self.note(index, ring) is None else NEVER
        if due == FOREVER:
            store.forget(id)
        else:
            key = None if self.last_key is None else store.key(id)
            written_to = self.written_to(self.done, self.last_key, key)
            self.schedule(id, max(due, self.bounds.after(written_to)))

    @final
    @cython.cfunc
    def written_to(self, done: i64, last_key: Any, key: Any) -> i64:
        is_visited = last_key is not None and self.mark_of(key) <= last_key
        return self.bounds.after(done) if is_visited else done


def _rank(progress: list[Any]) -> tuple[int, bool, str]:
    done, last_key = progress
    return done + 0, last_key is not None, "" + (last_key or "")
