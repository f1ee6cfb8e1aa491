"""DABA Lite (Tangwongsan, Hirzel and Schneider, arXiv:2009.13768): a queue with worst-case O(1).

It is the two-stack queue with the pour begun early and spread over later operations. Needs only
associativity. A push takes at most three combines, a pop two and a total one. Memory is O(items).
"""

from __future__ import annotations

from collections import deque
from typing import Any

import cython

from worker.aggregates.monoid import Monoid, Slider


@cython.final
@cython.cclass
class SpreadStacks(Slider):
    """The items lie in five deques, oldest first. All but `back` make up the front stack.

    Between operations `left` and `right` are equally long, and `ready` is one longer than `back`
    unless the queue is empty. So a pour always ends before its results are needed.
    """

    monoid: Monoid
    ready: Any  # totals from each item to the end of the front stack
    left: Any  # the old front stack: totals only to the end of `left`
    right: Any  # the old back stack: plain items, still to be poured
    poured: Any  # totals to the end of the front stack
    back: Any  # plain items
    old_back_total: Any  # of the items that were in `right` when the pour began
    back_total: Any

    def __init__(self, monoid: Monoid) -> None:
        self.monoid = monoid
        self.ready, self.left, self.right = deque(), deque(), deque()
        self.poured, self.back = deque(), deque()
        self.old_back_total = self.back_total = monoid.empty()

    @cython.ccall
    def push(self, partial: Any) -> None:
        if not self.ready:
            self.ready.append(partial)
            return
        self.back_total = self.monoid.combine(self.back_total, partial)
        self.back.append(partial)
        self.pour_one()

    @cython.ccall
    def pop(self, partial: Any) -> None:
        self.ready.popleft()
        self.pour_one()

    @cython.ccall
    def total(self) -> Any:
        if not self.ready:
            return self.monoid.empty()
        return self.monoid.combine(self.ready[0], self.back_total)

    @cython.cfunc
    def pour_one(self) -> None:
        if not self.left and not self.poured:
            self.left, self.ready = self.ready, self.left
            self.right, self.back = self.back, self.right
            self.old_back_total, self.back_total = self.back_total, self.monoid.empty()
        if self.left:
            self.ready.append(self.monoid.combine(self.left.popleft(), self.old_back_total))
            item = self.right.pop()
            if self.poured:
                item = self.monoid.combine(item, self.poured[0])
            self.poured.appendleft(item)
        elif self.poured:
            self.ready.append(self.poured.popleft())
