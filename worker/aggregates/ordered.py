"""Exact quantiles and the median, from all the values in order."""

from __future__ import annotations

from bisect import bisect_left, insort
from fractions import Fraction
from math import nan
from typing import Any, final

import cython
from cython import longlong as i64

from worker.aggregates.monoid import big_as_real
from worker.aggregates.op import Op
from worker.aggregates.stored import require
from worker.aggregates.subtracting import Sketch
from worker.words.packer import Packer
from worker.words.unpacker import Unpacker
from worker.words.word import Block, Word, is_number, put, share, value_of, word_of

LONGEST_RUN = 1024


@cython.final
@cython.cclass
class SortedValues:
    """In short runs, so that no change moves more than one of them."""

    runs: list[list[Any]]  # none is empty
    lasts: list[Any]
    count: i64
    nans: i64  # which have no place among them

    def __init__(self) -> None:
        self.runs, self.lasts, self.count, self.nans = [], [], 0, 0

    @cython.cfunc
    def change(self, value: Any, sign: i64) -> None:
        if value != value:
            self.nans += sign
            return
        self.count += sign
        if not self.runs:
            self.runs, self.lasts = [[value]], [value]
            return
        at: i64 = min(bisect_left(self.lasts, value), len(self.runs) - 1)
        run: list[Any] = self.runs[at]
        if sign > 0:
            insort(run, value)
        else:
            del run[bisect_left(run, value)]
        if run and len(run) <= LONGEST_RUN:
            self.lasts[at] = run[len(run) - 1]
            return
        halves = [run[: len(run) // 2], run[len(run) // 2 :]] if run else []
        self.runs[at : at + 1] = halves
        self.lasts[at : at + 1] = [half[len(half) - 1] for half in halves]

    @cython.cfunc
    def select(self, index: i64) -> Any:
        for run in self.runs:
            if index < len(run):
                return run[index]
            index -= len(run)
        return None

    @cython.cfunc
    def listed(self) -> list[Any]:
        return [value for run in self.runs for value in run] + [nan] * self.nans


@cython.cclass
class Ordered(Sketch):
    """A partial is a lone number, or SortedValues."""

    def __init__(self) -> None:
        super().__init__("ordered", is_numeric=True)

    @cython.cfunc
    def pick(self, values: SortedValues) -> Any:
        """There is at least one."""
        raise NotImplementedError

    @cython.cfunc
    def merge(self, into: Block, at: i64, other: Block, source: i64) -> None:
        if not into[at] and is_number(other[source]):
            into[at] = share(other[source])
        else:
            self.shift(self.values(into, at), other[source], 1)

    @cython.cfunc
    def leave(self, total: Block, at: i64, other: Block, source: i64) -> None:
        self.shift(self.values(total, at), other[source], -1)

    @cython.cfunc
    def result(self, block: Block, at: i64) -> Word:
        found = value_of(block[at])
        if type(found) is SortedValues:
            values: SortedValues = found
            found = nan if values.nans else self.pick(values) if values.count else None
        if found is None:
            return 0
        # 1 and 1.0 are one value here, and which of them is met must not show.
        real: Any = big_as_real(found) + 0.0
        return word_of(real if real == found else found)

    @cython.cfunc
    def write(self, block: Block, at: i64, out: Packer) -> None:
        if is_number(block[at]):
            out.word(block[at])
        else:
            out.value(self.values(block, at).listed())

    @cython.cfunc
    def read(self, into: Block, at: i64, source: Unpacker) -> None:
        if not source.has_array():
            self.read_value(into, at, source)
            return
        values = self.values(into, at)
        for value in source.value():
            require(type(value) is int or type(value) is float)
            values.change(value, 1)

    @cython.cfunc
    def read_value(self, into: Block, at: i64, source: Unpacker) -> None:
        put(into, at, source.word())
        require(is_number(into[at]))

    @final
    @cython.cfunc
    def shift(self, values: SortedValues, partial: Word, sign: i64) -> None:
        if is_number(partial):
            values.change(value_of(partial), sign)
            return
        other: SortedValues = value_of(partial)
        for value in other.listed():
            values.change(value, sign)

    @final
    @cython.cfunc
    def values(self, block: Block, at: i64) -> SortedValues:
        """The partial, made SortedValues where it lies."""
        if block[at] and not is_number(block[at]):
            return value_of(block[at])  # type: ignore[no-any-return]
        values = SortedValues()
        if block[at]:
            values.change(value_of(block[at]), 1)
        put(block, at, word_of(values))
        return values


@cython.cclass
class ExactQuantile(Ordered):
    q: Any  # numerator and denominator, so that q·n is exact

    def __init__(self, q: float) -> None:
        super().__init__()
        self.q = Fraction(repr(q)).as_integer_ratio()

    @cython.cfunc
    def pick(self, values: SortedValues) -> Any:
        return values.select(max(0, -(-self.q[0] * values.count // self.q[1]) - 1))


@cython.cclass
class Median(Ordered):
    @cython.cfunc
    def pick(self, values: SortedValues) -> Any:
        low, high = values.select((values.count - 1) >> 1), values.select(values.count >> 1)
        return low if low == high else big_as_real(low) / 2 + big_as_real(high) / 2


MEDIAN = Op(Median, "The middle value, or the mean of the middle two. It keeps the values.")
