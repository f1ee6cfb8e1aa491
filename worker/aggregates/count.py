"""How many events, or values of a field."""

from __future__ import annotations

import cython
from cython import bint
from cython import longlong as i64

from worker.aggregates.decaying import HALF_LIFE, Decaying
from worker.aggregates.monoid import Stamp
from worker.aggregates.op import Op
from worker.aggregates.stored import is_count
from worker.aggregates.subtracting import Subtracting
from worker.words.word import Block, Word, int_of, int_word, put


@cython.cclass
class Count(Subtracting):
    def __init__(self) -> None:
        super().__init__("count")

    @cython.cfunc
    def prepare(self, value: Word) -> Word:
        return int_word(1)

    @cython.cfunc
    def fold(self, into: Block, at: i64, values: Block, source: i64, stamp: Stamp) -> None:
        """It reads no value, so a count of all events takes no word of an event."""
        put(into, at, int_word(int_of(into[at]) + 1))

    @cython.cfunc
    def merge(self, into: Block, at: i64, other: Block, source: i64) -> None:
        put(into, at, int_word(int_of(into[at]) + int_of(other[source])))

    @cython.cfunc
    def leave(self, total: Block, at: i64, other: Block, source: i64) -> None:
        put(total, at, int_word(int_of(total[at]) - int_of(other[source])))

    @cython.cfunc
    def result(self, block: Block, at: i64) -> Word:
        return block[at] or int_word(0)

    @cython.cfunc
    def is_sound(self, block: Block, at: i64) -> bint:
        return is_count(block[at])


COUNT = Op(
    lambda half_life=0: Decaying("count", half_life) if half_life else Count(),
    "Events, or values of the field.",
    "integer",
    needs_field=False,
    options={"half_life": HALF_LIFE},
)
