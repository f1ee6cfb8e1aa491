"""The least and the greatest value. A NaN beats everything, from either side."""

from __future__ import annotations

from typing import Any

import cython
from cython import longlong as i64

from worker.aggregates.monoid import Numeric
from worker.aggregates.op import Op
from worker.words.word import Block, float_of, is_less, put, share


@cython.cclass
class Min(Numeric):
    def __init__(self) -> None:
        super().__init__("min")

    @cython.cfunc
    def merge(self, into: Block, at: i64, other: Block, source: i64) -> None:
        value = other[source]
        if not into[at] or is_less(value, into[at]) or float_of(value) != float_of(value):
            put(into, at, share(value))

    @cython.cfunc
    def from_data(self, data: Any) -> Any:
        return self.number(data)


@cython.cclass
class Max(Numeric):
    def __init__(self) -> None:
        super().__init__("max")

    @cython.cfunc
    def merge(self, into: Block, at: i64, other: Block, source: i64) -> None:
        value = other[source]
        if not into[at] or is_less(into[at], value) or float_of(value) != float_of(value):
            put(into, at, share(value))

    @cython.cfunc
    def from_data(self, data: Any) -> Any:
        return self.number(data)


MIN = Op(Min, "The least value.")
MAX = Op(Max, "The greatest value.")
