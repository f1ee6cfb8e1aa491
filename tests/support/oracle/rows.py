"""Every key's rows, over all partitions, with those that are taken across keys."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from tests.support.oracle.aggregates import OPS, Aggregate
from tests.support.oracle.other_keys import OtherKeys
from tests.support.oracle.placing import Partition, key_paths
from tests.support.oracle.series import Series, record_key
from tests.support.oracle.values import plain
from tests.support.oracle.windows import window_of


@dataclass
class Expected:
    key_columns: list
    series: dict  # rows in order, by (window, key); None where stragglers leave too much open
    partitions: dict  # the Partition of each (topic, number), with its watermarks and counts
    # By (window, key): the ends whose rows may have been written more than once.
    redone: dict = field(default_factory=dict)
    # By window: after which end, and up to which, the clock's rows may yet change.
    unsettled: dict = field(default_factory=dict)
    # By window, what only a key's owner can tell.
    late_at_once: Counter = field(default_factory=Counter)
    overtaken: Counter = field(default_factory=Counter)

    @property
    def is_open(self):
        """Whether events met rows that the clock may have written for good."""
        return any(ends and self.series[name] is None for name, ends in self.redone.items())

    @property
    def rows(self):
        return [row for rows in self.series.values() for row in rows or ()]

    @property
    def dead_letters(self):
        """(step, reason) pairs, partition by partition."""
        return [dead for partition in self.partitions.values() for dead in partition.dead_letters]

    @property
    def lost_steps(self):
        """By aggregate."""
        aggregates = next(iter(self.partitions.values())).aggregates
        return +Counter({name: len(each.lost_steps) for name, each in aggregates.items()})

    def count(self, name):
        """`late`, `clamped` or `stragglers` by window, or `unusable` by aggregate."""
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
    windows = {name: window_of(spec) for name, spec in pipeline["windows"].items()}
    ops = OPS | (ops or {})
    aggregates = {name: Aggregate(spec, ops) for name, spec in pipeline["aggregates"].items()}
    partitions = {name: Partition(pipeline, windows, aggregates, name, regrouped) for name in steps}
    paths, placed = key_paths(pipeline), defaultdict(list)
    for name, partition in partitions.items():
        for step in steps[name]:
            partition.take(step)
        for (window, key), events in partition.placed.items():
            for kept in (paths, *pipeline.get("rollup", ())):
                parts = zip(paths, key, strict=True)
                placed[window, tuple(part if of in kept else None for of, part in parts)] += events

    heard = [each for each in partitions.values() if each.watermark > -math.inf]
    due = math.inf if finish else min((each.dues[-1] for each in heard), default=-math.inf)
    passed = min((each.passed for each in heard), default=-math.inf)
    sink = pipeline["sink"]
    is_final = (
        "top" in sink
        or sink.get("emit", "all") != "all"
        or sink.get("on_empty", "nothing") != "nothing"
    )
    key_columns = ["key" if path == "$key" else path for path in paths]
    series, redone, late, overtaken = {}, {}, Counter(), Counter()
    taken, others = [event for events in placed.values() for event in events], None
    if any("key" in each.spec for each in aggregates.values()):
        others = OtherKeys(pipeline, aggregates, *windows.values(), taken, regrouped).by_arrival()
    for (name, key), events in placed.items():
        labels = dict(zip(key_columns, key, strict=True)) | {"window": name}
        own = Series(pipeline, aggregates, windows[name], labels, events, regrouped)
        own.others, redone[name, key] = others, own.redone()
        rows = None if is_final and redone[name, key] else own.rows()
        series[name, key] = rows and [row for row in rows if row.due <= due]
        late[name] += own.late
        overtaken[name] += own.stragglers
    for partition in partitions.values():
        series |= dict.fromkeys(partition.undecided)
    if "top" in pipeline["sink"]:
        series = _ranked(series, pipeline["sink"]["top"])
    unsettled = {name: (due, passed) for name, window in windows.items() if window.stepped}
    return Expected(key_columns, series, partitions, redone, unsettled, late, overtaken)


def _ranked(series, top):
    if any(rows is None or any(row.alternatives for row in rows) for rows in series.values()):
        return dict.fromkeys(series)
    per = top.get("per", [])
    groups, sign = defaultdict(list), 1 if top.get("order") == "asc" else -1
    for (_, key), rows in series.items():
        for row in rows:
            group = ["window", "window_end", *([per] if isinstance(per, str) else per)]
            if (value := plain(row.columns[top["by"]])) is not None:
                place = tuple(row.columns[name] for name in group)
                groups[place].append((sign * value, record_key(key), row))
    for group in groups.values():
        for rank, (*_, row) in enumerate(sorted(group)[: top["n"]], 1):
            row.columns["rank"] = rank
    return {name: [row for row in rows if "rank" in row.columns] for name, rows in series.items()}
