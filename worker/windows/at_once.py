# cython: nonecheck=False
"""Per-event windows that wait for no watermark.

Events are taken in the order in which they reach the key's owner, which numbers them. None takes an
earlier time than its key's last, so each key's events are still in order of time.
"""

from __future__ import annotations

from typing import Any

import cython
from cython import bint
from cython import longlong as i64

from worker.sliding.items import ARRIVAL, COUNT, ORIGIN, TIME, Items
from worker.state.batch import Batch
from worker.times import FOREVER, NEVER
from worker.windows.per_event import PerEvent
from worker.windows.view import View
from worker.windows.window import Late
from worker.words.word import Block


@cython.cclass
class AtOnce(PerEvent):
    arrivals: i64
    muted: set[Any]  # windows and arrivals. No checkpoint falls between an arrival and its row.

    def __init__(self, views: list[View], items: Items, shuffled: bool) -> None:
        super().__init__(views, items, False)
        self.order_word, self.arrivals, self.muted = ARRIVAL, 0, set()

    @cython.cfunc
    def next_time(self) -> i64:
        return NEVER if self.pending.first_time < FOREVER else FOREVER

    def first_owed(self, watermark: int) -> int:
        return watermark

    @cython.cfunc
    def is_muted(self, view: View, key: str, block: Block, event: i64) -> bint:
        count = len(self.muted)
        self.muted.discard((view, block[event + ARRIVAL]))
        return len(self.muted) < count

    def screen(self, batch: Batch, watermark: int, clamp: bool, late: Late) -> Batch:
        return super().screen(batch, watermark, True, {})

    def absorb(self, batch: Batch) -> None:
        store, words = self.events, batch.words.at
        latest: dict[str, Any] = {}
        for index in range(len(batch.keys)):
            key, item = batch.keys[index], index * batch.items.width
            store.warm(batch.keys, index)
            found = latest.get(key)
            previous: i64 = self.last_time(store.find(key)) if found is None else found
            self.arrivals += 1
            for view in self.views:
                if view.mute is not None and PerEvent.is_muted(self, view, key, words, item):
                    self.muted.add((view, self.arrivals))
            if batch.items.plain > ORIGIN:
                words[item + ORIGIN] = 0
            words[item + TIME] = max(words[item + TIME], previous)
            words[item + ARRIVAL] = self.arrivals
            latest[key] = words[item + TIME]
        super().absorb(batch)

    @cython.cfunc
    def last_time(self, id: i64) -> i64:
        if id < 0:
            return NEVER
        ring = self.events.ring(id)
        return self.events.items.time(ring, ring[COUNT] - 1)

    def resume(self, progress: dict[View, list[Any]]) -> None:
        super().resume(progress)
        self.arrivals = max(0, self.cursor.at[0])

    @cython.cfunc
    def settle_key(self, id: i64) -> None:
        ring = self.events.in_order(id)
        newest = self.events.items.place(ring, ring[COUNT] - 1)
        self.arrivals = max(self.arrivals, ring[newest + ARRIVAL])
        PerEvent.settle_key(self, id)
