"""The least and the greatest value. A NaN beats everything, from either side."""

from __future__ import annotations

from typing import Any

import cython
from cython import longlong as i64

from worker.aggregates.monoid import Numeric
from worker.aggregates.op import Op


@cython.final
@cython.cclass
class Min(Numeric):
    def __init__(self) -> None:
        super().__init__("min")
        self.takes_numbers = self.integral = True

    @cython.ccall
    def join(self, a: Any, b: Any) -> Any:
        return b if b < a or (type(b) is float and b != b) else a

    @cython.cfunc
    def join_integers(self, a: i64, b: i64) -> i64:
        return min(a, b)


@cython.final
@cython.cclass
class Max(Numeric):
    def __init__(self) -> None:
        super().__init__("max")
        self.takes_numbers = self.integral = True

    @cython.ccall
    def join(self, a: Any, b: Any) -> Any:
        return b if b > a or (type(b) is float and b != b) else a

    @cython.cfunc
    def join_integers(self, a: i64, b: i64) -> i64:
        return max(a, b)


MIN = Op(Min, "The least value.")
MAX = Op(Max, "The greatest value.")
