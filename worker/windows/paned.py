"""What every set of windows over panes shares: how its panes are stored and read back."""

from __future__ import annotations

from typing import Any

import cython
from cython import bint
from cython import longlong as i64

from worker.aggregates.packing import pack, unpack
from worker.errors import StateError
from worker.sliding.items import DUE, TIME, WINDOWS
from worker.state.batch import Batch
from worker.state.pane_store import PaneStore
from worker.state.snapshot import Extent
from worker.times import FOREVER, NEVER
from worker.windows.grid import Grid
from worker.windows.view import View
from worker.windows.window import WindowSet


@cython.cclass
class Paned(WindowSet):
    panes: PaneStore
    bounds: Grid

    @cython.cfunc
    def is_needed(self, key: str, time: i64) -> bint:
        """Whether a restore has any use for that pane."""
        return self.horizon(time) > self.done

    def read(self, data: bytes, slots: list[str], views: list[View | None]) -> Batch:
        batch, grid = self.codec.decode(data, slots), self.bounds
        words = batch.words.at
        stored: i64 = 0
        ours: i64 = 0
        for index in range(len(batch.keys)):
            item = index * batch.items.width
            time, first, due = (
                words[item + TIME],
                batch.items.first_row(words, item),
                words[item + DUE],
            )
            is_on_steps = grid.floor(time) == time and grid.floor(first) == first
            if not (
                is_on_steps and time < first <= due and (due == first or grid.floor(due) == due)
            ):
                raise StateError("a stored pane is not on its window's steps")
            if words[item + WINDOWS] != stored:
                stored = words[item + WINDOWS]
                ours = self.bits(views, stored)
            words[item + WINDOWS] = ours
        return batch

    def bits(self, views: list[View | None], stored: Any) -> Any:
        """Our bits for the windows that `stored` has bits for."""
        return sum({view.bit for number, view in enumerate(views) if view and stored >> number & 1})

    def snapshot(self, batch: Batch, extent: Extent) -> None:
        # Panes add up, so those that the snapshot repeats must first be dropped.
        self.journal.add(self.ids, "drop", pack(extent), 0, self.done)
        self.record(batch)

    def load(self, kind: str, data: bytes, slots: list[str], views: list[View | None]) -> None:
        store = self.panes
        if kind == "items":
            batch: Batch = self.read(data, slots, views)
            for index in range(len(batch.keys)):
                key, item = batch.keys[index], index * batch.items.width
                store.warm(batch.keys, index)
                words = batch.words.at
                if words[item + WINDOWS] and self.is_needed(key, words[item + TIME]):
                    store.add(store.find_or_add(key), words, item)
        elif kind == "drop":
            windows: i64 = self.bits(views, -1)
            keys, start, end = unpack(data)
            for index in range(len(keys)):
                store.warm(keys, index)
                id, is_last = store.find(keys[index]), index + 1 == len(keys)
                if id >= 0:
                    store.hide(id, NEVER if index else start, end if is_last else FOREVER, windows)
