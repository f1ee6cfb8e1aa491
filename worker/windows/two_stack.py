"""A queue made of two stacks, which gives the total of its items in amortised O(1).

Needs only associativity. Each item takes part in at most two combines, and a total takes one.
Memory is O(items). Nothing is subtracted, so an item that has left can't affect a total.
"""

from __future__ import annotations

from typing import Any

import cython
from cython import longlong as i64

from worker.aggregates.monoid import Monoid, Slider


@cython.final
@cython.cclass
class Stacks(Slider):
    monoid: Monoid
    back: list[Any]  # the newer items, oldest first
    back_total: Any
    front: list[Any]  # for each older item, its total with all newer front items; oldest last

    def __init__(self, monoid: Monoid) -> None:
        self.monoid = monoid
        self.back, self.front = [], []
        self.back_total = monoid.empty()

    @cython.ccall
    def push(self, partial: Any) -> None:
        self.back_total = self.monoid.combine(self.back_total, partial)
        self.back.append(partial)

    @cython.ccall
    def pop(self, partial: Any) -> None:
        if not self.front:
            self.pour()
        self.front.pop()

    @cython.ccall
    def total(self) -> Any:
        if not self.front:
            return self.back_total
        return self.monoid.combine(self.front[len(self.front) - 1], self.back_total)

    @cython.cfunc
    def pour(self) -> None:
        front, total = [], self.monoid.empty()
        for partial in reversed(self.back):
            total = self.monoid.combine(partial, total)
            front.append(total)
        self.front, self.back, self.back_total = front, [], self.monoid.empty()

    # The next two need a commutative monoid. In back they are O(1). In front they cost as much as a
    # pour, but recent items are in front only for a few steps after each pour.

    @cython.ccall
    def insert(self, index: i64, partial: Any) -> None:
        older: i64 = len(self.front)
        if index >= older:
            self.back.insert(index - older, self.monoid.empty())
        else:
            self.front.insert(older - index, self.front[older - index - 1])
        self.amend(index, None, partial, partial)

    @cython.ccall
    def amend(self, index: i64, old: Any, extra: Any, new: Any) -> None:
        older: i64 = len(self.front)
        if index >= older:
            self.back[index - older] = new
            self.back_total = self.monoid.combine(self.back_total, extra)
        else:
            for position in range(older - 1 - index, older):
                self.front[position] = self.monoid.combine(self.front[position], extra)
