"""Aggregates that pick one value. The partial holds its stamp, so they fold in any order."""

from __future__ import annotations

from typing import Any, Final, final

import cython
from cython import bint
from cython import longlong as i64

from worker.aggregates.monoid import Monoid, Stamp
from worker.aggregates.op import Op
from worker.base.values import as_number
from worker.words.word import Block, Word, int_word, is_less, put, share, value_of

# A partial is the words that place a value (its rank, time, origin and arrival), and then it.
PICKED: Final = 4


@cython.cclass
class Pick(Monoid):
    """Keeps the value that is placed first."""

    @cython.cfunc
    def width(self) -> i64:
        return PICKED + 1

    @cython.cfunc
    def fold(self, into: Block, at: i64, values: Block, source: i64, stamp: Stamp) -> None:
        self.offer(into, at, int_word(0), stamp, values[source])

    @cython.cfunc
    def merge(self, into: Block, at: i64, other: Block, source: i64) -> None:
        rank, time, origin = other[source], other[source + 1], other[source + 2]
        if not into[at] or self.wins(
            self.precedes(into, at, rank, time, origin, other[source + 3])
        ):
            for index in range(PICKED + 1):
                put(into, at + index, share(other[source + index]))

    @cython.cfunc
    def result(self, block: Block, at: i64) -> Any:
        return value_of(block[at + PICKED])

    @cython.cfunc
    def from_data(self, data: Any) -> Any:
        rank, time, origin, arrival, value = data
        self.require(type(time) is int and type(origin) is int and type(arrival) is int)
        return [self.number(rank), time, origin, arrival, value]

    @cython.cfunc
    def checked_value(self, data: Any, index: i64) -> Any:
        return self.number(data) if index + 1 < self.arity() else data

    @cython.cfunc
    def wins(self, is_earlier: bint) -> bint:
        return is_earlier

    @final
    @cython.cfunc
    def offer(self, into: Block, at: i64, rank: Word, stamp: Stamp, value: Word) -> None:
        # A stamp's numbers fit in their words, which so own nothing.
        time, origin = int_word(stamp.time), int_word(stamp.origin)
        arrival = int_word(stamp.arrival)
        if not into[at] or self.wins(self.precedes(into, at, rank, time, origin, arrival)):
            put(into, at, share(rank))
            put(into, at + 1, time)
            put(into, at + 2, origin)
            put(into, at + 3, arrival)
            put(into, at + PICKED, share(value))

    @final
    @cython.cfunc
    def precedes(
        self, held: Block, at: i64, rank: Word, time: Word, origin: Word, arrival: Word
    ) -> bint:
        if is_less(rank, held[at]) or is_less(held[at], rank):
            return is_less(rank, held[at])
        if time != held[at + 1]:
            return is_less(time, held[at + 1])
        if origin != held[at + 2]:
            return is_less(origin, held[at + 2])
        return is_less(arrival, held[at + 3])


@cython.cclass
class First(Pick):
    def __init__(self) -> None:
        super().__init__("first")


@cython.cclass
class Last(Pick):
    def __init__(self) -> None:
        super().__init__("last")
        self.reads_values = True

    @cython.cfunc
    def result_of(self, values: Block, count: i64) -> Any:
        return value_of(values[count - 1]) if count else None

    @cython.cfunc
    def wins(self, is_earlier: bint) -> bint:
        return not is_earlier


@cython.cclass
class Carried(Pick):
    """No aggregate, but a value that an event carries along as it is."""

    def __init__(self) -> None:
        super().__init__("carried")


@cython.cclass
class Arg(Pick):
    """Takes pairs of (value, by), and prepares them as (rank, value)."""

    sign: Any

    @cython.cfunc
    def arity(self) -> i64:
        return 2

    @cython.cfunc
    def prepare(self, value: Any) -> Any:
        by = as_number(value[1])
        return None if value[0] is None or by is None or by != by else (self.sign * by, value[0])

    @cython.cfunc
    def finite(self, value: Any) -> bint:
        return Monoid.finite(self, value[0]) and Monoid.finite(self, as_number(value[1]))

    @cython.cfunc
    def fold(self, into: Block, at: i64, values: Block, source: i64, stamp: Stamp) -> None:
        self.offer(into, at, values[source], stamp, values[source + 1])


@cython.cclass
class ArgMin(Arg):
    def __init__(self) -> None:
        super().__init__("arg_min")
        self.sign = 1


@cython.cclass
class ArgMax(Arg):
    def __init__(self) -> None:
        super().__init__("arg_max")
        self.sign = -1


FIRST = Op(First, "The earliest value, by event time and then arrival.", "any")
LAST = Op(Last, "The latest value, by event time and then arrival.", "any")
ARG_MIN = Op(ArgMin, "`field` of the event with the least `by`.", "any", needs_by=True)
ARG_MAX = Op(ArgMax, "`field` of the event with the greatest `by`.", "any", needs_by=True)
