"""The time rules: one partition's watermark, and the time at which each window takes an event."""

import contextlib
import json
import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

from tests.support.oracle.aggregates import LISTS_OF_NUMBERS, NUMERIC
from tests.support.oracle.expressions import evaluate
from tests.support.oracle.sessions import open_sessions
from tests.support.oracle.values import Unusable, duration, lookup, milliseconds, text


@dataclass(frozen=True)
class Event:
    """A record. A plain dict will do for one with no key, no timestamp and a clock far ahead."""

    value: Any  # a dict, the record's bytes, or None for a tombstone
    key: str | None = None
    timestamp: int | None = None
    now: float = math.inf  # the wall clock when it is read


@dataclass(frozen=True)
class Tick:
    """The broker confirms at `now` that the partition is read to its end."""

    now: int


@dataclass(frozen=True)
class Disturb:
    """The idle timer starts again at `now`, as after a restart."""

    now: int


@dataclass(frozen=True)
class Late:
    """The pipeline's `time.late` changes."""

    setting: str


@dataclass(frozen=True, eq=False)
class Placed:
    """An event as one window sees it."""

    time: int
    arrival: tuple  # (topic, partition, step)
    watermark: float  # when it arrived
    values: dict  # by aggregate
    fields: dict
    passed: float  # the furthest that rows had been due by then
    # The partition's, if it writes its own rows. Otherwise only turns give the order of events.
    dues: list | None = None
    present: int = 0  # its time in an `at_once` window, before any key has moved it
    record_key: str | None = None

    @property
    def turn(self):
        return max(self.time, self.watermark)

    @property
    def taken(self):
        """The step at which a per-event or session window takes it."""
        return self.step_reaching(self.turn, since=self.arrival[-1])

    @property
    def order(self):
        return self.taken, self.turn, self.arrival

    def step_reaching(self, time, since):
        steps = range(min(since, len(self.dues)), len(self.dues)) if self.dues else ()
        return next((step for step in steps if self.dues[step] >= time), math.inf)


class Dead(Exception):
    """Its argument is the dead letter's reason."""


