"""How many values fall between given bounds. Counts subtract exactly."""

from __future__ import annotations

from collections.abc import Sequence
from typing import final

import cython
from cython import bint
from cython import longlong as i64

from worker.aggregates.monoid import Stamp
from worker.aggregates.op import Op, Option
from worker.aggregates.stored import is_count, require
from worker.aggregates.subtracting import Subtracting
from worker.words.array import Words
from worker.words.packer import Packer
from worker.words.unpacker import Unpacker
from worker.words.word import Block, Word, float_of, int_of, int_word, is_less, put, word_of


@cython.cclass
class BucketCounts(Subtracting):
    """A partial is a count for each bucket. The first word is set even if its count is 0."""

    bounds: Words

    def __init__(self, buckets: Sequence[float]) -> None:
        bounds = [float(bound) for bound in buckets]
        super().__init__("histogram", bounds, width=len(bounds) + 1, is_numeric=True)
        self.bounds, self.prepares = Words(len(bounds), True), self.identity
        self.bounds.fill(buckets)

    @cython.cfunc
    def prepare(self, value: Word) -> Word:
        """Its bucket. A NaN is below no bound, and so among the rest."""
        end = self.bounds.size
        low: i64 = 0 if float_of(value) == float_of(value) else end
        while low < end:
            middle = (low + end) >> 1
            if is_less(self.bounds.at[middle], value):
                low = middle + 1
            else:
                end = middle
        return int_word(low)

    @cython.cfunc
    def fold(self, into: Block, at: i64, values: Block, source: i64, stamp: Stamp) -> None:
        self.add(into, at, 0, 0)
        self.add(into, at, int_of(values[source]), 1)

    @cython.cfunc
    def merge(self, into: Block, at: i64, other: Block, source: i64) -> None:
        for bucket in range(self.width):
            self.add(into, at, bucket, int_of(other[source + bucket]))

    @cython.cfunc
    def leave(self, total: Block, at: i64, other: Block, source: i64) -> None:
        for bucket in range(self.width):
            self.add(total, at, bucket, -int_of(other[source + bucket]))

    @cython.cfunc
    def move_value(self, total: Block, at: i64, values: Block, source: i64, sign: i64) -> None:
        self.add(total, at, int_of(values[source]), sign)

    @cython.cfunc
    def result(self, block: Block, at: i64) -> Word:
        return word_of([int_of(block[at + bucket]) for bucket in range(self.width)])

    @cython.cfunc
    def write(self, block: Block, at: i64, out: Packer) -> None:
        out.array(self.width)
        for bucket in range(self.width):
            out.integer(int_of(block[at + bucket]))

    @cython.cfunc
    def is_sound(self, block: Block, at: i64) -> bint:
        for count in range(at, at + self.width):
            if not (block[count] == int_word(0) or is_count(block[count])):
                return False
        return True

    @cython.cfunc
    def read_value(self, into: Block, at: i64, source: Unpacker) -> None:
        bucket = source.integer()
        require(0 <= bucket < self.width)
        put(into, at, int_word(bucket))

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
