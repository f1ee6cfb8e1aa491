"""Every row, recomputed from the events that it covers."""

import bisect
import itertools
import json
import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from operator import attrgetter

from tests.support.oracle.aggregates import OPS, Aggregate, Near
from tests.support.oracle.expressions import evaluate
from tests.support.oracle.placing import Partition, Window, key_paths
from tests.support.oracle.values import finite, text

ANYTHING = Near(0, math.inf)
TIME = attrgetter("time")


@dataclass
class Row:
    columns: dict
    record_key: str | None
    step: int = 0  # a per-event row can't be written before this step
    # Regrouping lets a straggler count in windows that its own partition had passed. These are
    # the other outcomes that this allows: columns, or None for no row.
    alternatives: list = field(default_factory=list)


@dataclass
class Expected:
    key_columns: list
    series: dict  # rows in order, by (window, key); None where stragglers leave too much open
    partitions: dict  # the Partition of each (topic, number), with its watermarks and counts

    @property
    def rows(self):
        return [row for rows in self.series.values() for row in rows or ()]

    @property
    def dead_letters(self):
        """(step, reason) pairs, partition by partition."""
        return [dead for partition in self.partitions.values() for dead in partition.dead_letters]

    def count(self, name):
        """`late` or `clamped` by window, or `unusable` by aggregate."""
        return sum((getattr(partition, name) for partition in self.partitions.values()), Counter())


def recompute(pipeline, steps, *, finish=True, ops=None):
    """The outcome of one partition's events and ticks. `finish` closes every window at the end.

    `ops` replaces functions of `aggregates.OPS`. A user's aggregate must be importable.
    """
    return _recompute(pipeline, {("", 0): steps}, finish, ops, regrouped=False)


def recompute_regrouped(pipeline, partitions, *, finish=True, ops=None):
    """The same for steps by (topic, partition number), with each key taken over all of them."""
    return _recompute(pipeline, partitions, finish, ops, regrouped=True)


def _recompute(pipeline, steps, finish, ops, regrouped):
    windows = {name: Window(spec) for name, spec in pipeline["windows"].items()}
    ops = OPS | (ops or {})
    aggregates = {name: Aggregate(spec, ops) for name, spec in pipeline["aggregates"].items()}
    partitions = {name: Partition(pipeline, windows, aggregates, name) for name in steps}
    placed = defaultdict(list)
    for name, partition in partitions.items():
        for step in steps[name]:
            partition.take(step)
        for series, events in partition.placed.items():
            placed[series] += events

    heard = [each.watermark for each in partitions.values() if each.watermark > -math.inf]
    watermark = math.inf if finish else min(heard, default=-math.inf)
    key_columns = ["key" if path == "$key" else path for path in key_paths(pipeline)]
    series = {}
    for (name, key), events in placed.items():
        labels = dict(zip(key_columns, key, strict=True)) | {"window": name}
        rows = Series(pipeline, aggregates, windows[name], labels, events, regrouped).rows()
        limit = watermark - (regrouped and windows[name].per_event)
        series[name, key] = rows and [row for row in rows if row.columns["window_end"] <= limit]
    return Expected(key_columns, series, partitions)


