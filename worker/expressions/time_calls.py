# cython: nonecheck=False, cdivision=True
"""Shortcuts for the functions of times."""

from __future__ import annotations

from functools import partial
from typing import Any, Final

import cython
from cython import longlong as i64

from worker.base.time_bounds import NEVER
from worker.expressions.calls import Shortcut
from worker.expressions.functions import millis
from worker.expressions.scope import Scope
from worker.expressions.terms import Term
from worker.words.times import DAY_MS, HOUR_MS, YEAR_2000, YEAR_2100, TimeScanner, ZoneOffsets
from worker.words.word import Block, Word, int_of, int_word, is_int

DAYS_FROM_MONDAY: Final = 3  # to the epoch


@cython.cclass
class Millis(Shortcut):
    """A time in an unlikely year is left to the function, which may report the operand."""

    times: TimeScanner

    def __init__(self, scope: Scope, inner: Term, operand: Any = None) -> None:
        super().__init__("millis", partial(millis, operand=operand), scope, [inner])
        self.times = scope.read_time.scanner

    @cython.cfunc
    def of_words(self, arguments: Block) -> Word:
        time = self.times.read(arguments[0])
        return int_word(time) if YEAR_2000 <= time < YEAR_2100 else 0


@cython.cclass
class OnTheClock(Shortcut):
    """`hour` and `weekday`, in a zone that is known beforehand."""

    offsets: ZoneOffsets

    def __init__(
        self, name: str, function: Any, scope: Scope, parts: list[Term], zone: Any
    ) -> None:
        super().__init__(name, function, scope, parts)
        self.offsets = ZoneOffsets(zone)

    @cython.cfunc
    def of_words(self, arguments: Block) -> Word:
        time: i64 = int_of(arguments[0]) if is_int(arguments[0]) else NEVER
        offset = self.offsets.near(time)
        if offset == NEVER or time + offset < 0:
            return 0
        if self.name == "hour":
            return int_word((time + offset) // HOUR_MS % 24)
        return int_word(((time + offset) // DAY_MS + DAYS_FROM_MONDAY) % 7 + 1)
