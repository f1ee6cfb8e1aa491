"""What `increase` and `time_weighted_mean` share: a run of readings, and the one before it."""

from __future__ import annotations

from typing import Any, Final, final

import cython
from cython import bint
from cython import longlong as i64

from worker.aggregates.in_order import InOrder
from worker.aggregates.monoid import Stamp, big_as_real
from worker.aggregates.op import Option
from worker.aggregates.stored import LATEST_TIME, require
from worker.base.message_pack import pack, unpack
from worker.base.time_bounds import NEVER
from worker.words.unpacker import Unpacker
from worker.words.word import Block, Word, is_exact, put, share, value_of, word_of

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
    """A row that *looks back* also needs the last reading before it, up to `lookback` old."""

    lookback: i64
    drifts: bint  # whether a result changes with the row's bounds, over the same values

    def __init__(self, name: str, lookback: int) -> None:
        super().__init__(name, is_numeric=True)
        self.prepares, self.lookback, self.drifts = ("reading",), lookback, False

    @cython.cfunc
    def between(self, time: Any, value: Any, next_time: Any, next_value: Any) -> Any:
        """What two neighbouring readings add to a total."""
        raise NotImplementedError

    @cython.cfunc
    def outcome(self, total: Any, held: Any, start: i64, end: i64) -> Any:
        """`held` is the reading before the window. It and `total` may be None."""
        raise NotImplementedError

    @cython.cfunc
    def prepare(self, value: Word) -> Word:
        return share(value) if is_exact(value) else word_of(self.mixable(value_of(value)))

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
    def result(self, block: Block, at: i64) -> Word:
        total = self.total_at(block, at)
        return word_of(self.outcome(total, None, 0, 0 if total is None else total[LAST_TIME]))

    @cython.cfunc
    def result_after(self, block: Block, at: i64, earlier: Any, start: i64, end: i64) -> Word:
        """Over a row's bounds. `earlier` is the partial of what came just before it, or None."""
        held = None if earlier is None else self.sealed(earlier)[0][LAST_VALUE]
        return word_of(self.outcome(self.total_at(block, at), held, start, end))

    @cython.cfunc
    def last_time(self, partial: Any) -> i64:
        time: i64 = self.sealed(partial)[0][LAST_TIME]
        return time

    @cython.cfunc
    def first_unmeasured(self, block: Block, at: i64, start: i64) -> i64:
        """The time of the partial's first value, if the result needs one before it; or NEVER."""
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
        require({type(first), type(last), type(between)} <= {int, float})
        require(type(between) is float or abs(between) < _HUGE << 100)
        for time in (first_time, last_time):
            require(type(time) is int and -LATEST_TIME < time < LATEST_TIME)
        return first_time, self.mixable(first), last_time, self.mixable(last), between

    @cython.cfunc
    def read_value(self, into: Block, at: i64, source: Unpacker) -> None:
        InOrder.read_value(self, into, at, source)
        put(into, at, self.prepare(into[at]))

    @final
    @cython.cfunc
    def mixable(self, number: Any) -> Any:
        return big_as_real(number) if type(number) is int and abs(number) > _HUGE else number


def lookback_of(monoid: Any) -> int:
    """0 if it needs no reading from before a row."""
    return monoid.lookback if isinstance(monoid, Readings) else 0
