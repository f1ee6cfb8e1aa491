"""The bounds of a stepped window that follows a time zone's clock.

A *local* time is what that clock shows, counted in milliseconds as if it were UTC.
"""

from __future__ import annotations

from bisect import bisect_right
from datetime import date, datetime, timedelta, tzinfo
from typing import Any, Final, final

import cython
from cython import longlong as i64

from worker.base.time_text import EPOCH
from worker.pipeline.durations import DAY, Months
from worker.windows.time.grid import Grid

MOST_KNOWN: Final = 1 << 16
RECENT: Final = 255  # a mask
_MONDAY = date(2001, 1, 1)
_MONDAY_MS = 978_307_200_000
_MILLISECOND = timedelta(milliseconds=1)
# The calendar repeats every 400 years, which carries it past the years that `date` has.
_CYCLE_MONTHS, _CYCLE_DAYS = 4800, 146_097
_ZONED = range(-62_100_000_000_000, 253_370_000_000_000)  # about the years 2 to 9998


class Ruler:
    """Local times that lie a span apart, numbered from a Monday that began a year."""

    def __init__(self, span: Any, offset: int) -> None:  # compiled, `int` would drop `Months`
        self._span: int = int(span)
        self._zero = _MONDAY_MS + offset
        self._months = span.count if isinstance(span, Months) else 0

    def at(self, number: int) -> int:
        if not self._months:
            return self._zero + number * self._span
        cycles, months = divmod(number * self._months, _CYCLE_MONTHS)
        first = date(_MONDAY.year + months // 12, months % 12 + 1, 1)
        return self._zero + ((first - _MONDAY).days + cycles * _CYCLE_DAYS) * DAY

    def number(self, local: int) -> int:
        """Of the last mark that is not after it."""
        if not self._months:
            return (local - self._zero) // self._span
        cycles, days = divmod((local - self._zero) // DAY, _CYCLE_DAYS)
        day = _MONDAY + timedelta(days)
        months = cycles * _CYCLE_MONTHS + (day.year - _MONDAY.year) * 12 + day.month - 1
        return months // self._months


class Clock:
    def __init__(self, zone: tzinfo) -> None:
        self._zone = zone

    def offset(self, time: int) -> int:
        moment = (EPOCH + _within_years(time) * _MILLISECOND).astimezone(self._zone)
        return (moment.utcoffset() or timedelta()) // _MILLISECOND

    def first_shows(self, local: int) -> int:
        """When it first shows that time or, having jumped over it, a later one."""
        shown = datetime(1970, 1, 1) + _within_years(local) * _MILLISECOND
        before, after = (
            (self._zone.utcoffset(shown.replace(fold=fold)) or timedelta()) // _MILLISECOND
            for fold in (0, 1)
        )
        if before >= after:
            return local - before
        around = range(local - after, local - before + 1)
        return around[bisect_right(around, False, key=lambda time: self.offset(time) != before)]


def _within_years(time: int) -> int:
    return min(max(time, _ZONED.start), _ZONED.stop)


@cython.final
@cython.no_gc
@cython.cclass
class CalendarStep:
    """From one bound to the next."""

    low: i64
    high: i64
    start: i64  # of the window that ends at `low`
    last_end: i64


@cython.cclass
class Calendar(Grid):
    """A step takes microseconds to work out, and every key asks for the same few."""

    clock: Any
    marks: Any
    periods: Any  # a Ruler, for a cumulative window
    known: dict[Any, Any]  # lists of steps, by a time in them over the usual length of one
    recent: list[CalendarStep]  # by the low bits of that, which is quicker

    def __init__(self, size: Any, step: Any, offset: int, cumulative: bool, zone: tzinfo) -> None:
        super().__init__(size, step, offset, cumulative)
        self.clock, self.marks, self.periods = Clock(zone), Ruler(step, offset), Ruler(size, offset)
        self.known, self.recent = {}, [self.work_out(0)] * (RECENT + 1)

    @cython.cfunc
    def floor(self, time: i64) -> i64:
        return self.step_at(time).low

    @cython.cfunc
    def after(self, time: i64) -> i64:
        return self.step_at(time).high

    @cython.cfunc
    def start(self, end: i64) -> i64:
        return self.step_at(end).start

    @cython.cfunc
    def last_end(self, pane: i64) -> i64:
        return self.step_at(pane).last_end

    @final
    @cython.cfunc
    def step_at(self, time: i64) -> CalendarStep:
        number: i64 = time // self.step
        step: CalendarStep = self.recent[number & RECENT]
        if step.low <= time < step.high:
            return step
        near: list[CalendarStep] | None = self.known.get(number)
        if near is not None:
            for step in near:
                if step.low <= time < step.high:
                    self.recent[number & RECENT] = step
                    return step
        if len(self.known) >= MOST_KNOWN:
            self.known = {}
        step = self.recent[number & RECENT] = self.work_out(time)
        self.known.setdefault(number, []).append(step)
        return step

    def bound(self, number: Any) -> Any:
        return self.clock.first_shows(self.marks.at(number))

    def work_out(self, time: Any) -> CalendarStep:
        """Several marks may fall on one bound. Its row is the first's, and its pane the last's."""
        last = self.last_mark(time)
        step: CalendarStep = CalendarStep()
        step.low, step.high = self.bound(last), self.bound(last + 1)
        first = self.last_mark(step.low - 1) + 1
        if self.cumulative:
            start = self.periods.at(self.periods.number(self.marks.at(first) - 1))
            last_end = self.periods.at(self.periods.number(self.marks.at(last)) + 1)
        else:
            steps = self.size // self.step
            start, last_end = self.marks.at(first - steps), self.marks.at(last + steps)
        step.start, step.last_end = self.clock.first_shows(start), self.clock.first_shows(last_end)
        return step

    def last_mark(self, time: Any) -> Any:
        """The number of the last whose bound is not after the time."""
        local = time + self.clock.offset(time)
        number = self.marks.number(local)
        if self.bound(number + 1) > time:
            return number
        # The clock has been set back, and has shown later times already.
        later = range(number, self.marks.number(local + 2 * DAY) + 1)
        return later[bisect_right(later, time, key=self.bound) - 1]
