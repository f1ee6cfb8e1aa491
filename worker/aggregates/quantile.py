"""Quantiles within a relative error: DDSketch (Masson, Rim and Lee, VLDB 2019).

A value falls in a bucket on a logarithmic scale. Buckets hold counts, which subtract exactly.
"""

from __future__ import annotations

from fractions import Fraction
from math import exp, inf, nan
from typing import Any, Final, final

import cython
from cython import longlong as i64
from cython.cimports.libc.math import ceil, log

from worker.aggregates.monoid import Numeric
from worker.aggregates.op import Op, Option
from worker.words.array import Words
from worker.words.word import Block, Word, int_of, is_int, move, put, value_of, word_of

# Bucket numbers sort as their values do: zero is 0, positive values lie around ONE, and negative
# ones mirror them. NaN sorts last.
ONE: Final = 1 << 29
INFINITE: Final = 1 << 30
NOT_A_NUMBER: Final = INFINITE + 1
LOG_OF_LARGEST_FLOAT = 709.782712893384


@cython.final
@cython.no_gc
@cython.cclass
class Buckets:
    """Pairs of bucket and count, sorted, with no zero counts."""

    pairs: Words
    used: i64
    count: i64

    def __init__(self) -> None:
        self.pairs = Words(16)
        self.used = self.count = 0

    @cython.cfunc
    def add_partial(self, partial: Word, sign: i64) -> None:
        if is_int(partial):
            self.add(int_of(partial), sign)
            return
        other: Buckets = value_of(partial)
        place: i64 = 0
        for index in range(other.used):
            bucket = other.pairs.at[2 * index]
            # Both are sorted, so the next place is usually a step or two on.
            if place + 8 < self.used and self.pairs.at[2 * place + 16] < bucket:
                place = self.position(bucket)
            while place < self.used and self.pairs.at[2 * place] < bucket:
                place += 1
            self.add_at(place, bucket, sign * other.pairs.at[2 * index + 1])

    @cython.cfunc
    def add(self, bucket: i64, count: i64) -> None:
        self.add_at(self.position(bucket), bucket, count)

    @cython.cfunc
    def add_at(self, index: i64, bucket: i64, count: i64) -> None:
        self.count += count
        if index == self.used or self.pairs.at[2 * index] != bucket:
            self.open_gap(index)
            self.pairs.at[2 * index], self.pairs.at[2 * index + 1] = bucket, 0
        pairs = self.pairs.at
        pairs[2 * index + 1] += count
        if pairs[2 * index + 1] == 0:
            self.used -= 1
            move(pairs, 2 * index, pairs, 2 * index + 2, 2 * (self.used - index))

    @cython.cfunc
    def position(self, bucket: i64) -> i64:
        """How many lower buckets there are. Halving the length needs no unpredictable branch."""
        pairs, length = self.pairs.at, self.used
        index: i64 = 0
        while length > 1:
            half = length >> 1
            index = index + half if pairs[2 * (index + half - 1)] < bucket else index
            length -= half
        return index + 1 if length and pairs[2 * index] < bucket else index

    @cython.cfunc
    def open_gap(self, index: i64) -> None:
        if 2 * self.used == self.pairs.size:
            self.pairs.extend(2)
        move(self.pairs.at, 2 * index + 2, self.pairs.at, 2 * index, 2 * (self.used - index))
        self.used += 1

    @cython.cfunc
    def select(self, rank: i64) -> i64:
        """The bucket of the rank-th smallest value, from 1. A NaN anywhere wins."""
        if not self.used:
            return NOT_A_NUMBER
        last: i64 = self.pairs.at[2 * self.used - 2]
        if last != NOT_A_NUMBER:
            for index in range(self.used):
                rank -= self.pairs.at[2 * index + 1]
                if rank <= 0:
                    return self.pairs.at[2 * index]
        return last


