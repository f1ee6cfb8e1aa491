# cython: nonecheck=False
"""A store of single events, or of sessions, in the order of their stamps."""

from __future__ import annotations

from typing import final

import cython
from cython import bint
from cython import longlong as i64

from worker.aggregates.multiset import Multiset
from worker.sliding.items import ARRIVAL, COUNT, TIME, Items, Slot
from worker.sliding.queue import Queue
from worker.state.store.store import CLOSED, Store
from worker.words.array import Order, Words
from worker.words.word import Block, int_of, int_word, move


@cython.cclass
class Stamps(Order):
    """Orders the items at two places of a ring by time, origin and arrival."""

    items: Items
    ring: Block

    def __init__(self, items: Items) -> None:
        self.items = items

    @cython.cfunc
    def precedes(self, a: i64, b: i64) -> bint:
        ring = self.ring
        if ring[a + TIME] != ring[b + TIME]:
            return ring[a + TIME] < ring[b + TIME]
        if self.items.origin(ring, a) != self.items.origin(ring, b):
            return self.items.origin(ring, a) < self.items.origin(ring, b)
        return ring[a + ARRIVAL] < ring[b + ARRIVAL]


@cython.cclass
class EventStore(Store):
    """Waiting events are added at the end, and sorted when they are needed. So no order of arrival
    costs more than a sort. An event is known by its stamp: of two with one stamp, the later stays.

    Its one note is how many of the newest are not yet sorted.
    """

    stamps: Stamps
    counted: list[Slot]  # whose values are counted, and so are likely to repeat

    def __init__(self, items: Items, queues: list[Queue]) -> None:
        super().__init__(items, queues, 1)
        self.stamps = Stamps(items)
        slots = [] if items.folded else items.slots
        self.counted = [slot for slot in slots if isinstance(slot.monoid, Multiset)]

    @cython.cfunc
    def add(self, id: i64, block: Block, source: i64) -> None:
        items, count = self.items, self.ring(id)[COUNT]
        ring = self.stamps.ring = self.insert_item(id, count, False)
        item = items.place(ring, count)
        items.transfer(ring, item, block, source)
        for slot in self.counted:
            multiset: Multiset = slot.monoid  # type: ignore[assignment]
            multiset.repeats.unify(ring, item + items.offset(slot))
        if ring[self.notes] or (
            count > ring[CLOSED] and not self.stamps.precedes(items.place(ring, count - 1), item)
        ):
            ring[self.notes] = int_word(int_of(ring[self.notes]) + 1)

    @final
    @cython.cfunc
    def in_order(self, id: i64) -> Block:
        """The key's ring, with its waiting events sorted."""
        ring = self.ring(id)
        if ring[self.notes]:
            first = self.first_displaced(ring)
            if self.memos:
                self.will_change(id, first)
            self.sort_from(ring, first)
            ring[self.notes] = 0
        return ring

    @final
    @cython.cfunc
    def is_displaced(self, ring: Block, index: i64) -> bint:
        """Whether an event belongs before the one that it follows."""
        items, self.stamps.ring = self.items, ring
        return index > 0 and self.stamps.precedes(
            items.place(ring, index), items.place(ring, index - 1)
        )

    @final
    @cython.cfunc
    def put_in_place(self, ring: Block) -> i64:
        """Moves the newest closed event back to where its stamp belongs, and gives that index."""
        index = ring[CLOSED] - 1
        while self.is_displaced(ring, index):
            self.items.swap(ring, index, index - 1)
            index -= 1
        for queue in self.queues:
            queue.take_straggler(ring, index)
        return index

    @final
    @cython.cfunc
    def first_displaced(self, ring: Block) -> i64:
        items, first = self.items, ring[COUNT] - int_of(ring[self.notes])
        earliest = items.time(ring, first)
        for index in range(first, ring[COUNT]):
            earliest = min(earliest, items.time(ring, index))
        while first > ring[CLOSED] and items.time(ring, first - 1) >= earliest:
            first -= 1
        return first

    @final
    @cython.cfunc
    def sort_from(self, ring: Block, first: i64) -> None:
        items, width, count = self.items, self.items.width, ring[COUNT] - first
        copy, places = Words(count * width), Words(count)
        for index in range(count):
            places.at[index] = index * width
            move(copy.at, index * width, ring, items.place(ring, first + index), width)
        self.stamps.ring = copy.at
        self.stamps.sort(places)
        ring[COUNT] = first
        for index in range(count):
            if index + 1 == count or self.stamps.precedes(places.at[index], places.at[index + 1]):
                move(ring, items.place(ring, ring[COUNT]), copy.at, places.at[index], width)
                ring[COUNT] += 1
            else:
                items.release(copy.at, places.at[index])
                self.held -= 1
                self.waiting -= 1
