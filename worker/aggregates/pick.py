"""Aggregates that pick one value. The partial holds its stamp, so they fold in any order."""

from __future__ import annotations

from typing import Any

import cython
from cython import bint
from cython import longlong as i64

from worker.aggregates.monoid import Monoid, Stamp
from worker.aggregates.op import Op
from worker.values import as_number


@cython.final
@cython.no_gc
@cython.cclass
class Picked:
    """A value, placed by its rank, time, origin and arrival, in that order."""

    rank: Any
    time: i64
    origin: i64
    arrival: i64
    value: Any

    @cython.cfunc
    def precedes(self, other: Picked) -> bint:
        if self.rank is not other.rank and self.rank != other.rank:
            return bool(self.rank < other.rank)
        if self.time != other.time:
            return self.time < other.time
        if self.origin != other.origin:
            return self.origin < other.origin
        return self.arrival < other.arrival


@cython.cclass
class Pick(Monoid):
    @cython.ccall
    def fold(self, partial: Any, prepared: Any, at: Stamp) -> Any:
        return self.combine(partial, self.picked(0, at.time, at.origin, at.arrival, prepared))

    @cython.ccall
    def join(self, a: Any, b: Any) -> Any:
        newer: Picked = b
        return b if newer.precedes(a) else a

    @cython.ccall
    def finalize(self, partial: Any) -> Any:
        picked: Picked | None = partial
        return None if picked is None else picked.value

    @cython.ccall
    def encode(self, partial: Any) -> Any:
        picked: Picked = partial
        return (picked.rank, picked.time, picked.origin, picked.arrival, picked.value)

    @cython.ccall
    def decode(self, data: Any) -> Any:
        rank, time, origin, arrival, value = data
        self.require(type(rank) is int or type(rank) is float)
        self.require(type(time) is int and type(origin) is int and type(arrival) is int)
        return self.picked(rank, time, origin, arrival, value)

    @cython.cfunc
    def picked(self, rank: Any, time: i64, origin: i64, arrival: i64, value: Any) -> Picked:
        picked: Picked = Picked.__new__(Picked)
        picked.rank, picked.value = rank, value
        picked.time, picked.origin, picked.arrival = time, origin, arrival
        return picked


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
        newer: Picked = b
        return a if newer.precedes(a) else b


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
        rank, value = prepared
        return self.combine(partial, self.picked(rank, at.time, at.origin, at.arrival, value))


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
