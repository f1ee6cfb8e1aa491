"""Sums that are exact for integers and compensated for floats."""

from __future__ import annotations

from typing import Any, Final, final

import cython
from cython import longlong as i64

from worker.aggregates.decaying import HALF_LIFE, Decaying
from worker.aggregates.monoid import Monoid, Stamp, as_real, big_as_real
from worker.aggregates.op import Op
from worker.aggregates.stored import require
from worker.words.packer import Packer
from worker.words.unpacker import Unpacker
from worker.words.word import (
    Block,
    Word,
    float_of,
    float_word,
    int_of,
    int_word,
    is_exact,
    is_float,
    is_int,
    is_number,
    put,
    share,
    value_of,
    word_of,
)

# The sum is the total of three words. The first has the integers, so they are never rounded.
HIGH: Final = 1  # empty until a float comes
LOW: Final = 2  # what rounding took from HIGH
SUM_WORDS: Final = 3


@cython.cfunc
@cython.inline
def lost(a: float, b: float) -> float:
    """What rounding takes from `a + b`: Knuth's two-sum. It would make an infinity NaN."""
    total: float = a + b
    taken: float = total - a
    return (a - (total - taken)) + (b - taken) if total - total == 0 else 0.0


@cython.cclass
class Sum(Monoid):
    def __init__(self) -> None:
        super().__init__("sum", width=SUM_WORDS, is_numeric=True)

    @cython.cfunc
    def fold(self, into: Block, at: i64, values: Block, source: i64, stamp: Stamp) -> None:
        if is_float(values[source]):
            if not into[at]:
                into[at] = int_word(0)
            self.add_float(into, at, float_of(values[source]), 0.0)
        else:
            self.add_integer(into, at, values[source])

    @cython.cfunc
    def merge(self, into: Block, at: i64, other: Block, source: i64) -> None:
        self.add_integer(into, at, other[source])
        if other[source + HIGH]:
            self.add_float(into, at, float_of(other[source + HIGH]), float_of(other[source + LOW]))

    @cython.cfunc
    def result(self, block: Block, at: i64) -> Word:
        if not block[at + HIGH]:
            return share(block[at]) if block[at] else int_word(0)
        high, low = float_of(block[at + HIGH]), float_of(block[at + LOW])
        if block[at] != int_word(0):
            rounded = as_real(block[at])
            low += lost(high, rounded)
            high += rounded
            if rounded - rounded == 0 and not is_exact(block[at]):
                exact: Any = rounded
                low += big_as_real(value_of(block[at]) - int(exact))
        return float_word(high + low)

    @cython.cfunc
    def write(self, block: Block, at: i64, out: Packer) -> None:
        """A lone number where that says it all."""
        if not block[at + HIGH]:
            out.word(block[at])
        elif block[at] == int_word(0) and not float_of(block[at + LOW]):
            out.word(block[at + HIGH])
        else:
            out.array(SUM_WORDS)
            for index in range(SUM_WORDS):
                out.word(block[at + index])

    @cython.cfunc
    def read(self, into: Block, at: i64, source: Unpacker) -> None:
        has_all = source.has_array()
        require(not has_all or source.array() == SUM_WORDS)
        for index in range(SUM_WORDS if has_all else 1):
            put(into, at + index, source.word())
        if has_all:
            require(is_float(into[at + HIGH]) and is_float(into[at + LOW]))
        elif is_float(into[at]):
            put(into, at + HIGH, share(into[at]))
            put(into, at + LOW, float_word(0.0))
            put(into, at, int_word(0))
        require(is_number(into[at]) and not is_float(into[at]))

    @final
    @cython.cfunc
    def add_integer(self, into: Block, at: i64, term: Word) -> None:
        if is_int(term) and (is_int(into[at]) or not into[at]):
            into[at] = int_word(int_of(into[at]) + int_of(term))
        else:
            put(into, at, word_of((value_of(into[at]) or 0) + value_of(term)))

    @final
    @cython.cfunc
    def add_float(self, into: Block, at: i64, term: float, low: float) -> None:
        high = float_of(into[at + HIGH])
        put(into, at + LOW, float_word(float_of(into[at + LOW]) + lost(high, term) + low))
        put(into, at + HIGH, float_word(high + term))


SUM = Op(
    lambda half_life=0: Decaying("sum", half_life) if half_life else Sum(),
    "The sum: exact for integers, compensated for floats.",
    options={"half_life": HALF_LIFE},
)
