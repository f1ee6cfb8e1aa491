"""No aggregate, but the time of a pane's newest event, which an answer's `as_of` needs."""

from __future__ import annotations

import cython
from cython import bint
from cython import longlong as i64

from worker.aggregates.monoid import Monoid, Stamp
from worker.base.time_bounds import NO_START
from worker.words.word import Block, int_of, int_word, is_int, put


@cython.cclass
class Newest(Monoid):
    def __init__(self) -> None:
        super().__init__("newest")

    @cython.cfunc
    def fold(self, into: Block, at: i64, values: Block, source: i64, stamp: Stamp) -> None:
        if not into[at] or stamp.time > int_of(into[at]):
            put(into, at, int_word(stamp.time))

    @cython.cfunc
    def merge(self, into: Block, at: i64, other: Block, source: i64) -> None:
        if not into[at] or int_of(other[source]) > int_of(into[at]):
            put(into, at, other[source])

    @cython.cfunc
    def is_sound(self, block: Block, at: i64) -> bint:
        return is_int(block[at]) and abs(int_of(block[at])) < NO_START
