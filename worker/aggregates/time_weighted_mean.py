"""The mean of a gauge, where each reading holds until the next."""

from __future__ import annotations

from typing import Any

import cython
from cython import longlong as i64

from worker.aggregates.op import Op
from worker.aggregates.readings import (
    BETWEEN,
    FIRST_TIME,
    LAST_TIME,
    LAST_VALUE,
    LOOKBACK,
    Readings,
)
from worker.base.time_bounds import NEVER
from worker.words.word import Block


@cython.cclass
class TimeWeightedMean(Readings):
    def __init__(self, lookback: int) -> None:
        super().__init__("time_weighted_mean", lookback)
        self.drifts = True

    @cython.cfunc
    def first_unmeasured(self, block: Block, at: i64, start: i64) -> i64:
        time = Readings.first_unmeasured(self, block, at, start)
        return time if time > start else NEVER

    @cython.cfunc
    def between(self, time: Any, value: Any, next_time: Any, next_value: Any) -> Any:
        return value * (next_time - time) if next_time > time else 0

    @cython.cfunc
    def outcome(self, total: Any, held: Any, start: i64, end: i64) -> Any:
        if total is None:
            return held
        area = total[BETWEEN] + self.between(total[LAST_TIME], total[LAST_VALUE], end, None)
        if held is not None:
            area += self.between(start, held, total[FIRST_TIME], None)
        covered = end - (total[FIRST_TIME] if held is None else start)
        return area / covered if covered > 0 else total[LAST_VALUE] + total[BETWEEN]


TIME_WEIGHTED_MEAN = Op(
    TimeWeightedMean,
    "The mean over time, where each reading holds until the next.",
    options={"lookback": LOOKBACK},
)
