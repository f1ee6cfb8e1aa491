"""Sample variance, by the pairwise update of Chan, Golub and LeVeque."""

from __future__ import annotations

from math import sqrt
from typing import Any, Final, final

import cython
from cython import longlong as i64

from worker.aggregates.monoid import Numeric, Stamp
from worker.aggregates.op import Op
from worker.words.word import (
    Block,
    Word,
    float_of,
    float_word,
    int_of,
    int_word,
    is_float,
    is_int,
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
class Variance(Numeric):
    def __init__(self) -> None:
        super().__init__("moments")

    @cython.cfunc
    def width(self) -> i64:
        return SQUARES + 1

    @cython.cfunc
    def fold(self, into: Block, at: i64, values: Block, source: i64, stamp: Stamp) -> None:
        value = self.as_real(values[source])
        # The difference is NaN for a value that is not finite, and then stays so.
        self.add(into, at, 1, values[source], 0.0, value - value)

    @cython.cfunc
    def merge(self, into: Block, at: i64, other: Block, source: i64) -> None:
        shift, squares = float_of(other[source + SHIFT]), float_of(other[source + SQUARES])
        self.add(into, at, int_of(other[source]), other[source + ANCHOR], shift, squares)

    @cython.cfunc
    def result(self, block: Block, at: i64) -> Any:
        count = int_of(block[at])
        return float_of(block[at + SQUARES]) / (count - 1) if count > 1 else None

    @cython.cfunc
    def from_data(self, data: Any) -> Any:
        count, anchor, shift, squares = data
        self.require(type(shift) is float and type(squares) is float and not squares < 0)
        return [self.count(count), self.number(anchor), shift, squares]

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
    def distance(self, start: Word, end: Word) -> float:
        if is_int(start) and is_int(end):
            return float(int_of(end) - int_of(start))
        if is_float(start) or is_float(end):
            return self.as_real(end) - self.as_real(start)
        return self.real(value_of(end) - value_of(start))

    @final
    @cython.cfunc
    def as_real(self, word: Word) -> float:
        if is_float(word):
            return float_of(word)
        return float(int_of(word)) if is_int(word) else self.real(value_of(word))


@cython.cclass
class Stddev(Variance):
    @cython.cfunc
    def result(self, block: Block, at: i64) -> Any:
        variance = Variance.result(self, block, at)
        return None if variance is None else sqrt(variance)


VARIANCE = Op(Variance, "The sample variance; null under two values.")
STDDEV = Op(Stddev, "The sample standard deviation; null under two values.")