@cython.cclass
class Quantile(Numeric):
    """A partial is the bucket of a lone value, or Buckets."""

    q: Any  # numerator and denominator, so that q·n is exact
    span: float  # of a bucket, in the logarithm
    middle: float  # from a bucket's upper bound to its estimate, in the logarithm

    def __init__(self, q: float, accuracy: float = 0.01) -> None:
        if not (0 <= q <= 1 and 1e-6 <= accuracy < 1):
            raise ValueError("q must be from 0 to 1, and accuracy from 0.000001 to below 1")
        super().__init__("ddsketch", accuracy)
        self.small, self.subtracts, self.prepares = False, True, self.identity
        self.q = Fraction(repr(q)).as_integer_ratio()
        # A hair inside the promise, so that rounding can't take a bucket's edge outside it.
        error = accuracy * 0.9999
        self.span = log((1 + error) / (1 - error))
        self.middle = log(1 - error)

    @cython.cfunc
    def prepare(self, value: Any) -> Any:
        number = Numeric.prepare(self, value)
        if number is None:
            return None
        real = self.real(number)
        if real != real:
            return NOT_A_NUMBER
        if real == 0:
            return 0
        bucket: i64 = INFINITE
        if real - real == 0:
            bucket = ONE + cython.cast(i64, ceil(log(abs(real)) / self.span))
        return bucket if real > 0 else -bucket

    @cython.cfunc
    def merge(self, into: Block, at: i64, other: Block, source: i64) -> None:
        if not into[at] and is_int(other[source]):
            into[at] = other[source]
        else:
            self.buckets(into, at).add_partial(other[source], 1)

    @cython.cfunc
    def leave(self, total: Block, at: i64, other: Block, source: i64) -> None:
        self.buckets(total, at).add_partial(other[source], -1)

    @cython.cfunc
    def result(self, block: Block, at: i64) -> Any:
        if is_int(block[at]):
            return self.value(int_of(block[at]))
        buckets: Buckets | None = value_of(block[at])
        if buckets is None or not buckets.count:
            return None
        numerator, denominator = self.q
        return self.value(buckets.select(-(-numerator * buckets.count // denominator)))

    @cython.cfunc
    def to_data(self, block: Block, at: i64) -> Any:
        """Steps from bucket to bucket, which are small, each followed by its count."""
        if is_int(block[at]):
            return value_of(block[at])
        buckets: Buckets = value_of(block[at])
        data = []
        before: i64 = 0
        for index in range(buckets.used):
            data.append(buckets.pairs.at[2 * index] - before)
            data.append(buckets.pairs.at[2 * index + 1])
            before = buckets.pairs.at[2 * index]
        return data

    @cython.cfunc
    def from_data(self, data: Any) -> Any:
        if type(data) is int:
            self.require(abs(data) <= NOT_A_NUMBER)
            return data
        self.require(type(data) is list and len(data) > 0)
        buckets = Buckets()
        bucket: Any = 0
        for index in range(0, len(data), 2):
            bucket = self.from_data(bucket + data[index])
            buckets.add(bucket, self.count(data[index + 1]))
        return buckets

    @final
    @cython.cfunc
    def buckets(self, block: Block, at: i64) -> Buckets:
        """The partial, made Buckets where it lies."""
        if block[at] and not is_int(block[at]):
            return value_of(block[at])  # type: ignore[no-any-return]
        buckets = Buckets()
        if block[at]:
            buckets.add(int_of(block[at]), 1)
        put(block, at, word_of(buckets))
        return buckets

    @final
    @cython.cfunc
    def value(self, bucket: i64) -> Any:
        if bucket == 0 or bucket == NOT_A_NUMBER:
            return nan if bucket else 0.0
        size = inf
        if abs(bucket) != INFINITE:
            size = exp(min((abs(bucket) - ONE) * self.span + self.middle, LOG_OF_LARGEST_FLOAT))
        return size if bucket > 0 else -size


QUANTILE = Op(
    Quantile,
    "The ⌈q·n⌉-th smallest value, within a relative error.",
    options={
        "q": Option(float, "Which quantile: 0.5 is the median and 0.99 is p99.", None, 0, 1),
        "accuracy": Option(float, "The greatest relative error.", 0.01, 1e-6, 0.5),
    },
)
