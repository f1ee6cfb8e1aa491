"""Walks through a store's items a few at a time, while the store goes on changing."""

from __future__ import annotations

import cython
from cython import bint
from cython import longlong as i64

from worker.base.time_bounds import FOREVER, NEVER
from worker.sliding.items import COUNT, TIME
from worker.state.batch import Batch
from worker.state.store.store import Store
from worker.words.word import Word, value_of

# Keys, the time from which the first one's items are meant, and up to which the last one's are.
Extent = tuple[list[str], int, int]


@cython.final
@cython.cclass
class Snapshot:
    """Whatever is added meanwhile is in the journal too, so the walk may miss it or repeat it."""

    store: Store
    whole_keys: bint  # needed if an item can move to an earlier time
    id: i64
    end: i64
    time: i64  # the key `id` is done up to here

    def __init__(self, store: Store, whole_keys: bool) -> None:
        self.store, self.whole_keys = store, whole_keys
        self.id, self.end, self.time = 0, store.index.ids, NEVER

    @property
    def finished(self) -> bool:
        return self.id >= self.end

    def take(self, count: int) -> tuple[Batch, Extent]:
        """About so many items, and what they are all of."""
        batch, start, end = Batch(self.store.items), NEVER, FOREVER
        keys: list[str] = []
        most: i64 = count
        while self.id < self.end and batch.keys.size < most and len(keys) < most:
            if self.store.is_live(self.id):
                start = start if keys else self.time
                key = self.store.key(self.id)
                keys.append(value_of(key))
                end = self.copy(key, batch, FOREVER if self.whole_keys else most)
            self.id += end == FOREVER
            self.time = NEVER if end == FOREVER else end
        return batch, (keys, start, end)

    @cython.cfunc
    def copy(self, key: Word, batch: Batch, most: i64) -> i64:
        """Gives the time up to which the key's items are copied."""
        ring, items = self.store.glance(self.id), self.store.items
        end, newest, is_cut = FOREVER, NEVER, False
        for index in range(ring[COUNT]):
            item = items.place(ring, index)
            time = ring[item + TIME]
            if self.time <= time < end:
                batch.lend(key, 0, ring, item)
                newest = max(newest, time)
                if batch.keys.size >= most:
                    end = newest + 1
            is_cut = is_cut or time >= end
        if not is_cut:
            return FOREVER
        self.store.ring(self.id)  # or a cold key would be read whole for each of its slices
        return end
