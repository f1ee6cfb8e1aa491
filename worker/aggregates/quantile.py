"""Quantiles within a relative error: DDSketch (Masson, Rim and Lee, VLDB 2019).

A value falls in a bucket on a logarithmic scale. Buckets hold counts, which subtract exactly.
"""

from __future__ import annotations

from fractions import Fraction
from math import inf, nan
from typing import Any, Final, final

import cython
from cython import longlong as i64
from cython.cimports.libc.math import ceil, exp, log

from worker.aggregates.monoid import as_real
from worker.aggregates.op import Op, Option
from worker.aggregates.ordered import ExactQuantile
from worker.aggregates.stored import is_count, require
from worker.aggregates.subtracting import Sketch
from worker.words.array import Words
from worker.words.packer import Packer
from worker.words.unpacker import Unpacker
from worker.words.word import (
    Block,
    Word,
    float_word,
    int_of,
    int_word,
    is_int,
    move,
    put,
    value_of,
    word_of,
)

# Bucket numbers sort as their values do: zero is 0, positive values lie around ONE, and negative
# ones mirror them. NaN sorts last.
ONE: Final = 1 << 29
INFINITE: Final = 1 << 30
NOT_A_NUMBER: Final = INFINITE + 1
SMALL: Final = 1 << 31
LOG_OF_LARGEST_FLOAT = cython.declare(cython.double, 709.782712893384)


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
class Quantile(Sketch):
    """A partial is the bucket of a lone value, or Buckets."""

    q: Any  # numerator and denominator, so that q·n is exact
    small_q: Words  # the same, if both are below SMALL
    span: float  # of a bucket, in the logarithm
    middle: float  # from a bucket's upper bound to its estimate, in the logarithm

    def __init__(self, q: float, accuracy: float = 0.01) -> None:
        if not (0 <= q <= 1 and 1e-6 <= accuracy < 1):
            raise ValueError("q must be from 0 to 1, and accuracy from 0.000001 to below 1")
        super().__init__("ddsketch", accuracy, is_numeric=True)
        self.prepares = self.identity
        self.q = Fraction(repr(q)).as_integer_ratio()
        self.small_q = Words()
        for part in self.q if self.q[1] < SMALL else ():
            self.small_q.append(part)
        # A hair inside the promise, so that rounding can't take a bucket's edge outside it.
        error = accuracy * 0.9999
        self.span = log((1 + error) / (1 - error))
        self.middle = log(1 - error)

    @cython.cfunc
    def prepare(self, value: Word) -> Word:
        real = as_real(value)
        if real != real or real == 0:
            return int_word(NOT_A_NUMBER if real != real else 0)
        bucket: i64 = INFINITE
        if real - real == 0:
            bucket = ONE + cython.cast(i64, ceil(log(abs(real)) / self.span))
        return int_word(bucket if real > 0 else -bucket)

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
    def result(self, block: Block, at: i64) -> Word:
        if is_int(block[at]):
            return self.value(int_of(block[at]))
        buckets: Buckets | None = value_of(block[at])
        if buckets is None or not buckets.count:
            return 0
        if self.small_q.size and buckets.count < SMALL:
            rank: i64 = -(-self.small_q.at[0] * buckets.count // self.small_q.at[1])
        else:
            rank = -(-self.q[0] * buckets.count // self.q[1])
        return self.value(buckets.select(rank))

    @cython.cfunc
    def write(self, block: Block, at: i64, out: Packer) -> None:
        """Steps from bucket to bucket, which are small, each followed by its count."""
        if is_int(block[at]):
            out.word(block[at])
            return
        buckets: Buckets = value_of(block[at])
        before: i64 = 0
        out.array(2 * buckets.used)
        for index in range(buckets.used):
            out.integer(buckets.pairs.at[2 * index] - before)
            out.integer(buckets.pairs.at[2 * index + 1])
            before = buckets.pairs.at[2 * index]

    @cython.cfunc
    def read(self, into: Block, at: i64, source: Unpacker) -> None:
        if not source.has_array():
            put(into, at, int_word(source.integer()))
            require(abs(int_of(into[at])) <= NOT_A_NUMBER)
            return
        buckets, length = self.buckets(into, at), source.array()
        require(length > 0 and length % 2 == 0)
        bucket: i64 = 0
        for _ in range(length >> 1):
            bucket += source.integer()
            count = source.integer()
            require(abs(bucket) <= NOT_A_NUMBER and is_count(int_word(count)))
            buckets.add(bucket, count)

    @cython.cfunc
    def read_value(self, into: Block, at: i64, source: Unpacker) -> None:
        require(not source.has_array())
        put(into, at, 0)
        self.read(into, at, source)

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
    def value(self, bucket: i64) -> Word:
        if bucket == 0 or bucket == NOT_A_NUMBER:
            return word_of(nan if bucket else 0.0)
        if abs(bucket) == INFINITE:
            return word_of(inf if bucket > 0 else -inf)
        size: float = exp(min((abs(bucket) - ONE) * self.span + self.middle, LOG_OF_LARGEST_FLOAT))
        return float_word(size if bucket > 0 else -size)


QUANTILE = Op(
    lambda q, accuracy=0.01, exact=False: ExactQuantile(q) if exact else Quantile(q, accuracy),
    "The ⌈q·n⌉-th smallest value, within a relative error or exactly.",
    options={
        "q": Option(float, "Which quantile: 0.5 is the median and 0.99 is p99.", None, 0, 1),
        "accuracy": Option(float, "The greatest relative error.", 0.01, 1e-6, 0.5),
        "exact": Option(bool, "Keeps every value, in place of a sketch.", False),
    },
)
