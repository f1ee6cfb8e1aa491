"""The items of a well-filled window, in flat rings, with a slider for each aggregate.

An object for each item would cost several cache misses when it leaves, long after it was last used.
"""

from __future__ import annotations

from typing import Any

import cython
from cython import bint
from cython import longlong as i64

from worker.aggregates.monoid import Monoid, Slider
from worker.aggregates.words import Words
from worker.windows.daba import SpreadStacks
from worker.windows.items import Codec, Item
from worker.windows.two_stack import Stacks
from worker.windows.watermark import FOREVER, NEVER

LEAST_CAPACITY = cython.declare(i64, 8)


@cython.final
@cython.cclass
class Column:
    """One aggregate of a window."""

    monoid: Monoid
    slot: i64  # where its partial sits among an item's parts
    span: i64  # its `over`
    lane: i64  # columns of one slot and span share a lane
    complete_from: i64  # it has missed events before this time, so such rows show null

    def __init__(self, monoid: Monoid, slot: int, over: int | None) -> None:
        self.monoid, self.slot = monoid, slot
        self.span = FOREVER if over is None else over
        self.lane = 0
        self.complete_from = NEVER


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
class Track:
    """Items are numbered from `head` up to `tail`, in time order. Item n is at `n & mask`."""

    codec: Codec
    daba: bint
    lanes: list[Lane]
    head: i64
    tail: i64
    mask: i64
    width: i64
    stamps: Words  # three words an item: its time, and the codec's two other fields
    parts: list[Any]  # `width` partials an item

    def __init__(self, codec: Codec, lanes: list[Column], daba: bool) -> None:
        self.codec, self.daba, self.width = codec, daba, len(codec.monoids)
        self.head = self.tail = 0
        self.mask = LEAST_CAPACITY - 1
        self.stamps = Words(3 * LEAST_CAPACITY)
        self.parts = [None] * (self.width * LEAST_CAPACITY)
        self.lanes = []
        for column in lanes:
            lane: Lane = Lane.__new__(Lane)
            lane.slot, lane.span, lane.first = column.slot, column.span, 0
            self.rebuild(lane)
            self.lanes.append(lane)

    @cython.cfunc
    def time(self, number: i64) -> i64:
        return self.stamps.at[3 * (number & self.mask)]

    @cython.cfunc
    def part(self, number: i64, slot: i64) -> Any:
        return self.parts[(number & self.mask) * self.width + slot]

    @cython.cfunc
    def item(self, number: i64) -> Item:
        at, words = 3 * (number & self.mask), self.stamps.at
        item = self.codec.new_item(words[at], words[at + 1], words[at + 2])
        item.parts = [self.part(number, slot) for slot in range(self.width)]
        return item

    @cython.cfunc
    def first_after(self, time: i64) -> i64:
        low, high = self.head, self.tail
        # The answer is nearly always among the newest few, which are also the ones in cache.
        if high - low > 8 and self.time(high - 8) <= time:
            low = high - 7
        while low < high:
            middle = (low + high) >> 1
            if self.time(middle) <= time:
                low = middle + 1
            else:
                high = middle
        return low

    @cython.cfunc
    def append(self, item: Item) -> None:
        parts = self.codec.parts(item)
        self.store(self.open_gap(self.tail), item, parts)
        for lane in self.lanes:
            lane.slider.push(parts[lane.slot])

    @cython.cfunc
    def insert(self, number: i64, item: Item) -> None:
        parts: list[Any] = item.parts
        self.store(self.open_gap(number), item, parts)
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
            monoid, old = self.codec.monoids[slot], self.part(number, slot)
            new = monoid.combine(old, extra[slot])
            self.parts[(number & self.mask) * self.width + slot] = new
            for lane in self.lanes:
                if lane.slot == slot and number >= lane.first and extra[slot] is not None:
                    if monoid.commutative:
                        lane.slider.amend(number - lane.first, old, extra[slot], new)
                    else:
                        self.rebuild(lane)

    @cython.cfunc
    def slide(self, start: i64, end: i64, most: i64) -> i64:
        """To [start, end), with at most `most` items. Gives how many left."""
        head = max(self.head, self.tail - most)
        while head < self.tail and self.time(head) < start:
            head += 1
        for lane in self.lanes:
            low = end - lane.span
            while lane.first < head or (lane.first < self.tail and self.time(lane.first) < low):
                lane.slider.pop(self.part(lane.first, lane.slot))
                lane.first += 1
        for number in range(self.head, head):
            for slot in range(self.width):
                self.parts[(number & self.mask) * self.width + slot] = None
        gone, self.head = head - self.head, head
        if self.mask >= LEAST_CAPACITY and 8 * (self.tail - head) < self.mask:
            self.resize((self.mask + 1) >> 1)
        return gone

    @cython.cfunc
    def rebuild(self, lane: Lane) -> None:
        monoid = self.codec.monoids[lane.slot]
        slider = monoid.slider()
        if slider is None:
            slider = SpreadStacks(monoid) if self.daba else Stacks(monoid)
        for number in range(lane.first, self.tail):
            slider.push(self.part(number, lane.slot))
        lane.slider = slider

    @cython.cfunc
    def store(self, place: i64, item: Item, parts: list[Any]) -> None:
        words = self.stamps.at
        words[3 * place] = item.time
        words[3 * place + 1], words[3 * place + 2] = self.codec.first(item), self.codec.second(item)
        for slot in range(self.width):
            self.parts[place * self.width + slot] = parts[slot]

    @cython.cfunc
    def open_gap(self, number: i64) -> i64:
        """Makes room for a new item of this number, and gives its place in the rings."""
        if self.tail - self.head > self.mask:
            self.resize(2 * (self.mask + 1))
        for later in range(self.tail, number, -1):
            self.copy(later - 1, self.stamps, self.parts, later & self.mask)
        self.tail += 1
        return number & self.mask

    @cython.cfunc
    def resize(self, capacity: i64) -> None:
        stamps, parts = Words(3 * capacity), [None] * (self.width * capacity)
        for number in range(self.head, self.tail):
            self.copy(number, stamps, parts, number & (capacity - 1))
        self.stamps, self.parts, self.mask = stamps, parts, capacity - 1

    @cython.cfunc
    def copy(self, number: i64, stamps: Words, parts: list[Any], place: i64) -> None:
        for word in range(3):
            stamps.at[3 * place + word] = self.stamps.at[3 * (number & self.mask) + word]
        for slot in range(self.width):
            parts[place * self.width + slot] = self.part(number, slot)
