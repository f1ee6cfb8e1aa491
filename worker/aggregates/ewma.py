"""A mean in which a value's weight halves with each `half_life` of its age.

Weights are kept against the partial's own newest value, so none is above 1 and nothing overflows.
The ratio of two weights does not depend on the present, and so neither does the mean.
"""

from __future__ import annotations

from typing import Final, final

import cython
from cython import bint
from cython import longlong as i64
from cython.cimports.libc.math import exp2

from worker.aggregates.monoid import Monoid, Stamp, as_real
from worker.aggregates.op import Op, Option
from worker.aggregates.stored import is_time
from worker.words.word import (
    Block,
    Word,
    float_of,
    float_word,
    int_of,
    int_word,
    is_float,
    put,
    share,
)

# The first word is the time of the newest value.
MEAN: Final = 1
WEIGHT: Final = 2


@cython.cclass
class Ewma(Monoid):
    half_life: float

    def __init__(self, half_life: int) -> None:
        super().__init__("ewma", half_life, width=WEIGHT + 1, is_numeric=True)
        self.half_life = half_life

    @cython.cfunc
    def fold(self, into: Block, at: i64, values: Block, source: i64, stamp: Stamp) -> None:
        self.add(into, at, stamp.time, as_real(values[source]), 1.0)

    @cython.cfunc
    def merge(self, into: Block, at: i64, other: Block, source: i64) -> None:
        mean, weight = float_of(other[source + MEAN]), float_of(other[source + WEIGHT])
        self.add(into, at, int_of(other[source]), mean, weight)

    @cython.cfunc
    def result(self, block: Block, at: i64) -> Word:
        return share(block[at + MEAN])

    @cython.cfunc
    def is_sound(self, block: Block, at: i64) -> bint:
        is_weight = 1 <= float_of(block[at + WEIGHT]) < 1e300
        return is_time(block[at]) and is_float(block[at + MEAN]) and is_weight

    @final
    @cython.cfunc
    def add(self, into: Block, at: i64, time: i64, mean: float, weight: float) -> None:
        if into[at]:
            held, held_weight = float_of(into[at + MEAN]), float_of(into[at + WEIGHT])
            newer_by = time - int_of(into[at])
            if newer_by > 0:
                held_weight *= exp2(-newer_by / self.half_life)
            elif newer_by < 0:
                weight *= exp2(newer_by / self.half_life)
                time -= newer_by
            total: float = held_weight + weight
            # A weight that is all but 0 must not hide a NaN or an infinity.
            if held - held != 0 or mean - mean != 0:
                mean += held
            elif mean != held:
                mean = held * (held_weight / total) + mean * (weight / total)
            weight = total
        put(into, at, int_word(time))
        put(into, at + MEAN, float_word(mean))
        put(into, at + WEIGHT, float_word(weight))


EWMA = Op(
    Ewma,
    "The mean, with weights that halve for each `half_life` of age.",
    options={"half_life": Option("duration", "The age at which a value counts half.")},
)
