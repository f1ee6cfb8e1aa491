"""The least and the greatest value. A NaN beats everything, from either side."""

from __future__ import annotations

import cython
from cython import bint
from cython import longlong as i64

from worker.aggregates.monoid import Monoid
from worker.aggregates.op import Op
from worker.words.word import Block, float_of, is_less, is_number, put, share


@cython.cclass
class Min(Monoid):
    def __init__(self) -> None:
        super().__init__("min", is_numeric=True)

    @cython.cfunc
    def merge(self, into: Block, at: i64, other: Block, source: i64) -> None:
        value = other[source]
        if not into[at] or is_less(value, into[at]) or float_of(value) != float_of(value):
            put(into, at, share(value))

    @cython.cfunc
    def is_sound(self, block: Block, at: i64) -> bint:
        return is_number(block[at])


@cython.cclass
class Max(Monoid):
    def __init__(self) -> None:
        super().__init__("max", is_numeric=True)

    @cython.cfunc
    def merge(self, into: Block, at: i64, other: Block, source: i64) -> None:
        value = other[source]
        if not into[at] or is_less(into[at], value) or float_of(value) != float_of(value):
            put(into, at, share(value))

    @cython.cfunc
    def is_sound(self, block: Block, at: i64) -> bint:
        return is_number(block[at])


MIN = Op(Min, "The least value.")
MAX = Op(Max, "The greatest value.")
