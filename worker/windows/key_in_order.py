# cython: nonecheck=False
"""Lists one key's items in order, as if all had closed, and leaves their store as it was.

They are read where they lie. Only those that are out of place are copied, to a spare store, and
put in order there.
"""

from __future__ import annotations

from typing import Any

import cython
from cython import bint
from cython import longlong as i64

from worker.aggregates.in_order import InOrder
from worker.base.time_bounds import FOREVER
from worker.sliding.items import ARRIVAL, COUNT, TIME, Items, Slot
from worker.sliding.memos import SortedUnits, TimeLimit
from worker.state.store.store import CLOSED, Store
from worker.words.array import Words
from worker.words.word import Block, Word, put, value_of, word_of

BUSY_ITEMS = 512  # a weight (see `Items.weight`): a key with less gets no memo


@cython.final
@cython.cclass
class Streak:
    """Items that follow each other in a ring, and are in order."""

    ring: Block
    first: i64
    end: i64
    is_spare: bint


@cython.cclass
class KeyInOrder:
    """Between `open` and `forget_key`, the store must not change."""

    items: Items
    spare: Store
    time_limit: TimeLimit
    store: Store | None
    key: Word  # lent by whoever asks
    id: i64  # or -1 if the store lacks the key
    spare_id: i64  # or -1 until it is needed
    ring: Block
    empty_ring: Words
    is_busy: bint
    until: i64  # events from this time on are not wanted
    streaks: list[Streak]  # all the key's items, in order

    def __init__(self, spare: Store) -> None:
        self.items, self.spare, self.store, self.key = spare.items, spare, None, 0
        self.id, self.spare_id, self.empty_ring = -1, -1, Words(spare.first_item)
        self.is_busy, self.streaks, self.until = False, [], FOREVER

    @cython.cfunc
    def open(self, store: Store, key: Word, time_limit: TimeLimit) -> None:
        self.store, self.key, self.id, self.time_limit = store, key, store.find(key), time_limit
        self.ring = store.ring(self.id) if self.id >= 0 else self.empty_ring.at
        self.is_busy = self.are_many(self.ring[COUNT])

    @cython.cfunc
    def are_many(self, count: i64) -> bint:
        return bool(self.items.weight(count) >= BUSY_ITEMS)

    @cython.cfunc
    def wanted_end(self) -> i64:
        """The index of the first waiting event that is not wanted."""
        return self.items.first_among(self.ring, self.until, self.ring[CLOSED], self.ring[COUNT])

    @cython.cfunc
    def forget_key(self) -> None:
        if self.spare_id >= 0:
            self.spare.forget(self.spare_id)
        self.store, self.streaks, self.spare_id = None, [], -1

    @cython.cfunc
    def own_id(self) -> i64:
        """The key's, in the spare store."""
        if self.spare_id < 0:
            self.spare_id = self.spare.find_or_add(self.key)
        return self.spare_id

    @cython.cfunc
    def copy(self, index: i64, closed: bint) -> i64:
        """Adds an item to the end of the spare ring, and gives its place there."""
        self.time_limit.use()
        return self.spare.copy_item(self.own_id(), self.ring, index, closed)

    @cython.cfunc
    def long_list(self, index: i64, slot: Slot) -> Any:
        """A waiting pane's partial, if that is many values which are still to be put in order."""
        given = value_of(self.ring[self.items.place(self.ring, index) + self.items.offset(slot)])
        is_long = type(given) is list and len(given) >= BUSY_ITEMS
        return given if is_long and isinstance(slot.monoid, InOrder) else None

    @cython.cfunc
    def has_long_list(self, index: i64) -> bint:
        found = False
        for slot in self.items.slots:
            found = found or self.long_list(index, slot) is not None
        return found

    @cython.cfunc
    def seal_copy(self, item: i64, index: i64) -> None:
        """Gives a copied pane the totals of its long lists."""
        items, ring = self.items, self.spare.ring(self.spare_id)
        for slot in items.slots:
            given = self.long_list(index, slot)
            if given is not None:
                memos, name = self.memos(), (slot, ring[item + TIME])
                units: SortedUnits | None = memos.get(name)
                if units is None or units.given is not given:
                    units = memos[name] = SortedUnits(slot.monoid, given)
                put(ring, item + items.offset(slot), word_of(units.sealed(self.time_limit)))

    @cython.cfunc
    def forget_sealed(self, time: i64) -> None:
        """The panes up to that time have closed."""
        memos = self.store.memos.get(self.id, {})  # type: ignore[union-attr]
        for name in list(memos):
            if type(memos[name]) is SortedUnits and name[1] <= time:
                del memos[name]

    @cython.cfunc
    def arrange(self, first: i64, copied: list[Any]) -> None:
        """Takes the items from index `first` on. The spare ring's, which are in order, stand in
        for those at the `copied` indexes. It must not grow after this, since it would move."""
        streaks: list[Streak] = []
        hole: i64
        for hole in copied:
            self.extend(streaks, self.ring, first, hole, False)
            first = hole + 1
        self.extend(streaks, self.ring, first, self.ring[COUNT], False)
        if self.spare_id < 0:
            self.streaks = streaks
            return
        self.streaks, spare = [], self.spare.ring(self.spare_id)
        index: i64 = 0
        for streak in streaks:
            while index < spare[COUNT]:
                cut = self.place_of(spare, self.items.place(spare, index), streak.first, streak.end)
                if cut == streak.end:
                    break
                self.extend(self.streaks, self.ring, streak.first, cut, False)
                self.extend(self.streaks, spare, index, index + 1, True)
                streak.first, index = cut, index + 1
            self.streaks.append(streak)
        self.extend(self.streaks, spare, index, spare[COUNT], True)

    @cython.cfunc
    def extend(
        self, streaks: list[Streak], ring: Block, first: i64, end: i64, is_spare: bint
    ) -> None:
        if first < end:
            streak: Streak = Streak.__new__(Streak)
            streak.ring, streak.first, streak.end, streak.is_spare = ring, first, end, is_spare
            streaks.append(streak)

    @cython.cfunc
    def place_of(self, block: Block, item: i64, first: i64, end: i64) -> i64:
        """Among those indexes, the first whose item belongs after this one."""
        items, ring = self.items, self.ring
        while first < end:
            middle = (first + end) >> 1
            other = items.place(ring, middle)
            later = ring[other + TIME] - block[item + TIME]
            if not (later or items.panes):
                later = items.origin(ring, other) - items.origin(block, item)
                later = later or ring[other + ARRIVAL] - block[item + ARRIVAL]
            if later > 0:
                end = middle
            else:
                first = middle + 1
        return first

    @cython.cfunc
    def memos(self) -> dict[Any, Any]:
        memos: dict[Any, Any] = self.store.memos.setdefault(self.id, {})  # type: ignore[union-attr]
        return memos
