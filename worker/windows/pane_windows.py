"""What every set of windows over panes shares: how its panes are stored and read back."""

from __future__ import annotations

from functools import reduce
from operator import or_
from typing import Any, final

import cython
from cython import bint
from cython import longlong as i64

from worker.base.errors import StateError
from worker.base.message_pack import pack, unpack
from worker.base.time_bounds import FOREVER, NEVER
from worker.sliding.items import DUE, TIME, WINDOWS, Items
from worker.state.batch import Batch
from worker.state.store.pane_store import PaneStore
from worker.state.store.snapshot import Extent
from worker.windows.time.grid import Grid
from worker.windows.view import View
from worker.windows.window import WindowSet
from worker.words.array import Words
from worker.words.word import Block, Word


@cython.cclass
class PaneWindows(WindowSet):
    panes: PaneStore
    bounds: Grid
    has_misfits: bint  # among the restored panes

    def __init__(self, views: list[View], items: Items) -> None:
        super().__init__(views, items)
        self.has_misfits = False

    @cython.cfunc
    def is_needed(self, key: Word, time: i64) -> bint:
        """Whether a restore has any use for that pane."""
        return self.horizon(time) > self.done

    def read(self, data: bytes, slots: list[str], heirs: list[int]) -> Batch:
        batch = self.codec.decode(data, slots)
        items, words = batch.items, batch.words.at
        stored: i64 = 0
        ours: i64 = 0
        for index in range(batch.keys.size):
            item = index * items.width
            if not words[item + TIME] < items.first_row(words, item) <= words[item + DUE]:
                raise StateError("a stored pane is due before its time")
            if words[item + WINDOWS] != stored:
                stored = words[item + WINDOWS]
                ours = self.bits(heirs, stored)
            words[item + WINDOWS] = ours
        return batch

    def bits(self, heirs: list[int], stored: Any) -> Any:
        """Our bits for the windows that `stored` has bits for."""
        return reduce(or_, [own for number, own in enumerate(heirs) if stored >> number & 1], 0)

    @cython.cfunc
    def fits(self, block: Block, pane: i64) -> bint:
        """False for a pane that comes from a window with other panes."""
        raise NotImplementedError

    @cython.cfunc
    def fit(self, block: Block, pane: i64) -> None:
        raise NotImplementedError

    @final
    @cython.cfunc
    def refit(self, id: i64) -> None:
        """Only once all is loaded, since the log speaks of such panes as they were."""
        if self.has_misfits:
            moved = self.panes.take_waiting(id)
            for index in range(moved.keys.size):
                self.fit(moved.words.at, index * moved.items.width)
                self.panes.add(id, moved.words.at, index * moved.items.width)

    def snapshot(self, batch: Batch, extent: Extent) -> None:
        # Panes add up, so those that the snapshot repeats must first be dropped.
        self.journal.add(self.ids, "drop", pack(extent), 0, self.done)
        self.record(batch)

    def load(self, kind: str, data: bytes, slots: list[str], heirs: list[int]) -> None:
        store = self.panes
        if kind == "items":
            batch: Batch = self.read(data, slots, heirs)
            for index in range(batch.keys.size):
                key, item = batch.keys.at[index], index * batch.items.width
                store.warm(batch.keys, index)
                words = batch.words.at
                if words[item + WINDOWS] and self.is_needed(key, words[item + TIME]):
                    self.has_misfits = self.has_misfits or not self.fits(words, item)
                    store.add(store.find_or_add(key), words, item)
        elif kind == "drop":
            windows: i64 = self.bits(heirs, -1)
            texts, start, end = unpack(data)
            keys = Words(len(texts), True)
            keys.fill([str(text) for text in texts])
            for index in range(keys.size):
                store.warm(keys, index)
                id, is_last = store.find(keys.at[index]), index + 1 == keys.size
                if id >= 0:
                    store.hide(id, NEVER if index else start, end if is_last else FOREVER, windows)
