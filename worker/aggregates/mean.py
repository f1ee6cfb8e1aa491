"""The arithmetic mean: a sum, and after it a count."""

from __future__ import annotations

from typing import Any

import cython
from cython import longlong as i64

from worker.aggregates.monoid import Monoid, Stamp, as_real
from worker.aggregates.op import Op
from worker.aggregates.stored import is_count, require
from worker.aggregates.sum import SUM_WORDS, Sum
from worker.words.packer import Packer
from worker.words.unpacker import Unpacker
from worker.words.word import (
    Block,
    Word,
    float_word,
    int_of,
    int_word,
    is_exact,
    let_go,
    put,
    value_of,
    word_of,
)


@cython.cclass
class Mean(Sum):
    def __init__(self) -> None:
        Monoid.__init__(self, "mean", width=SUM_WORDS + 1, is_numeric=True)

    @cython.cfunc
    def fold(self, into: Block, at: i64, values: Block, source: i64, stamp: Stamp) -> None:
        Sum.fold(self, into, at, values, source, stamp)
        put(into, at + SUM_WORDS, int_word(int_of(into[at + SUM_WORDS]) + 1))

    @cython.cfunc
    def merge(self, into: Block, at: i64, other: Block, source: i64) -> None:
        Sum.merge(self, into, at, other, source)
        count = int_of(into[at + SUM_WORDS]) + int_of(other[source + SUM_WORDS])
        put(into, at + SUM_WORDS, int_word(count))

    @cython.cfunc
    def result(self, block: Block, at: i64) -> Word:
        if not block[at]:
            return 0
        total, count = Sum.result(self, block, at), int_of(block[at + SUM_WORDS])
        is_plain, real = is_exact(total), as_real(total)
        whole: Any = None if is_plain else value_of(total)
        let_go(total)
        try:
            return float_word(real / count) if is_plain else word_of(whole / count)
        except OverflowError:
            return float_word(real)

    @cython.cfunc
    def write(self, block: Block, at: i64, out: Packer) -> None:
        out.array(2)
        out.word(block[at + SUM_WORDS])
        Sum.write(self, block, at, out)

    @cython.cfunc
    def read(self, into: Block, at: i64, source: Unpacker) -> None:
        require(source.array() == 2)
        put(into, at + SUM_WORDS, source.word())
        require(is_count(into[at + SUM_WORDS]))
        Sum.read(self, into, at, source)


MEAN = Op(Mean, "The arithmetic mean.")
