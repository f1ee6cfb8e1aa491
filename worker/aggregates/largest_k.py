"""The greatest few numbers. A NaN ranks above them all, as it does in `max`."""

from __future__ import annotations

from typing import Any, final

import cython
from cython import bint
from cython import longlong as i64

from worker.aggregates.foremost import HOW_MANY, Foremost
from worker.aggregates.monoid import Monoid, Stamp
from worker.aggregates.op import Op
from worker.base.values import as_number
from worker.words.word import Block, value_of


@cython.cclass
class LargestK(Foremost):
    def __init__(self, k: int) -> None:
        super().__init__("largest_k", k)
        self.prepares, self.is_numeric = ("number",), True

    @cython.cfunc
    def prepare(self, value: Any) -> Any:
        return value if type(value) is int or type(value) is float else as_number(value)

    @cython.cfunc
    def finite(self, value: Any) -> bint:
        return Monoid.finite(self, self.prepare(value))

    @cython.cfunc
    def fold(self, into: Block, at: i64, values: Block, source: i64, stamp: Stamp) -> None:
        self.offer(into, at, (self.ranked(value_of(values[source])),))

    @cython.cfunc
    def to_data(self, block: Block, at: i64) -> Any:
        return self.result(block, at)

    @cython.cfunc
    def from_data(self, data: Any) -> Any:
        return self.checked_pairs([self.ranked(self.number(number)) for number in data])

    @final
    @cython.cfunc
    def ranked(self, number: Any) -> Any:
        return (0, number) if number == number else (1, 0), number


LARGEST_K = Op(
    LargestK,
    "A list of the greatest values, the largest first.",
    "numbers",
    options={"k": HOW_MANY},
)
