"""A track for any aggregates: a ring of partials, and a slider for each lane."""

from __future__ import annotations

from typing import Any

import cython
from cython import bint
from cython import longlong as i64

from worker.aggregates.monoid import Slider
from worker.windows.daba import SpreadStacks
from worker.windows.items import Codec, Item
from worker.windows.track import Column, Track
from worker.windows.two_stack import Stacks


@cython.final
@cython.no_gc
@cython.cclass
class Lane:
    """A slider over one slot of the items from number `first` on."""

    slot: i64
    span: i64
    first: i64
    slider: Slider


@cython.final
@cython.no_gc
@cython.cclass
class SliderTrack(Track):
    daba: bint
    lanes: list[Lane]
    width: i64
    parts: list[Any]  # `width` partials an item

    def __init__(self, codec: Codec, lanes: list[Column], daba: bool) -> None:
        super().__init__(codec, 0, 0)
        self.daba, self.width = daba, len(codec.monoids)
        self.parts = [None] * (self.width * (self.mask + 1))
        self.lanes = []
        for column in lanes:
            lane: Lane = Lane.__new__(Lane)
            lane.slot, lane.span, lane.first = column.slot, column.span, 0
            self.rebuild(lane)
            self.lanes.append(lane)

    @cython.cfunc
    def append(self, item: Item, parts: list[Any]) -> None:
        self.store(self.tail, item, parts)
        for lane in self.lanes:
            lane.slider.push(parts[lane.slot])

    @cython.cfunc
    def insert(self, number: i64, item: Item, parts: list[Any]) -> None:
        self.store(number, item, parts)
        for lane in self.lanes:
            if number < lane.first:
                lane.first += 1
            elif self.codec.monoids[lane.slot].commutative:
                lane.slider.insert(number - lane.first, parts[lane.slot])
            else:
                self.rebuild(lane)

    @cython.cfunc
    def amend(self, number: i64, extra: list[Any]) -> None:
        for slot in range(self.width):
            monoid, old = self.codec.monoids[slot], self.parts[self.place(number, slot)]
            new = self.parts[self.place(number, slot)] = monoid.combine(old, extra[slot])
            for lane in self.lanes:
                if lane.slot == slot and number >= lane.first and extra[slot] is not None:
                    if monoid.commutative:
                        lane.slider.amend(number - lane.first, old, extra[slot], new)
                    else:
                        self.rebuild(lane)

    @cython.cfunc
    def evict(self, head: i64, end: i64) -> None:
        for lane in self.lanes:
            first = self.first_from(max(lane.first, head), end - lane.span)
            for number in range(lane.first, first):
                lane.slider.pop(self.parts[self.place(number, lane.slot)])
            lane.first = first
        for number in range(self.head, head):
            for slot in range(self.width):
                self.parts[self.place(number, slot)] = None

    @cython.cfunc
    def part(self, number: i64, slot: i64) -> Any:
        return self.parts[self.place(number, slot)]

    @cython.cfunc
    def total(self, column: Column) -> Any:
        return self.lanes[column.lane].slider.total()

    @cython.cfunc
    def resize(self, capacity: i64) -> None:
        parts = [None] * (self.width * capacity)
        for number in range(self.head, self.tail):
            for slot in range(self.width):
                parts[(number & (capacity - 1)) * self.width + slot] = self.part(number, slot)
        self.parts = parts
        Track.resize(self, capacity)

    @cython.cfunc
    def place(self, number: i64, slot: i64) -> i64:
        return (number & self.mask) * self.width + slot

    @cython.cfunc
    def store(self, number: i64, item: Item, parts: list[Any]) -> None:
        self.add_row(number, item)
        for slot in range(self.width):
            for later in range(self.tail - 1, number, -1):
                self.parts[self.place(later, slot)] = self.parts[self.place(later - 1, slot)]
            self.parts[self.place(number, slot)] = parts[slot]

    @cython.cfunc
    def rebuild(self, lane: Lane) -> None:
        monoid = self.codec.monoids[lane.slot]
        slider = monoid.slider()
        if slider is None:
            slider = SpreadStacks(monoid) if self.daba else Stacks(monoid)
        for number in range(lane.first, self.tail):
            slider.push(self.part(number, lane.slot))
        lane.slider = slider
