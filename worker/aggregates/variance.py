"""Sample variance, by the pairwise update of Chan, Golub and LeVeque."""

from __future__ import annotations

from typing import Final, final

import cython
from cython import bint
from cython import longlong as i64
from cython.cimports.libc.math import sqrt

from worker.aggregates.monoid import Monoid, Stamp, as_real, big_as_real
from worker.aggregates.op import Op
from worker.aggregates.stored import is_count
from worker.words.word import (
    Block,
    Word,
    float_of,
    float_word,
    int_of,
    int_word,
    is_float,
    is_int,
    is_number,
    put,
    share,
    value_of,
)

# After the count comes one of the values. The mean is kept relative to it, or far from zero it
# would lose the very digits in which the values differ.
ANCHOR: Final = 1
SHIFT: Final = 2
SQUARES: Final = 3  # summed squared distances from the mean


@cython.cclass
class Variance(Monoid):
    def __init__(self) -> None:
        super().__init__("moments", width=SQUARES + 1, is_numeric=True)

    @cython.cfunc
    def fold(self, into: Block, at: i64, values: Block, source: i64, stamp: Stamp) -> None:
        value = as_real(values[source])
        # The difference is NaN for a value that is not finite, and then stays so.
        self.add(into, at, 1, values[source], 0.0, value - value)

    @cython.cfunc
    def merge(self, into: Block, at: i64, other: Block, source: i64) -> None:
        shift, squares = float_of(other[source + SHIFT]), float_of(other[source + SQUARES])
        self.add(into, at, int_of(other[source]), other[source + ANCHOR], shift, squares)

    @cython.cfunc
    def result(self, block: Block, at: i64) -> Word:
        return float_word(self.variance(block, at)) if int_of(block[at]) > 1 else 0

    @cython.cfunc
    def is_sound(self, block: Block, at: i64) -> bint:
        squares = block[at + SQUARES]
        are_floats = is_float(block[at + SHIFT]) and is_float(squares) and not float_of(squares) < 0
        return is_count(block[at]) and is_number(block[at + ANCHOR]) and are_floats

    @final
    @cython.cfunc
    def add(
        self, into: Block, at: i64, count: i64, anchor: Word, shift: float, squares: float
    ) -> None:
        held = int_of(into[at])
        if held:
            held_shift = float_of(into[at + SHIFT])
            distance = self.distance(into[at + ANCHOR], anchor) + (shift - held_shift)
            step: float = distance * count / (held + count)
            squares = float_of(into[at + SQUARES]) + squares + distance * step * held
            shift = held_shift + step
        else:
            put(into, at + ANCHOR, share(anchor))
        put(into, at, int_word(held + count))
        put(into, at + SHIFT, float_word(shift))
        put(into, at + SQUARES, float_word(squares))

    @final
    @cython.cfunc
    def variance(self, block: Block, at: i64) -> float:
        return float_of(block[at + SQUARES]) / (int_of(block[at]) - 1)

    @final
    @cython.cfunc
    def distance(self, start: Word, end: Word) -> float:
        if is_int(start) and is_int(end):
            return float(int_of(end) - int_of(start))
        if is_float(start) or is_float(end):
            return as_real(end) - as_real(start)
        return big_as_real(value_of(end) - value_of(start))


@cython.cclass
class Stddev(Variance):
    @cython.cfunc
    def result(self, block: Block, at: i64) -> Word:
        return float_word(sqrt(self.variance(block, at))) if int_of(block[at]) > 1 else 0


VARIANCE = Op(Variance, "The sample variance; null under two values.")
STDDEV = Op(Stddev, "The sample standard deviation; null under two values.")
