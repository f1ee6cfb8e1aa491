"""Aggregates that pick one value. The partial holds its stamp, so they fold in any order."""

from __future__ import annotations

from typing import Final, final

import cython
from cython import bint
from cython import longlong as i64

from worker.aggregates.monoid import Monoid, Stamp
from worker.aggregates.op import Op
from worker.aggregates.stored import require
from worker.words.unpacker import Unpacker
from worker.words.word import (
    Block,
    Word,
    float_of,
    float_word,
    int_of,
    int_word,
    is_float,
    is_int,
    is_less,
    is_number,
    put,
    share,
    value_of,
    word_of,
)

# A partial is the words that place a value (its rank, time, origin and arrival), and then it.
PICKED: Final = 4


@cython.cclass
class Pick(Monoid):
    """Keeps the value that is placed first."""

    def __init__(self, name: str) -> None:
        super().__init__(name, width=PICKED + 1)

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
    def result(self, block: Block, at: i64) -> Word:
        return share(block[at + PICKED])

    @cython.cfunc
    def is_sound(self, block: Block, at: i64) -> bint:
        is_stamp = is_int(block[at + 1]) and is_int(block[at + 2]) and is_int(block[at + 3])
        return is_number(block[at]) and is_stamp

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
    """It prepares `by` as a rank."""

    sign: i64

    def __init__(self, name: str, sign: int) -> None:
        super().__init__(name)
        self.arity, self.sign = 2, sign

    @cython.cfunc
    def prepare(self, value: Word) -> Word:
        if is_float(value):
            return (
                float_word(self.sign * float_of(value)) if float_of(value) == float_of(value) else 0
            )
        return (
            int_word(self.sign * int_of(value))
            if is_int(value)
            else word_of(self.sign * value_of(value))
        )

    @cython.cfunc
    def fold(self, into: Block, at: i64, values: Block, source: i64, stamp: Stamp) -> None:
        self.offer(into, at, values[source], stamp, values[source + 1])

    @cython.cfunc
    def read_value(self, into: Block, at: i64, source: Unpacker) -> None:
        put(into, at, source.word())
        require(is_number(into[at]))


@cython.cclass
class ArgMin(Arg):
    def __init__(self) -> None:
        super().__init__("arg_min", 1)


@cython.cclass
class ArgMax(Arg):
    def __init__(self) -> None:
        super().__init__("arg_max", -1)


FIRST = Op(First, "The earliest value, by event time and then arrival.", "any")
LAST = Op(Last, "The latest value, by event time and then arrival.", "any")
ARG_MIN = Op(ArgMin, "`field` of the event with the least `by`.", "any", needs_by=True)
ARG_MAX = Op(ArgMax, "`field` of the event with the greatest `by`.", "any", needs_by=True)
