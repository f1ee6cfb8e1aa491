"""A queue made of two stacks, which gives the total of its items in amortised O(1).

Needs only associativity. Each item takes part in at most two combines, and a total takes one.
Memory is O(items). Nothing is subtracted, so an item that has left can't affect a total.
"""

from __future__ import annotations

from typing import Any

import cython
from cython import bint
from cython import longlong as i64

from worker.aggregates.monoid import Monoid, Slider


@cython.final
@cython.cclass
class Stacks(Slider):
    monoid: Monoid
    back: list[Any]  # the newer items, oldest first
    back_total: Any
    back_outdated: bint
    front: list[Any]  # the older items, oldest last
    # suffixes[i] is the total of front[i] and all newer front items. `total` adds any missing ones.
    suffixes: list[Any]

    def __init__(self, monoid: Monoid) -> None:
        self.monoid = monoid
        self.back, self.front, self.suffixes = [], [], []
        self.back_total = monoid.empty()
        self.back_outdated = False

    @cython.ccall
    def push(self, partial: Any) -> None:
        self.back_total = self.monoid.combine(self.back_total, partial)
        self.back.append(partial)

    @cython.ccall
    def pop(self, partial: Any) -> None:
        if not self.front:
            self.front, self.back = self.back, self.front
            self.front.reverse()
            self.back_total = self.monoid.empty()
            self.back_outdated = False
        self.front.pop()
        if len(self.suffixes) > len(self.front):
            self.suffixes.pop()

    @cython.ccall
    def total(self) -> Any:
        if self.back_outdated:
            self.back_total = self.monoid.empty()
            for partial in self.back:
                self.back_total = self.monoid.combine(self.back_total, partial)
            self.back_outdated = False
        if not self.front:
            return self.back_total
        for index in range(len(self.suffixes), len(self.front)):
            newer = self.suffixes[index - 1] if index else self.monoid.empty()
            self.suffixes.append(self.monoid.combine(self.front[index], newer))
        return self.monoid.combine(self.suffixes[-1], self.back_total)

    # Changing a back item is O(1) for a commutative monoid. Changing a front item costs a pour, but
    # recent items are in front only for a few steps after each pour, so that too is amortised O(1).

    @cython.ccall
    def insert(self, index: i64, partial: Any) -> None:
        older: i64 = len(self.front)
        if index < older:
            self.front.insert(older - index, partial)
            del self.suffixes[older - index :]
        else:
            self.back.insert(index - older, partial)
            self.add_to_back(partial)

    @cython.ccall
    def amend(self, index: i64, old: Any, extra: Any, new: Any) -> None:
        older: i64 = len(self.front)
        if index < older:
            self.front[older - 1 - index] = new
            del self.suffixes[older - 1 - index :]
        else:
            self.back[index - older] = new
            self.add_to_back(extra)

    @cython.cfunc
    def add_to_back(self, partial: Any) -> None:
        if self.monoid.commutative:
            self.back_total = self.monoid.combine(self.back_total, partial)
        else:
            self.back_outdated = True
