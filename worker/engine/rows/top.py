"""`sink.top`: of the rows of one window, end and group, only the first few are written."""

from __future__ import annotations

from bisect import insort
from math import nan
from typing import Any

import cython
from cython import longlong as i64

from worker.aggregates.monoid import big_as_real
from worker.engine.plan.plan import Plan
from worker.engine.rows.writer import RowWriter
from worker.words.array import held
from worker.words.word import Word, is_exact, real_of, value_of


@cython.cclass
class TopWriter(RowWriter):
    most: i64
    by: i64  # its position in a row
    sign: i64
    worst: float  # the last rank among the best, once they are so many; or else NaN
    best: list[Any]  # in order: (what ranks it, key, row)

    def __init__(self, plan: Plan, window: str, exports: bool, is_rollup: bool) -> None:
        super().__init__(plan, window, exports, is_rollup)
        top = plan.pipeline.sink.top
        assert top is not None
        self.most, self.by, self.best = top.n, plan.pipeline.columns.index(top.by), []
        self.worst = nan
        self.sign = -1 if top.order == "desc" else 1

    @cython.cfunc
    def write(self, key: Word) -> None:
        word = self.row.at[self.by]
        if is_exact(word) and self.sign * real_of(word) > self.worst:
            return
        value, text = value_of(word), value_of(key)
        number = self.scope.number(value)
        if number is None or number - number != 0:  # a row shows NaN and infinities as null too
            if type(value) is str:
                self.advice.warn("top", "sink.top: rows whose `by` is no number are left out.")
            return
        rank, best = self.sign * number, self.best
        if len(best) == self.most:
            last: tuple[Any, ...] = best[len(best) - 1]
            if rank > last[0] or (rank == last[0] and text > last[1]):
                return
            best.pop()
        insort(best, (rank, text, self.row.listed()))
        if len(best) == self.most:
            self.worst = big_as_real(best[len(best) - 1][0])

    @cython.cfunc
    def end_group(self) -> None:
        for index in range(len(self.best)):
            _, text, values = self.best[index]
            values[self.last], key = index + 1, held(text)
            self.row.fill(values)
            RowWriter.write(self, key.at[0])
        self.best, self.worst = [], nan
