# cython: nonecheck=False
"""Which of a key's old items hold its last readings, and so stay after their rows are done."""

from __future__ import annotations

from typing import Any

import cython
from cython import longlong as i64

from worker.aggregates.readings import Readings
from worker.base.time_bounds import NEVER
from worker.sliding.items import TIME, WINDOWS, Items, Slot
from worker.state.store.store import Store
from worker.windows.expiry import Expiry
from worker.windows.view import View
from worker.words.array import Words
from worker.words.word import Block, clear, value_of


@cython.final
@cython.cclass
class LastReadings:
    """An item is old once every row to come starts after it. Of a key's old items, the newest with
    a reading stays, for each slot and window, until no row starts within `lookback` of it."""

    store: Store
    items: Items
    views: list[View]
    lookback: i64  # the longest
    slots: list[Slot]  # those of readings
    others: list[Slot]
    unfound: Words  # for each slot, the bits of the windows whose last reading is yet to be found
    lapses: Expiry  # of keys with such items, by the start of the first row that uses none

    def __init__(self, store: Store, views: list[View]) -> None:
        self.store, self.items, self.views = store, store.items, views
        self.lookback = views[0].lookback
        self.slots = [slot for slot in self.items.slots if slot.looks_back]
        self.others = [slot for slot in self.items.slots if not slot.looks_back]
        self.unfound, self.lapses = Words(len(self.slots)), Expiry()

    @cython.cfunc
    def spare(self, id: i64, old: i64, start: i64) -> i64:
        """Moves those that stay to the end of the key's `old` oldest items, and gives how many
        are before them, to be dropped. No row to come starts before `start`."""
        if not old:
            return 0
        items, ring = self.items, self.store.ring(id)
        for queue in self.store.queues:
            queue.pop_to(ring, old)
        if self.store.memos:
            self.store.will_leave(id, old, False)
        for number in range(len(self.slots)):
            self.unfound.at[number] = -1
        gone, newest = old, NEVER
        for index in range(old - 1, -1, -1):
            item = items.place(ring, index)
            time = self.last_reading(id, ring, item, start)
            if time != NEVER:
                gone, newest = gone - 1, max(newest, time)
                self.keep(ring, item, items.place(ring, gone))
        if newest != NEVER:
            self.lapses.expect(id, newest + self.lookback + 1)
        return gone

    @cython.cfunc
    def last_reading(self, id: i64, ring: Block, item: i64, start: i64) -> i64:
        """The time of the item's newest reading that is of use, or NEVER. Go newest item first."""
        items, newest = self.items, NEVER
        windows = ring[item + WINDOWS] if items.panes else -1
        for number in range(len(self.slots)):
            slot = self.slots[number]
            word = ring[item + items.offset(slot)]
            if word and windows & self.unfound.at[number]:
                self.unfound.at[number] &= ~windows
                readings: Readings = slot.monoid  # type: ignore[assignment]
                time = readings.last_time(value_of(word)) if items.panes else ring[item + TIME]
                if time + self.lookback >= start:
                    newest = max(newest, time)
                else:
                    lost_steps: Any = self.views[0].lost_steps
                    lost_steps.lapse(slot.id, value_of(self.store.key(id)), time)
        return newest

    @cython.cfunc
    def keep(self, ring: Block, item: i64, place: i64) -> None:
        """Without its other values, which may be large."""
        items = self.items
        for slot in self.others:
            width = slot.monoid.width if items.folded else slot.arity
            clear(ring, item + items.offset(slot), width)
        if place != item:
            items.release(ring, place)
            items.transfer(ring, place, ring, item)
