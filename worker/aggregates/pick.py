"""Aggregates that pick one value. The partial holds its stamp, so they fold in any order."""

from __future__ import annotations

from typing import Any

import cython
from cython import bint

from worker.aggregates.monoid import Monoid, Stamp
from worker.aggregates.op import Op
from worker.values import as_number


@cython.cclass
class Pick(Monoid):
    """A partial is (rank, time, origin, arrival, value). The least of the first four wins."""

    @cython.ccall
    def fold(self, partial: Any, prepared: Any, at: Stamp) -> Any:
        return self.combine(partial, (0, at.time, at.origin, at.arrival, prepared))

    @cython.ccall
    def join(self, a: Any, b: Any) -> Any:
        return b if self.precedes(b, a) else a

    @cython.ccall
    def finalize(self, partial: Any) -> Any:
        return None if partial is None else partial[4]

    @cython.ccall
    def decode(self, data: Any) -> Any:
        rank, time, origin, arrival, value = data
        self.require(type(rank) is int or type(rank) is float)
        self.require(type(time) is int and type(origin) is int and type(arrival) is int)
        return (rank, time, origin, arrival, value)

    @cython.cfunc
    def precedes(self, a: Any, b: Any) -> bint:
        for index in range(4):
            if a[index] != b[index]:
                return bool(a[index] < b[index])
        return False


@cython.final
@cython.cclass
class First(Pick):
    def __init__(self) -> None:
        super().__init__("first")


@cython.final
@cython.cclass
class Last(Pick):
    def __init__(self) -> None:
        super().__init__("last")

    @cython.ccall
    def join(self, a: Any, b: Any) -> Any:
        return a if self.precedes(b, a) else b


@cython.cclass
class Arg(Pick):
    """Takes pairs of (value, by)."""

    sign: Any

    @cython.ccall
    def prepare(self, value: Any) -> Any:
        by = as_number(value[1])
        return None if value[0] is None or by is None or by != by else (self.sign * by, value[0])

    @cython.ccall
    def finite(self, value: Any) -> bint:
        return Monoid.finite(self, value[0]) and Monoid.finite(self, as_number(value[1]))

    @cython.ccall
    def fold(self, partial: Any, prepared: Any, at: Stamp) -> Any:
        return self.combine(partial, (prepared[0], at.time, at.origin, at.arrival, prepared[1]))


@cython.final
@cython.cclass
class ArgMin(Arg):
    def __init__(self) -> None:
        super().__init__("arg_min")
        self.sign = 1


@cython.final
@cython.cclass
class ArgMax(Arg):
    def __init__(self) -> None:
        super().__init__("arg_max")
        self.sign = -1


FIRST = Op(First, "The earliest value, by event time and then arrival.", "any")
LAST = Op(Last, "The latest value, by event time and then arrival.", "any")
ARG_MIN = Op(ArgMin, "`field` of the event with the least `by`.", "any", needs_by=True)
ARG_MAX = Op(ArgMax, "`field` of the event with the greatest `by`.", "any", needs_by=True)
