"""How many values fall between given bounds. Counts subtract exactly."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any, final

import cython
from cython import longlong as i64

from worker.aggregates.monoid import Numeric, Stamp
from worker.aggregates.op import Op, Option
from worker.words.word import Block, int_of, int_word, put


@cython.cclass
class BucketCounts(Numeric):
    """A partial is a count for each bucket. The first word is set even if its count is 0."""

    bounds: list[Any]

    def __init__(self, buckets: Sequence[float]) -> None:
        super().__init__("histogram", [float(bound) for bound in buckets])
        self.bounds, self.prepares, self.subtracts = list(buckets), self.identity, True
        self.value_is_partial = False

    @cython.cfunc
    def width(self) -> i64:
        return len(self.bounds) + 1

    @cython.cfunc
    def prepare(self, value: Any) -> Any:
        """Its bucket. A NaN is below no bound, and so among the rest."""
        number = Numeric.prepare(self, value)
        if number is None:
            return None
        return bisect_left(self.bounds, number) if number == number else len(self.bounds)

    @cython.cfunc
    def fold(self, into: Block, at: i64, values: Block, source: i64, stamp: Stamp) -> None:
        self.add(into, at, 0, 0)
        self.add(into, at, int_of(values[source]), 1)

    @cython.cfunc
    def merge(self, into: Block, at: i64, other: Block, source: i64) -> None:
        for bucket in range(self.width()):
            self.add(into, at, bucket, int_of(other[source + bucket]))

    @cython.cfunc
    def leave(self, total: Block, at: i64, other: Block, source: i64) -> None:
        for bucket in range(self.width()):
            self.add(total, at, bucket, -int_of(other[source + bucket]))

    @cython.cfunc
    def move_value(self, total: Block, at: i64, values: Block, source: i64, sign: i64) -> None:
        self.add(total, at, int_of(values[source]), sign)

    @cython.cfunc
    def result(self, block: Block, at: i64) -> Any:
        counts = []
        for bucket in range(self.width()):
            counts.append(int_of(block[at + bucket]))
        return counts

    @cython.cfunc
    def to_data(self, block: Block, at: i64) -> Any:
        return self.result(block, at)

    @cython.cfunc
    def from_data(self, data: Any) -> Any:
        self.require(type(data) is list and len(data) == self.width())
        return [0 if count == 0 else self.count(count) for count in data]

    @cython.cfunc
    def checked_value(self, data: Any, index: i64) -> Any:
        self.require(type(data) is int and 0 <= data < self.width())
        return data

    @final
    @cython.cfunc
    def add(self, into: Block, at: i64, bucket: i64, count: i64) -> None:
        put(into, at + bucket, int_word(int_of(into[at + bucket]) + count))


HISTOGRAM = Op(
    BucketCounts,
    "A list of counts: values up to each bound, and then the rest.",
    "counts",
    options={"buckets": Option("bounds", "The buckets' upper bounds.")},
)
