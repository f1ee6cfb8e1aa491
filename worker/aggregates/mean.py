"""The arithmetic mean: a sum, and after it a count."""

from __future__ import annotations

from typing import Any

import cython
from cython import longlong as i64

from worker.aggregates.monoid import Numeric, Stamp
from worker.aggregates.op import Op
from worker.aggregates.sum import SUM_WORDS, Sum
from worker.words.word import Block, int_of, int_word, put, value_of


@cython.cclass
class Mean(Sum):
    def __init__(self) -> None:
        Numeric.__init__(self, "mean")

    @cython.cfunc
    def width(self) -> i64:
        return SUM_WORDS + 1

    @cython.cfunc
    def fold(self, into: Block, at: i64, values: Block, source: i64, stamp: Stamp) -> None:
        Sum.fold(self, into, at, values, source, stamp)
        put(into, at + SUM_WORDS, int_word(int_of(into[at + SUM_WORDS]) + 1))

    @cython.cfunc
    def merge(self, into: Block, at: i64, other: Block, source: i64) -> None:
        Sum.merge(self, into, at, other, source)
        count = int_of(into[at + SUM_WORDS]) + int_of(other[source + SUM_WORDS])
        put(into, at + SUM_WORDS, int_word(count))

    @cython.cfunc
    def result(self, block: Block, at: i64) -> Any:
        if not block[at]:
            return None
        total = Sum.result(self, block, at)
        try:
            return total / value_of(block[at + SUM_WORDS])
        except OverflowError:
            return self.real(total)

    @cython.cfunc
    def to_data(self, block: Block, at: i64) -> Any:
        return (value_of(block[at + SUM_WORDS]), Sum.to_data(self, block, at))

    @cython.cfunc
    def from_data(self, data: Any) -> Any:
        count, total = data
        words = [total, None, None] if type(total) is int else Sum.from_data(self, total)
        return [*words, self.count(count)]


MEAN = Op(Mean, "The arithmetic mean.")
