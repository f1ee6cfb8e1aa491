"""How much a counter rose. A lower reading means that it has started again from zero."""

from __future__ import annotations

from typing import Any

import cython
from cython import longlong as i64

from worker.aggregates.op import Op
from worker.aggregates.readings import BETWEEN, FIRST_VALUE, LOOKBACK, Readings


@cython.cclass
class Increase(Readings):
    def __init__(self, lookback: int) -> None:
        super().__init__("increase", lookback)

    @cython.cfunc
    def between(self, time: Any, value: Any, next_time: Any, next_value: Any) -> Any:
        return next_value if next_value < value else next_value - value

    @cython.cfunc
    def outcome(self, total: Any, held: Any, start: i64, end: i64) -> Any:
        if total is None:
            return 0
        first_step = 0 if held is None else self.between(None, held, None, total[FIRST_VALUE])
        return first_step + total[BETWEEN]


INCREASE = Op(
    Increase,
    "How much a counter rose. A lower reading is a reset.",
    options={"lookback": LOOKBACK},
)
