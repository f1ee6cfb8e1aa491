"""Aggregates whose partials can leave a total again, exactly. The two stacks run all others."""

from __future__ import annotations

import cython
from cython import longlong as i64

from worker.aggregates.monoid import Monoid
from worker.words.unpacker import Unpacker
from worker.words.word import Block


@cython.cclass
class Subtracting(Monoid):
    """A subclass gives `leave`. A running total starts empty, and `result` reads it as a partial.

    By default an event's prepared value is itself a partial.
    """

    @cython.cfunc
    def enter(self, total: Block, at: i64, other: Block, source: i64) -> None:
        self.merge(total, at, other, source)

    @cython.cfunc
    def leave(self, total: Block, at: i64, other: Block, source: i64) -> None:
        raise NotImplementedError

    @cython.cfunc
    def move_value(self, total: Block, at: i64, values: Block, source: i64, sign: i64) -> None:
        """Has one event's prepared value enter, or leave."""
        if sign > 0:
            self.enter(total, at, values, source)
        else:
            self.leave(total, at, values, source)

    @cython.cfunc
    def grow(self, total: Block, at: i64, block: Block, old: i64, extra: i64) -> None:
        """Hears that the partial `extra` is about to be merged into `old`, which has entered."""
        self.enter(total, at, block, extra)

    @cython.cfunc
    def read_value(self, into: Block, at: i64, source: Unpacker) -> None:
        self.read(into, at, source)


@cython.cclass
class Sketch(Subtracting):
    """One whose partial grows with its values, so that merging two is costly."""