class Series:
    """One key's rows in one window."""

    def __init__(self, pipeline, aggregates, window, labels, events, regrouped):
        self.aggregates, self.window, self.labels = aggregates, window, labels
        self.derive, self.sink = pipeline.get("derive", {}), pipeline["sink"]
        self.events = sorted(events, key=attrgetter("time", "arrival"))
        self.regrouped = regrouped

    def rows(self):
        if self.window.per_event:
            rows = self._per_event()
        elif self.window.session:
            rows = self._sessions()
        elif self.regrouped and any(map(self._straggles, self.events)):
            return self._stepped_with_stragglers()
        else:
            return list(self._stepped())
        return [row for row in rows if self._passes(row.columns)]

    def _per_event(self):
        for index, event in enumerate(self.events):
            start = event.time - self.window.size
            held = self.events[bisect.bisect_right(self.events, start, key=TIME) : index + 1]
            if self.window.max_events:
                held = held[-self.window.max_events :]
            yield self._row(self._columns(start, event.time, held), step=event.arrival[-1])

    def _sessions(self):
        gap, sessions = self.window.size, []
        for event in self.events:
            if not sessions or event.time - sessions[-1][-1].time >= gap:
                sessions.append([])
            sessions[-1].append(event)
        for held in sessions:
            yield self._row(self._columns(held[0].time, held[-1].time + gap, held))

    def _stepped(self):
        ends = self._ends()
        written = None  # the last values written since the window was empty
        for end in sorted(ends | {end + self.window.every for end in ends}):
            held = [event for event in self._covered(end) if event.watermark < end]
            columns = self._columns(self.window.start(end), end, held)
            if not held:
                if written is not None and self.sink.get("on_empty") == "row":
                    yield self._row(columns)
                written = None
                continue
            values = [plain(columns[name]) for name in (*self.aggregates, *self.derive)]
            unchanged = self.sink.get("emit") == "changes" and same(values, written)
            if self._passes(columns) and not unchanged:
                written = values
                yield self._row(columns)

    def _stepped_with_stragglers(self):
        if self.sink.get("emit") == "changes" or self.sink.get("on_empty") == "row":
            return None
        rows = []
        for end in sorted(self._ends()):
            covered = self._covered(end)
            optional = [event for event in covered if event.watermark >= end]
            if len(optional) > 6:
                return None
            outcomes = []
            for size in range(len(optional) + 1):
                for left_out in itertools.combinations(optional, size):
                    held = [event for event in covered if event not in left_out]
                    columns = self._columns(self.window.start(end), end, held)
                    outcomes.append(columns if held and self._passes(columns) else None)
            outcomes.sort(key=lambda columns: columns is None)
            if outcomes[0] is not None:
                rows.append(self._row(outcomes[0], alternatives=outcomes[1:]))
        return rows

    def _ends(self):
        panes = {self.window.pane_end(event.time) for event in self.events}
        return {end for pane in panes for end in self.window.ends(pane - 1)}

    def _covered(self, end):
        first = bisect.bisect_left(self.events, self.window.start(end), key=TIME)
        return self.events[first : bisect.bisect_left(self.events, end, key=TIME)]

    def _straggles(self, event):
        """Whether its pane had closed when it arrived."""
        return self.window.pane_end(event.time) <= event.watermark

    def _columns(self, start, end, held):
        columns = self.labels | {"window_start": start, "window_end": end}
        for name, aggregate in self.aggregates.items():
            columns[name] = self._aggregate(name, aggregate, end, held)
        for name, source in self.derive.items():
            columns[name] = evaluate(source, central(columns))
        return columns

    def _aggregate(self, name, aggregate, end, held):
        if aggregate.over is not None:
            oldest = end - aggregate.over + self.window.per_event
            held = [event for event in held if event.time >= oldest]
        if aggregate.in_pane_order and self.window.stepped:
            if self.regrouped and any(map(self._straggles, held)):
                return ANYTHING
            held = sorted(held, key=self._pane_order)
        values = [event.values[name] for event in held if event.values[name] is not None]
        return aggregate.result(values)

    def _pane_order(self, event):
        time = math.inf if self._straggles(event) else event.time
        return self.window.pane_end(event.time), time, event.arrival

    def _passes(self, columns):
        return "when" not in self.sink or evaluate(self.sink["when"], central(columns))

    def _row(self, columns, **details):
        names = self.sink.get("key", [name for name in self.labels if name != "window"])
        names = [names] if isinstance(names, str) else names
        parts = [text(plain(columns[name])) for name in names]
        if len(parts) > 1:
            parts = [json.dumps(parts, separators=(",", ":"), ensure_ascii=False)]
        return Row(columns, parts[0] if parts else None, **details)


def central(columns):
    return {name: each.value if isinstance(each, Near) else each for name, each in columns.items()}


def plain(value):
    """The value as strict JSON."""
    if isinstance(value, Near):
        return plain(value.value)
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    return value if finite(value) else None


def same(left, right):
    """Equality of JSON values: 1 is 1.0, but not true."""
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(same, left, right))
    return left == right and isinstance(left, bool) == isinstance(right, bool)
