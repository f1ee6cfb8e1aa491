"""Quantiles within a relative error: DDSketch (Masson, Rim and Lee, VLDB 2019).

A value falls in a bucket on a logarithmic scale. Buckets hold counts, which subtract exactly.
"""

from __future__ import annotations

from fractions import Fraction
from math import exp, inf, nan
from typing import Any

import cython
from cython import bint
from cython import longlong as i64
from cython.cimports.libc.math import ceil, log

from worker.aggregates.monoid import Numeric, Slider, Stamp
from worker.aggregates.op import Op, Option
from worker.aggregates.words import Words

# Bucket numbers sort as their values do: zero is 0, positive values lie around ONE, and negative
# ones mirror them. NaN sorts last.
ONE = cython.declare(i64, 1 << 29)
INFINITE = cython.declare(i64, 1 << 30)
NOT_A_NUMBER = cython.declare(i64, (1 << 30) + 1)
LOG_OF_LARGEST_FLOAT = 709.782712893384


@cython.final
@cython.no_gc
@cython.cclass
class Buckets(Slider):
    """Pairs of bucket and count, sorted, with no zero counts. Both a partial and its own slider."""

    pairs: Words
    used: i64
    count: i64

    def __init__(self) -> None:
        self.pairs = Words(16)
        self.used = self.count = 0

    @cython.ccall
    def push(self, partial: Any) -> None:
        self.add_partial(partial, 1)

    @cython.ccall
    def pop(self, partial: Any) -> None:
        self.add_partial(partial, -1)

    @cython.ccall
    def total(self) -> Any:
        return self if self.count else None

    @cython.cfunc
    def add_partial(self, partial: Any, sign: i64) -> None:
        if type(partial) is int:
            self.add(partial, sign)
        elif partial is not None:
            other: Buckets = partial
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
            for word in range(2 * index, 2 * self.used):
                pairs[word] = pairs[word + 2]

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
            old, self.pairs = self.pairs, Words(4 * self.used)
            for word in range(old.size):
                self.pairs.at[word] = old.at[word]
        pairs = self.pairs.at
        for word in range(2 * self.used - 1, 2 * index - 1, -1):
            pairs[word + 2] = pairs[word]
        self.used += 1

    @cython.cfunc
    def select(self, rank: i64) -> i64:
        """The bucket of the rank-th smallest value, from 1. A NaN anywhere wins."""
        last: i64 = self.pairs.at[2 * self.used - 2]
        if last != NOT_A_NUMBER:
            for index in range(self.used):
                rank -= self.pairs.at[2 * index + 1]
                if rank <= 0:
                    return self.pairs.at[2 * index]
        return last


@cython.final
@cython.cclass
class Quantile(Numeric):
    """A partial is the bucket of a lone value, or Buckets."""

    q: Any  # numerator and denominator, so that q·n is exact
    width: float  # of a bucket, in the logarithm
    middle: float  # from a bucket's upper bound to its estimate, in the logarithm

    def __init__(self, q: float, accuracy: float = 0.01) -> None:
        if not (0 <= q <= 1 and 1e-6 <= accuracy < 1):
            raise ValueError("q must be from 0 to 1, and accuracy from 0.000001 to below 1")
        super().__init__("ddsketch", accuracy)
        self.small = False
        self.q = Fraction(repr(q)).as_integer_ratio()
        # A hair inside the promise, so that rounding can't take a bucket's edge outside it.
        error = accuracy * 0.9999
        self.width = log((1 + error) / (1 - error))
        self.middle = log(1 - error)

    @cython.ccall
    def prepare(self, value: Any) -> Any:
        number = Numeric.prepare(self, value)
        if number is None:
            return None
        real = self.real(number)
        if real != real:
            return NOT_A_NUMBER
        if real == 0:
            return 0
        bucket = INFINITE
        if real - real == 0:
            bucket = ONE + cython.cast(i64, ceil(log(abs(real)) / self.width))
        return bucket if real > 0 else -bucket

    @cython.ccall
    def finite(self, value: Any) -> bint:
        number = Numeric.prepare(self, value)
        return type(number) is not float or number - number == 0

    @cython.ccall
    def fold(self, partial: Any, prepared: Any, at: Stamp) -> Any:
        if type(partial) is not Buckets:
            return self.merge(partial, prepared)
        buckets: Buckets = partial
        buckets.add(prepared, 1)
        return buckets

    @cython.ccall
    def merge(self, partial: Any, other: Any) -> Any:
        if other is None:
            return partial
        if partial is None and type(other) is int:
            return other
        buckets: Buckets = partial if type(partial) is Buckets else self.copy(partial)
        buckets.push(other)
        return buckets

    @cython.ccall
    def join(self, a: Any, b: Any) -> Any:
        return self.merge(self.copy(a), b)

    @cython.ccall
    def finalize(self, partial: Any) -> Any:
        if partial is None:
            return None
        if type(partial) is int:
            return self.value(partial)
        buckets: Buckets = partial
        numerator, denominator = self.q
        return self.value(buckets.select(-(-numerator * buckets.count // denominator)))

    @cython.ccall
    def slider(self) -> Slider | None:
        return Buckets()

    @cython.ccall
    def encode(self, partial: Any) -> Any:
        """Steps from bucket to bucket, which are small, each followed by its count."""
        if type(partial) is int:
            return partial
        buckets: Buckets = partial
        data = []
        before: i64 = 0
        for index in range(buckets.used):
            data.append(buckets.pairs.at[2 * index] - before)
            data.append(buckets.pairs.at[2 * index + 1])
            before = buckets.pairs.at[2 * index]
        return data

    @cython.ccall
    def decode(self, data: Any) -> Any:
        if type(data) is int:
            self.require(abs(data) <= NOT_A_NUMBER)
            return data
        self.require(type(data) is list and len(data) > 0)
        buckets = Buckets()
        bucket: Any = 0
        for index in range(0, len(data), 2):
            bucket = self.decode(bucket + data[index])
            count = data[index + 1]
            self.require(type(count) is int and 0 < count < 0x10000000000)
            buckets.add(bucket, count)
        return buckets

    @cython.cfunc
    def copy(self, partial: Any) -> Buckets:
        buckets = Buckets()
        buckets.push(partial)
        return buckets

    @cython.cfunc
    def value(self, bucket: i64) -> Any:
        if bucket == 0 or bucket == NOT_A_NUMBER:
            return nan if bucket else 0.0
        size = inf
        if abs(bucket) != INFINITE:
            size = exp(min((abs(bucket) - ONE) * self.width + self.middle, LOG_OF_LARGEST_FLOAT))
        return size if bucket > 0 else -size


QUANTILE = Op(
    Quantile,
    "The ⌈q·n⌉-th smallest value, within a relative error.",
    options={
        "q": Option(float, "Which quantile: 0.5 is the median and 0.99 is p99.", None, 0, 1),
        "accuracy": Option(float, "The greatest relative error.", 0.01, 1e-6, 0.5),
    },
)
