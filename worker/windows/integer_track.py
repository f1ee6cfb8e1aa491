"""A track for counts, sums, minima and maxima of integers: the two stacks, in machine words.

It gives what `SliderTrack` does, from one block of memory where that has dozens of objects.
"""

from __future__ import annotations

from typing import Any

import cython
from cython import bint
from cython import longlong as i64

from worker.windows.items import Codec, Item
from worker.windows.track import Column, Track

EMPTY = cython.declare(i64, 1 << 62)


@cython.final
@cython.no_gc
@cython.cclass
class IntegerTrack(Track):
    """A lane's front stack is its items from `first` up to `split`, and its back stack the rest.

    The header holds each lane's `first`, its `split` and the total of its back. A row holds each
    slot's partial, and then for each lane the total from this item up to `split`.
    """

    lanes: list[Column]
    width: i64
    room: i64  # falls by the size of every partial ever taken, so no total can reach EMPTY

    def __init__(self, codec: Codec, lanes: list[Column]) -> None:
        super().__init__(codec, 3 * len(lanes), len(codec.monoids) + len(lanes))
        self.lanes, self.width, self.room = lanes, len(codec.monoids), EMPTY
        for lane in range(len(lanes)):
            self.at[3 * lane + 2] = EMPTY

    @cython.cfunc
    def takes(self, parts: list[Any]) -> bint:
        try:
            for partial in parts:
                if partial is not None:
                    value: i64 = partial if type(partial) is int else EMPTY
                    if not -self.room < value < self.room:
                        return False
                    self.room -= max(value, -value)
        except OverflowError:
            return False
        return True

    @cython.cfunc
    def insert(self, number: i64, item: Item, parts: list[Any]) -> None:
        self.add_row(number, item)
        at, row = self.at, self.row(number)
        for slot in range(self.width):
            at[row + 3 + slot] = EMPTY
        for lane in range(len(self.lanes)):
            at[3 * lane] += number < at[3 * lane]
            at[3 * lane + 1] += number < at[3 * lane + 1]
        self.amend(number, parts)

    @cython.cfunc
    def amend(self, number: i64, extra: list[Any]) -> None:
        at = self.at
        for slot in range(self.width):
            if extra[slot] is not None:
                cell = self.row(number) + 3 + slot
                at[cell] = self.join(slot, at[cell], extra[slot])
        for column in self.lanes:
            lane, slot = column.lane, column.slot
            if extra[slot] is not None:
                value: i64 = extra[slot]
                if number >= at[3 * lane + 1]:
                    at[3 * lane + 2] = self.join(slot, at[3 * lane + 2], value)
                else:
                    for older in range(at[3 * lane], number + 1):
                        cell = self.front_cell(older, lane)
                        at[cell] = self.join(slot, at[cell], value)

    @cython.cfunc
    def evict(self, head: i64, end: i64) -> None:
        at = self.at
        for column in self.lanes:
            lane = column.lane
            at[3 * lane] = self.first_from(max(at[3 * lane], head), end - column.span)
            if at[3 * lane] > at[3 * lane + 1]:
                self.pour(lane, column.slot)

    @cython.cfunc
    def part(self, number: i64, slot: i64) -> Any:
        value = self.at[self.row(number) + 3 + slot]
        return None if value == EMPTY else value

    @cython.cfunc
    def total(self, column: Column) -> Any:
        at, lane = self.at, column.lane
        total = at[3 * lane + 2]
        if at[3 * lane] < at[3 * lane + 1]:
            total = self.join(column.slot, at[self.front_cell(at[3 * lane], lane)], total)
        return None if total == EMPTY else total

    @cython.cfunc
    def pour(self, lane: i64, slot: i64) -> None:
        at, total = self.at, EMPTY
        for number in range(self.tail - 1, at[3 * lane] - 1, -1):
            total = self.join(slot, at[self.row(number) + 3 + slot], total)
            at[self.front_cell(number, lane)] = total
        at[3 * lane + 1], at[3 * lane + 2] = self.tail, EMPTY

    @cython.cfunc
    def front_cell(self, number: i64, lane: i64) -> i64:
        return self.row(number) + 3 + self.width + lane

    @cython.cfunc
    def join(self, slot: i64, a: i64, b: i64) -> i64:
        if a == EMPTY or b == EMPTY:
            return min(a, b)
        return self.codec.monoids[slot].join_integers(a, b)
