"""A count or a sum in which each event's weight halves with each `half_life` of its age.

A partial is the time of its newest event and the total as of then, so no weight is above 1.
"""

from __future__ import annotations

from typing import Final, final

import cython
from cython import bint
from cython import longlong as i64
from cython.cimports.libc.math import exp2

from worker.aggregates.monoid import Monoid, Stamp, as_real
from worker.aggregates.op import Option
from worker.aggregates.stored import is_time
from worker.words.word import Block, Word, float_of, float_word, int_of, int_word, is_float, put

TOTAL: Final = 1
HALF_LIFE = Option("duration", "Weighs each event by its age: at this one, it counts half.", 0)


@cython.cclass
class Decaying(Monoid):
    half_life: float

    def __init__(self, name: str, half_life: int) -> None:
        super().__init__(f"decaying {name}", half_life, width=TOTAL + 1, is_numeric=name == "sum")
        self.half_life = half_life

    @cython.cfunc
    def prepare(self, value: Word) -> Word:
        return Monoid.prepare(self, value) if self.is_numeric else int_word(1)

    @cython.cfunc
    def fold(self, into: Block, at: i64, values: Block, source: i64, stamp: Stamp) -> None:
        self.add(into, at, stamp.time, as_real(values[source]) if self.is_numeric else 1.0)

    @cython.cfunc
    def merge(self, into: Block, at: i64, other: Block, source: i64) -> None:
        self.add(into, at, int_of(other[source]), float_of(other[source + TOTAL]))

    @cython.cfunc
    def result(self, block: Block, at: i64) -> Word:
        return self.result_at(block, at, int_of(block[at]))

    @final
    @cython.cfunc
    def result_at(self, block: Block, at: i64, time: i64) -> Word:
        if not block[at]:
            return float_word(0.0)
        return float_word(self.aged(float_of(block[at + TOTAL]), time - int_of(block[at])))

    @cython.cfunc
    def is_sound(self, block: Block, at: i64) -> bint:
        return is_time(block[at]) and is_float(block[at + TOTAL])

    @final
    @cython.cfunc
    def add(self, into: Block, at: i64, time: i64, total: float) -> None:
        if into[at]:
            held, newer_by = float_of(into[at + TOTAL]), time - int_of(into[at])
            total = self.aged(held, newer_by) + self.aged(total, -newer_by)
            time -= min(0, newer_by)
        put(into, at, int_word(time))
        put(into, at + TOTAL, float_word(total))

    @final
    @cython.cfunc
    def aged(self, total: float, by: i64) -> float:
        """A weight that is all but 0 must not hide an infinity."""
        return total * exp2(-by / self.half_life) if by > 0 and total - total == 0 else total
