"""Stepped windows, with what they take from a shuffle or from stored state."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import cython
import msgspec
from cython import bint
from cython import longlong as i64

from worker.base.message_pack import pack, unpack
from worker.base.time_bounds import FOREVER, NEVER
from worker.sliding.items import COUNT, DUE, TIME, WINDOWS, Items
from worker.state.batch import Batch
from worker.state.log.numbers import Time
from worker.state.log.steps import StepProgress, read_progress
from worker.state.store.snapshot import Extent, Snapshot
from worker.windows.positions import step_position
from worker.windows.stepped.key_rows import KeyRows
from worker.windows.time.grid import Grid
from worker.windows.view import View
from worker.windows.window import Late
from worker.words.word import Block, Word, value_of

_OwedChanges = dict[str, list[Time]]


@cython.cclass
class SteppedWindows(KeyRows):
    settled_to: i64  # rows up to here were final under an earlier, shorter `revise`
    is_rollup: bint  # whose events were judged where their whole keys are
    # While restoring panes of these very steps. One that is off them had other rules for its zone.
    loads_own_steps: bint

    def __init__(self, views: list[View], items: Items, grids: list[Grid], pipeline: Any) -> None:
        super().__init__(views, items, grids, pipeline)
        self.settled_to, self.is_rollup = NEVER, False
        self.loads_own_steps = True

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
        time = block[pane + TIME]
        if self.loads_own_steps:
            time, first, due = grid.nearest(time), grid.nearest(first), grid.nearest(due)
        block[pane + TIME] = grid.floor(time)
        items.set_rows(block, pane, grid.after(first - 1), grid.after(due - 1))

    @cython.ccall
    def final_to(self, watermark: i64) -> i64:
        """No row that ends at this time or before can change any more."""
        return max(watermark - self.revise, min(self.settled_to, watermark))

    def final_before(self) -> int:
        """Up to when rows were final before the last restore."""
        return self.settled_to

    def closed_for_good(self) -> list[Any]:
        """For each window, the ends past the watermark whose rows can take no more events."""
        return [] if self.rewrites or not any(self.closed) else self.closed

    def screen(self, batch: Batch, watermark: int, clamp: bool, late: Late) -> Batch:
        self.loads_own_steps = False
        kept, items, words = Batch(batch.items), batch.items, batch.words.at
        next_end, first_open = (
            self.bounds.after(watermark),
            self.bounds.after(self.final_to(watermark)),
        )
        closed = self.closed_for_good() if self.is_rollup else []
        keeps_due = self.views[0].gate.revises_stragglers()
        number: i64
        for index in range(batch.keys.size):
            item = index * items.width
            if not self.fits(words, item):
                self.fit(words, item)
            time, first, refusing = words[item + TIME], items.first_row(words, item), 0
            if first < first_open:
                key, events = batch.keys.at[index], batch.events.at[index]
                self.stale_readings += events * items.forget_readings(words, item)
                for number, view in enumerate(self.views):
                    last_end = self.grids[number].last_end(time)
                    if words[item + WINDOWS] & view.bit and first <= last_end < first_open:
                        late[view][value_of(key)] = late[view].get(value_of(key), 0) + events
                        refusing |= view.bit
                    elif words[item + WINDOWS] & view.bit and first_open <= last_end:
                        view.stragglers += 0 if self.is_rollup else events
                if refusing and clamp:
                    copy = kept.add(key, events)
                    items.merge(kept.words.at, copy, words, item)
                    items.set_rows(kept.words.at, copy, next_end, next_end)
                    kept.words.at[copy + TIME] = self.bounds.floor(watermark)
                    kept.words.at[copy + WINDOWS] = refusing
                first = first_open
            # Only this owner knows at which ends the clock has closed the roll-up's rows.
            for number in range(len(closed)):
                view, last_end = self.views[number], self.grids[number].last_end(time)
                if words[item + WINDOWS] & view.bit and closed[number].has_any(first, last_end):
                    view.stragglers += batch.events.at[index]
            due = words[item + DUE] if keeps_due else first
            items.set_rows(words, item, first, max(first, due, next_end))
            if words[item + WINDOWS] and first <= self.last_row(time):
                kept.take(batch, index)
        return kept

    # Storing.

    @cython.cfunc
    def horizon(self, time: i64) -> i64:
        if self.lookback:
            time = self.bounds.floor(self.bounds.after(time) - 1 + self.lookback)
        return self.last_row(time) + self.revise

    @cython.cfunc
    def is_needed(self, key: Word, time: i64) -> bint:
        return self.horizon(self.bounds.floor(time)) > self.done

    def take_journal(self) -> Any:
        written_to = max([self.begun_by_any] + [view.gate.written_to for view in self.views])
        for id, changes, owed in zip(self.ids, self.newly_written, self.owed, strict=True):
            if changes:
                self.journal.add([id], "written", pack(changes), len(changes), FOREVER)
                changes.clear()
            if owed.changed:
                count, horizon = len(owed.changed), max(self.passed, written_to) + 1
                self.journal.add([id], "owed", pack(owed.take_changes()), count, horizon)
        return super().take_journal()

    def progress(self, view: View) -> list[Any]:
        self.note_closed()
        visited = max(self.done, min(self.step_end, self.watermark))
        final_to = max(self.settled_to, visited - self.revise)
        step = self.done, self.step_end, int(self.step_closed & view.bit != 0)
        index = self.views.index(view)
        closed, owed = self.closed[index].save(), (self.owed_from(index), self.next_key(index))
        return StepProgress(self.passed, self.last_key, final_to, step, closed, *owed).stored()

    def owed_from(self, index: int) -> int:
        next_end = self.agenda.first_time if self.step_end == NEVER else self.step_end
        least: int = self.owed[index].least
        return max(least, next_end)

    def next_key(self, index: int) -> str | None:
        """Where the step in hand goes on, if it writes the first rows at an end that was passed."""
        if not NEVER < self.step_end <= self.passed or self.step_closed & self.views[index].bit:
            return None
        owed = self.owed[index]
        keys = [self.mark_of(key) for key in owed.by_key if owed.first(key) <= self.step_end]
        return min(keys, default=None)

    def begin_snapshot(self) -> Snapshot:
        return Snapshot(self.store, self.one_pane)

    def snapshot(self, batch: Batch, extent: Extent) -> None:
        super().snapshot(batch, extent)
        for owed in self.owed:
            owed.changed |= owed.by_key.keys() & extent[0]
        for key in extent[0] if self.remembered else ():
            ring = self.panes.glance(self.panes.index.find_text(key))
            for index in range(len(self.views)):
                if self.note(index, ring) is not None:
                    self.newly_written[index][key] = self.note(index, ring)

    def adapted(self, progress: list[Any], next_end: int) -> list[Any]:
        self.loads_own_steps = False
        old, floor = read_progress(progress), self.bounds.step_of
        done, in_hand, was_closed = old.step
        last_key = old.last_key if self.bounds.after(old.passed) == next_end else None
        step = floor(done), in_hand if floor(in_hand) == in_hand else NEVER, was_closed
        return StepProgress(floor(old.passed), last_key, old.final_to, step, old.closed).stored()

    def resume(self, progress: dict[View, list[Any]]) -> None:
        least = min(map(step_position, progress.values()))
        self.done = self.passed = least.passed
        self.last_key = least.last_key if least.has_begun_next else None
        for view, stored in progress.items():
            own = read_progress(stored)
            done, in_hand, was_closed = own.step
            self.done, self.settled_to = min(self.done, done), max(self.settled_to, own.final_to)
            index = self.views.index(view)
            self.closed[index].add_saved(own.closed)
            if step_position(stored) > least:
                self.begun_by_any = max(self.begun_by_any, self.bounds.after(own.passed))
            elif in_hand != NEVER:
                self.step_end = in_hand
                self.step_closed |= view.bit if was_closed else 0
            if revision := own.revision:
                self.owed[index].add(revision[0], max(revision[1], own.final_to), done)
        if self.loads_own_steps and self.passed != NEVER and self.step_end == NEVER:
            self.passed = max(self.passed, self.bounds.nearest(self.passed))

    def load(self, kind: str, data: bytes, slots: list[str], heirs: list[int]) -> None:
        super().load(kind, data, slots, heirs)
        if kind == "written" and self.emitter.remembers:
            store, index = self.panes, [view.bit for view in self.views].index(heirs[0])
            for key, note in unpack(data).items():
                note = self.emitter.checked(note)
                id = store.add_text(key)
                self.remember(index, store.ring(id), store.key(id), note)
            self.newly_written[index].clear()
        elif kind == "owed":
            for view, owed in zip(self.views, self.owed, strict=True):
                if view.bit & heirs[0]:
                    owed.load(msgspec.convert(unpack(data), _OwedChanges))

    def settle(self) -> Iterator[None]:
        yield from super().settle()
        for view, owed in zip(self.views, self.owed, strict=True):
            for key in list(owed.by_key):
                id = self.panes.index.find_text(key)
                last = (
                    NEVER
                    if id < 0
                    else max(self.passed_by(view, self.panes.key(id)), view.gate.written_to)
                )
                owed.keep_between(key, self.done - self.revise, last)
                if owed.first(key) != FOREVER:
                    self.schedule_by(id, self.bounds.after(owed.first(key) - 1))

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
            key = None if self.last_key is None else value_of(store.key(id))
            written_to = self.written_to(self.passed, self.last_key, key)
            self.schedule(id, max(due, self.bounds.after(written_to)))
