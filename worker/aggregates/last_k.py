"""The newest few values. Each keeps its stamp, so they fold in any order."""

from __future__ import annotations

import cython
from cython import longlong as i64

from worker.aggregates.foremost import HOW_MANY, Foremost
from worker.aggregates.monoid import Stamp
from worker.aggregates.op import Op
from worker.words.unpacker import Unpacker
from worker.words.word import Block, value_of


@cython.cclass
class LastK(Foremost):
    def __init__(self, k: int) -> None:
        super().__init__("last_k", k)

    @cython.cfunc
    def fold(self, into: Block, at: i64, values: Block, source: i64, stamp: Stamp) -> None:
        rank = stamp.time, stamp.origin, stamp.arrival
        self.offer(into, at, ((rank, value_of(values[source])),))

    @cython.cfunc
    def read(self, into: Block, at: i64, source: Unpacker) -> None:
        pairs = [((int(t), int(o), int(n)), value) for (t, o, n), value in source.value()]
        self.put_pairs(into, at, pairs)


LAST_K = Op(
    LastK, "A list of the latest values, the newest first.", "values", options={"k": HOW_MANY}
)
