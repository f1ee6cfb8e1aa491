"""What `last_k` and `largest_k` share: the few values that rank highest."""

from __future__ import annotations

from operator import itemgetter
from typing import Any, final

import cython
from cython import longlong as i64

from worker.aggregates.monoid import Monoid
from worker.aggregates.op import Option
from worker.aggregates.stored import require
from worker.words.word import Block, Word, put, value_of, word_of

HOW_MANY = Option(int, "How many values.", None, 1, 1000)
_RANK = itemgetter(0)


@cython.cclass
class Foremost(Monoid):
    """A partial is a tuple of up to `k` pairs of a rank and a value, the highest first."""

    k: i64

    def __init__(self, name: str, k: int, is_numeric: bool = False) -> None:
        super().__init__(name, k, is_numeric=is_numeric)
        self.k = k

    @cython.cfunc
    def merge(self, into: Block, at: i64, other: Block, source: i64) -> None:
        self.offer(into, at, value_of(other[source]))

    @cython.cfunc
    def result(self, block: Block, at: i64) -> Word:
        return word_of(self.values(block, at))

    @final
    @cython.cfunc
    def values(self, block: Block, at: i64) -> list[Any]:
        return [pair[1] for pair in value_of(block[at]) or ()]

    @final
    @cython.cfunc
    def offer(self, into: Block, at: i64, newer: tuple[Any, ...]) -> None:
        """Of two that rank alike, the newer goes first."""
        held: tuple[Any, ...] = value_of(into[at]) or ()
        if not held or (len(newer) == self.k and newer[self.k - 1][0] >= held[0][0]):
            put(into, at, word_of(newer))
        elif len(held) < self.k or newer[0][0] >= held[self.k - 1][0]:
            put(into, at, word_of(tuple(sorted(newer + held, key=_RANK, reverse=True)[: self.k])))

    @final
    @cython.cfunc
    def put_pairs(self, into: Block, at: i64, pairs: list[Any]) -> None:
        """As read back."""
        require(0 < len(pairs) <= self.k)
        put(into, at, word_of(tuple(pairs)))
