"""Stepped windows, with what they take from a shuffle or from stored state."""

from __future__ import annotations

from typing import Any

import cython
from cython import bint
from cython import longlong as i64

from worker.aggregates.packing import pack, unpack
from worker.sliding.items import COUNT, DUE, TIME, WINDOWS
from worker.state.batch import Batch
from worker.state.snapshot import Extent, Snapshot
from worker.times import FOREVER, NEVER
from worker.windows.stepping import Stepping
from worker.windows.view import View
from worker.windows.window import Late
from worker.words.word import Block


@cython.cclass
class Stepped(Stepping):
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


def _rank(progress: list[Any]) -> tuple[int, bool, str]:
    done, last_key = progress
    return done + 0, last_key is not None, "" + (last_key or "")
