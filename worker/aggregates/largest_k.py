"""The greatest few numbers. A NaN ranks above them all, as it does in `max`."""

from __future__ import annotations

from typing import Any, final

import cython
from cython import longlong as i64

from worker.aggregates.foremost import HOW_MANY, Foremost
from worker.aggregates.monoid import Stamp
from worker.aggregates.op import Op
from worker.aggregates.stored import require
from worker.words.packer import Packer
from worker.words.unpacker import Unpacker
from worker.words.word import Block, value_of


@cython.cclass
class LargestK(Foremost):
    def __init__(self, k: int) -> None:
        super().__init__("largest_k", k, is_numeric=True)

    @cython.cfunc
    def fold(self, into: Block, at: i64, values: Block, source: i64, stamp: Stamp) -> None:
        self.offer(into, at, (self.ranked(value_of(values[source])),))

    @cython.cfunc
    def write(self, block: Block, at: i64, out: Packer) -> None:
        out.value(self.values(block, at))

    @cython.cfunc
    def read(self, into: Block, at: i64, source: Unpacker) -> None:
        numbers = source.value()
        require(set(map(type, numbers)) <= {int, float})
        self.put_pairs(into, at, [self.ranked(number) for number in numbers])

    @final
    @cython.cfunc
    def ranked(self, number: Any) -> Any:
        return (0, number) if number == number else (1, 0), number


LARGEST_K = Op(
    LargestK,
    "A list of the greatest values, the largest first.",
    "numbers",
    options={"k": HOW_MANY},
)
