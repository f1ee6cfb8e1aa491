"""The newest few values. Each keeps its stamp, so they fold in any order."""

from __future__ import annotations

from typing import Any

import cython
from cython import longlong as i64

from worker.aggregates.foremost import HOW_MANY, Foremost
from worker.aggregates.monoid import Stamp
from worker.aggregates.op import Op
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
    def from_data(self, data: Any) -> Any:
        return self.checked_pairs([((int(t), int(o), int(n)), value) for (t, o, n), value in data])

    @cython.cfunc
    def checked_value(self, data: Any, index: i64) -> Any:
        return data


LAST_K = Op(
    LastK, "A list of the latest values, the newest first.", "values", options={"k": HOW_MANY}
)
