"""`sink.top`: of the rows of one window, end and group, only the first few are written."""

from __future__ import annotations

from bisect import insort
from typing import Any

import cython
from cython import longlong as i64

from worker.engine.messages import Exports
from worker.engine.plan.plan import Plan
from worker.engine.rows.writer import RowWriter


@cython.cclass
class TopWriter(RowWriter):
    most: i64
    by: i64  # its position in a row
    sign: Any
    best: list[Any]  # in order: (what ranks it, key, row)

    def __init__(self, plan: Plan, window: str, exports: Exports | None, is_rollup: bool) -> None:
        super().__init__(plan, window, exports, is_rollup)
        top = plan.pipeline.sink.top
        assert top is not None
        self.most, self.by, self.best = top.n, plan.pipeline.columns.index(top.by), []
        self.sign = -1 if top.order == "desc" else 1

    @cython.cfunc
    def write(self, key: str) -> None:
        value = self.row[self.by]
        number = self.scope.number(value)
        if number is None or number - number != 0:  # a row shows NaN and infinities as null too
            if type(value) is str:
                self.advice.warn("top", "sink.top: rows whose `by` is no number are left out.")
            return
        rank, best = self.sign * number, self.best
        if len(best) == self.most:
            last: tuple[Any, ...] = best[len(best) - 1]
            if rank > last[0] or (rank == last[0] and key > last[1]):
                return
            best.pop()
        insort(best, (rank, key, self.row.copy()))

    @cython.cfunc
    def end_group(self) -> None:
        for index in range(len(self.best)):
            _, key, self.row = self.best[index]
            self.row[len(self.row) - 1] = index + 1
            RowWriter.write(self, key)
        self.best = []