class Partition:
    """Takes one partition's steps in order, and keeps every event that it places."""

    def __init__(self, pipeline, windows, aggregates, name, regrouped):
        self.pipeline, self.windows, self.aggregates = pipeline, windows, aggregates
        self.name, self.regrouped = name, regrouped
        self.time = {"unit": "auto", "grace": "5s", "idle": "2m", "max_ahead": "1h"}
        self.time |= pipeline.get("time", {})
        self.grace, self.max_ahead = duration(self.time["grace"]), duration(self.time["max_ahead"])
        self.revise = duration(self.time.get("revise", "0s"))
        self.at_once = [name for name, window in windows.items() if window.at_once]
        self.watermark = -math.inf
        self.watermarks = []  # after each step
        self.clock_bound = self.passed = -math.inf
        self.dues = []  # after each step, the later of the watermark and the clock's bound
        self.placed = defaultdict(list)  # by (window, key)
        self.undecided = set()  # the (window, key) whose rows depend on what reached the owner when
        self.stragglers = Counter()  # by per-event window, those that it kept
        self.dead_letters = []  # (step, reason)
        self.late, self.clamped, self.unusable = Counter(), Counter(), Counter()
        self.skipped = self.filtered = self.duplicates = 0
        self._taken = defaultdict(list)  # the times of each key and id
        self._quiet_since = self._skew = None

    def take(self, step):
        if isinstance(step, Tick):
            self._tick(step.now)
        elif isinstance(step, Disturb):
            self._quiet_since = step.now
        elif isinstance(step, Late):
            self.time["late"] = step.setting
        else:
            try:
                self._record(step if isinstance(step, Event) else Event(step))
            except Dead as dead:
                self.dead_letters.append((len(self.watermarks), dead.args[0]))
        self.watermarks.append(self.watermark)
        self.dues.append(max(self.watermark, self.clock_bound))
        self.passed = max(self.passed, self.dues[-1])

    def _tick(self, now):
        if self.time["idle"] == "never" or self._skew is None:
            return
        idle = duration(self.time["idle"])
        if now - self._quiet_since >= idle:
            present = min(now + self._skew, now)
            self.clock_bound = max(self.clock_bound, present - idle - self.grace)

    def _record(self, record):
        event = record.value
        if event is None or (isinstance(event, bytes) and not event.strip()):
            self.skipped += 1
            return
        if isinstance(event, bytes):
            with contextlib.suppress(ValueError):
                event = json.loads(event)
        if not isinstance(event, dict):
            raise Dead("undecodable")
        where = self.pipeline["source"].get("where")
        wanted = where is None or evaluate(where, event)
        self.filtered += not wanted
        key = self._key(event, record) if wanted else None
        try:
            time = self._time(event, record)
        except Dead:
            if wanted:
                raise
            return
        is_future = time > record.now + self.max_ahead and len(self.at_once) < len(self.windows)
        if is_future and not (wanted and self.at_once):
            if wanted:
                raise Dead("future")
            return
        stamp = record.now if record.timestamp is None else record.timestamp
        present = min(time, stamp, record.now)
        values = self._values(event) if wanted else None
        for name, aggregate in self.aggregates.items() if wanted else ():
            try:
                other_key(self.pipeline, aggregate.spec, event, record.key)
            except Unusable:
                self.unusable[name] += 1
        if wanted and not self._is_duplicate(event, key):
            self._place(event, values, key, time, present, is_future, record.key)
            self._taken[key, self._id(event)].append(time)
        if is_future:
            raise Dead("future")
        if present - self.grace > self.watermark:
            self.watermark = present - self.grace
            self.clock_bound = min(self.clock_bound, self.watermark)
            self._quiet_since, self._skew = record.now, time - stamp

    def _id(self, event):
        dedupe = self.pipeline["source"].get("dedupe")
        id = lookup(event, dedupe["by"]) if dedupe else None
        return None if id in (None, "") else text(id)

    def _is_duplicate(self, event, key):
        if self._id(event) is None:
            return False
        within = duration(self.pipeline["source"]["dedupe"]["within"])
        found = any(self.watermark < time + within for time in self._taken[key, self._id(event)])
        self.duplicates += found
        return found

    def _time(self, event, record):
        time = record.timestamp
        if "field" in self.time:
            try:
                time = milliseconds(lookup(event, self.time["field"]), self.time["unit"])
            except Unusable:
                time = None
        if time is None:
            raise Dead("bad_time")
        return time

    def _key(self, event, record):
        paths = key_paths(self.pipeline)
        parts = [record.key if path == "$key" else lookup(event, path) for path in paths]
        if any(part is None or isinstance(part, list | dict) for part in parts):
            raise Dead("no_key")
        key = tuple(map(text, parts))
        if len("".join(key).encode()) > 4096:
            raise Dead("too_large")
        return key

    def _values(self, event):
        values = {}
        for name, aggregate in self.aggregates.items():
            try:
                value = values[name] = aggregate.read(event)
                if aggregate.op in NUMERIC | LISTS_OF_NUMBERS and value != value:
                    self.unusable[name] += 1
            except Unusable:
                values[name] = None
                self.unusable[name] += 1
        return values

    def _place(self, event, values, key, time, present, is_future, record_key):
        clamp = self.time.get("late") == "clamp"
        times, stale, kept = {}, set(), self._keepers(key, time)
        for name in self.at_once if is_future else self.windows:
            window = self.windows[name]
            if window.at_once:
                previous = [each.time for each in self.placed[name, key][-1:]]
                times[name] = max(present, self.watermark, *previous) if clamp else present
                continue
            own = present if clamp and window.per_event else time
            if not self._is_late(name, key, own):
                times[name] = own
            elif name in kept:
                times[name] = time
                self.stragglers[name] += 1
            elif clamp:
                times[name] = self.watermark
                self.clamped[name] += self._is_late(name, key, time)
            else:
                self.late[name] += 1
                continue
            if (window.pane_end(time) if window.stepped else time + 1) <= self.watermark:
                stale.add(name)
        if not times:
            raise Dead("late")
        readings = [name for name, each in self.aggregates.items() if each.lookback is not None]
        self.unusable.update(name for name in readings if stale and values[name] is not None)
        arrival = (*self.name, len(self.watermarks))
        for name, own in times.items():
            usable = values | dict.fromkeys(readings) if name in stale else values
            dues = None if self.regrouped else self.dues
            known = self.watermark, usable, event, self.passed, dues, present, record_key
            placed = Placed(own, arrival, *known)
            self.placed[name, key].append(placed)
            waits = not (self.windows[name].stepped or self.windows[name].at_once)
            if self.regrouped and waits and placed.turn < self.passed:
                self.undecided.add((name, key))  # the owner may have followed the clock past it

    def _keepers(self, key, time):
        """The per-event windows that keep an event which is behind the watermark."""
        if self.time.get("late", "keep") != "keep" or time >= self.watermark:
            return []
        windows = {name: x for name, x in self.windows.items() if x.per_event and not x.at_once}
        earlier = (each for name in windows for each in self.placed.get((name, key), ()))
        end = max([self.watermark, *(each.time for each in earlier if each.taken < math.inf)])
        if all(time < window.oldest(end) for window in windows.values()):
            return []
        return [name for name, window in windows.items() if time >= window.oldest(self.watermark)]

    def _is_late(self, name, key, time):
        window = self.windows[name]
        if window.stepped:
            return window.ends(time)[-1] + self.revise <= self.watermark
        if window.per_event:
            return time < self.watermark
        if time + window.size > self.watermark:
            return False
        if self.regrouped:
            self.undecided.add((name, key))
        sessions = open_sessions(self.placed.get((name, key), ()), window.size)
        return not any(each.is_near(time, self.watermark) for each in sessions)


def key_paths(pipeline):
    key = pipeline["key"]
    return [key] if isinstance(key, str) else key


def other_paths(pipeline, aggregate):
    """None unless it has a key of its own."""
    paths = sorted(key_paths(pipeline | aggregate))
    return None if paths == sorted(key_paths(pipeline)) else tuple(paths)


def other_key(pipeline, aggregate, event, record_key):
    """None if it lacks a part. Raises Unusable."""
    parts = []
    for path in other_paths(pipeline, aggregate) or ():
        if (part := record_key if path == "$key" else lookup(event, path)) is None:
            return None
        if isinstance(part, float) and not math.isfinite(part):
            raise Unusable
        parts.append(text(part))
    return tuple(parts)
