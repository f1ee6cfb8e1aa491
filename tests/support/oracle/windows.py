"""A window's bounds. Those on a zone's clock are found by reading that clock, bit by bit."""

import bisect
import datetime
import functools
import itertools

from tests.support.oracle.values import EPOCH, UNITS, duration, packaged_zone

MS = datetime.timedelta(milliseconds=1)
QUARTER_HOUR = 900_000  # clocks only ever change on one
FURTHEST = 15 * UNITS["h"]  # that a clock is from UTC


def window_of(spec):
    return Zoned(spec) if "zone" in spec else Window(spec)


class Window:
    def __init__(self, spec):
        self.spec = spec
        self.size = duration(spec.get("size") or spec["gap"])
        self.max_events, self.panes = spec.get("max_events"), spec.get("panes")
        self.cumulative = spec.get("cumulative", False)
        self.offset = duration(spec.get("offset", "0s"))
        self.session = "gap" in spec
        self.per_event = spec.get("every", "").endswith(("event", "events"))
        self.every_events = int(spec["every"][:-7] or 1) if self.per_event else None
        self.at_once, self.excludes = spec.get("at_once"), spec.get("current") == "exclude"
        self.stepped = not (self.session or self.per_event)
        self.every = duration(spec.get("every", spec["size"])) if self.stepped else None

    def start(self, end, over=None):
        if self.cumulative:
            return (end - 1 - self.offset) // self.size * self.size + self.offset
        return end - (duration(over) if over else self.size)

    def oldest(self, end, over=None):
        """The first time that a row covers."""
        first, pane = self.start(end, over) + self.per_event, self.pane_length(over)
        return first // pane * pane

    def pane_length(self, over):
        """In a per-event window."""
        return max(1, (duration(over) if over else self.size) // self.panes) if self.panes else 1

    def pane_end(self, time):
        return ((time - self.offset) // self.every + 1) * self.every + self.offset

    def ends(self, time):
        """The ends of the stepped windows that cover `time`."""
        first = self.pane_end(time)
        last = self.start(first) + self.size if self.cumulative else time + self.size
        return range(first, last + 1, self.every)


class Zoned(Window):
    def __init__(self, spec):
        super().__init__(spec)
        self.step = spec.get("every", spec["size"])

    def start(self, end, over=None):
        number = self._first_mark_after(end - 1)
        if self.cumulative:
            period = self.spec["size"]
            periods = itertools.count(self._a_mark_before(end - 2 * FURTHEST, period))
            mark = self._mark(number, self.step)
            number = next(each for each in periods if self._mark(each + 1, period) >= mark)
            return self._bound(number, period)
        return self._bound(number - duration(over or self.spec["size"]) // self.every, self.step)

    def pane_end(self, time):
        return self._bound(self._first_mark_after(time), self.step)

    def ends(self, time):
        ends = [self.pane_end(time)]
        while self.start(following := self.pane_end(ends[-1])) <= time:
            ends.append(following)
        return ends

    def _first_mark_after(self, time):
        first = self._a_mark_before(time, self.step)
        near = range(first, first + 4 * FURTHEST // self.every + 4)
        return near[bisect.bisect_right(near, time, key=lambda each: self._bound(each, self.step))]

    def _a_mark_before(self, time, span):
        if span.endswith("mo"):
            day = EPOCH + (time - FURTHEST - self.offset) * MS
            return ((day.year - 2001) * 12 + day.month - 1) // int(span[:-2])
        return (time - FURTHEST - self._mark(0, span)) // duration(span)

    def _mark(self, number, span):
        return _mark(number, span) + self.offset

    def _bound(self, number, span):
        return _first_shown(self.spec["zone"], self._mark(number, span))


@functools.cache
def _mark(number, span):
    """What the clock shows, as if it were UTC."""
    years, months = divmod(number * int(span[:-2]), 12) if span.endswith("mo") else (0, 0)
    first = (datetime.datetime(2001 + years, 1 + months, 1, tzinfo=datetime.UTC) - EPOCH) // MS
    return first if span.endswith("mo") else first + number * duration(span)


@functools.cache
def _first_shown(zone, shown):
    for time in itertools.count((shown - FURTHEST) // QUARTER_HOUR * QUARTER_HOUR, QUARTER_HOUR):
        ahead = (EPOCH + time * MS).astimezone(packaged_zone(zone)).utcoffset() // MS
        if time + ahead + QUARTER_HOUR > shown:
            return max(time, shown - ahead)
