"""How many events, or values of a field."""

from __future__ import annotations

from typing import Any

import cython
from cython import longlong as i64

from worker.aggregates.monoid import Monoid, Slider, Stamp
from worker.aggregates.op import Op

MOST = cython.declare(i64, 1 << 53)  # so that no tally overflows


@cython.final
@cython.no_gc
@cython.cclass
class Tally(Slider):
    count: i64

    def __init__(self) -> None:
        self.count = 0

    @cython.ccall
    def push(self, partial: Any) -> None:
        count: i64 = 0 if partial is None else partial
        self.count += count

    @cython.ccall
    def pop(self, partial: Any) -> None:
        count: i64 = 0 if partial is None else partial
        self.count -= count

    @cython.ccall
    def total(self) -> Any:
        return self.count


@cython.final
@cython.cclass
class Count(Monoid):
    def __init__(self) -> None:
        super().__init__("count")
        self.takes_numbers = self.integral = True

    @cython.ccall
    def fold(self, partial: Any, prepared: Any, at: Stamp) -> Any:
        return 1 if partial is None else partial + 1

    @cython.ccall
    def join(self, a: Any, b: Any) -> Any:
        return a + b

    @cython.cfunc
    def join_integers(self, a: i64, b: i64) -> i64:
        return a + b

    @cython.ccall
    def finalize(self, partial: Any) -> Any:
        return 0 if partial is None else partial

    @cython.ccall
    def slider(self) -> Slider | None:
        return Tally()

    @cython.ccall
    def decode(self, data: Any) -> Any:
        self.require(type(data) is int)
        count: i64 = data
        self.require(0 < count < MOST)
        return data


COUNT = Op(Count, "Events, or values of the field.", "integer", needs_field=False)
