"""What `increase` and `time_weighted_mean` share: a run of readings, and the one before it."""

from __future__ import annotations

from typing import Any, Final, final

import cython
from cython import bint
from cython import longlong as i64

from worker.aggregates.in_order import InOrder
from worker.aggregates.monoid import Monoid, Stamp
from worker.aggregates.op import Option
from worker.aggregates.packing import pack, unpack
from worker.base.time_bounds import NEVER
from worker.base.values import as_number
from worker.words.word import Block, value_of

# A total is a tuple: the run's first and last readings, and what lies between them.
FIRST_TIME: Final = 0
FIRST_VALUE: Final = 1
LAST_TIME: Final = 2
LAST_VALUE: Final = 3
BETWEEN: Final = 4

LOOKBACK = Option("duration", "How old the reading before the window may be.", 86_400_000)
# Sums of smaller integers can still be mixed with floats.
_HUGE = 2**900


@cython.cclass
class Readings(InOrder):
    def __init__(self, name: str, lookback: int) -> None:
        super().__init__(name)
        self.prepares, self.lookback, self.value_is_partial = ("reading",), lookback, False
        self.is_numeric = True

    @cython.cfunc
    def between(self, time: Any, value: Any, next_time: Any, next_value: Any) -> Any:
        """What two neighbouring readings add to a total."""
        raise NotImplementedError

    @cython.cfunc
    def outcome(self, total: Any, held: Any, start: i64, end: i64) -> Any:
        """`held` is the reading before the window. It and `total` may be None."""
        raise NotImplementedError

    @cython.cfunc
    def prepare(self, value: Any) -> Any:
        number = value if type(value) is int or type(value) is float else as_number(value)
        return self.real(number) if type(number) is int and abs(number) > _HUGE else number

    @cython.cfunc
    def finite(self, value: Any) -> bint:
        return Monoid.finite(self, self.prepare(value))

    @cython.cfunc
    def fold(self, into: Block, at: i64, values: Block, source: i64, stamp: Stamp) -> None:
        if not stamp.is_stale:
            value, time = value_of(values[source]), stamp.time
            nothing = 0 if value == value else value  # a lone NaN shows, as in other aggregates
            self.add_unit(into, at, ((time, value, time, value, nothing),), stamp)

    @cython.cfunc
    def join(self, older: Any, newer: Any) -> Any:
        gap = self.between(
            older[LAST_TIME], older[LAST_VALUE], newer[FIRST_TIME], newer[FIRST_VALUE]
        )
        between = older[BETWEEN] + gap + newer[BETWEEN]
        return older[FIRST_TIME], older[FIRST_VALUE], newer[LAST_TIME], newer[LAST_VALUE], between

    @cython.cfunc
    def result(self, block: Block, at: i64) -> Any:
        total = self.total_at(block, at)
        return self.outcome(total, None, 0, 0 if total is None else total[LAST_TIME])

    @cython.cfunc
    def result_after(self, block: Block, at: i64, earlier: Any, start: i64, end: i64) -> Any:
        before = None if earlier is None else self.sealed(earlier)[0]
        return self.outcome(self.total_at(block, at), before and before[LAST_VALUE], start, end)

    @cython.cfunc
    def last_time(self, partial: Any) -> i64:
        time: i64 = self.sealed(partial)[0][LAST_TIME]
        return time

    @cython.cfunc
    def first_unmeasured(self, block: Block, at: i64, start: i64) -> i64:
        time: i64 = self.total_at(block, at)[FIRST_TIME] if block[at] else NEVER
        return time

    @final
    @cython.cfunc
    def total_at(self, block: Block, at: i64) -> Any:
        return self.sealed(value_of(block[at]))[0] if block[at] else None

    @cython.cfunc
    def total_data(self, total: Any) -> Any:
        return pack(total)

    @cython.cfunc
    def checked_total(self, data: Any) -> Any:
        first_time, first, last_time, last, between = unpack(data)
        first, last = self.checked_value(first, 0), self.checked_value(last, 0)
        self.require(abs(self.number(between)) < _HUGE << 100 or type(between) is float)
        return self.time(first_time), first, self.time(last_time), last, between

    @cython.cfunc
    def checked_value(self, data: Any, index: i64) -> Any:
        return self.prepare(self.number(data))
