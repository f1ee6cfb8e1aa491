"""A pipeline with every kind of window and aggregate, stopped halfway through some events.

The stored fixtures come from this, so none of it may change. For a new format, run
`python -m tests.state.sample` and keep the old file beside the new one.
"""

import gzip
import itertools
from pathlib import Path

from msgspec import msgpack

from tests.engine.harness import plan_of
from tests.state import quiet_sample
from tests.state.common import NOW, Log, records, shipped
from worker.engine.changing.rebuilding import RebuildPlan
from worker.engine.entry import Local, Receiver, Sender, new_task
from worker.state.log.frames import FORMAT
from worker.state.log.head import decode_head, place_of

HERE = Path(__file__).parent
START = 1_767_225_600_000
TARGETS = 2
_STEPPED = {
    "hopping": {"size": "6s", "every": "1s"},
    "zoned": {"size": "2s", "zone": "Asia/Kathmandu"},
}
_LISTS = {
    "n": {"op": "count"},
    "ewma": {"op": "ewma", "field": "v", "half_life": "2s"},
    "histogram": {"op": "histogram", "field": "v", "buckets": [0, 5]},
    "last_k": {"op": "last_k", "field": "u", "k": 2},
    "largest_k": {"op": "largest_k", "field": "v", "k": 2},
}
_READINGS = {op: {"op": op, "field": "v"} for op in ("increase", "time_weighted_mean")}
_IN_ORDER = {"field": "ts", "grace": "3s", "idle": "never"}
_ALERTS = {"when": "n < 2", "emit": "transitions", "for": "2s"}
# The sections that each has in place of the plain pipeline's.
VARIANTS = {
    "plain": {},
    "dedupe": {},
    "served": {"serve": True},
    "rebuilding": {"time": _IN_ORDER, "sink": {"topic": "out"}},
    "revise": {
        "time": {"field": "ts", "grace": "0s", "idle": "never", "revise": "4s"},
        "rollup": [[]],
        "windows": _STEPPED,
        "aggregates": _LISTS,
        "sink": {"topic": "out"},
    },
    "alerts": {
        "time": _IN_ORDER,
        "windows": _STEPPED,
        "aggregates": _LISTS | _READINGS,
        "sink": {"topic": "out", "on_empty": "fill", "fill_for": "4s", **_ALERTS},
    },
    "top": {
        "time": _IN_ORDER,
        "windows": _STEPPED,
        "aggregates": _LISTS,
        "sink": {"topic": "out", "top": {"n": 3, "by": "n", "per": "k"}},
    },
    "per-event": {
        "windows": {
            "panes": {"size": "9s", "every": "event", "panes": 4, "current": "exclude"},
            "at_once": {"size": "5s", "every": "event", "at_once": True},
        },
        "aggregates": _LISTS,
        "sink": {"topic": "out", "include": "u"},
    },
}
FIXTURES = [(1, "plain"), *itertools.product(range(2, FORMAT + 1), VARIANTS)]
QUIET_FIXTURES = list(itertools.product(range(3, FORMAT + 1), quiet_sample.WINDOWS))
EVENTS = [
    {
        "ts": START + 200 * n - (n * n % 7) * 400,
        "k": f"key {n * 5 % 7}" if n % 3 else "ключ",
        "v": [n, n / 4, -n, 10**20 + n, None][n % 5] if n % 7 == 0 else n % 13 + 0.5,
        "u": f"user {n * n % 23}",
    }
    for n in range(120)
]
HALF = 70
REBUILT_AT = 90  # and then read again, up to HALF


class Trail:
    """The last three values, which depends on their order."""

    def empty(self):
        return ()

    def unit(self, value):
        return (value,)

    def combine(self, a, b):
        return (a + b)[-3:]

    def finalize(self, partial):
        return list(partial)


def pipeline(regroup, variant="plain"):
    ids = {"dedupe": {"by": "u", "within": "12s"}} if variant == "dedupe" else {}
    numeric = ("sum", "mean", "min", "max", "variance", "stddev", "first", "last")
    return {
        "name": "sample",
        "source": {"topic": "in", "partitioned_by_key": not regroup, **ids},
        "key": "k",
        "time": {"field": "ts", "grace": "1s", "idle": "never"},
        "windows": {
            "tumbling": {"size": "2s", "offset": "500ms"},
            "hopping": {"size": "8s", "every": "1s"},
            "cumulative": {"size": "6s", "every": "2s", "cumulative": True},
            "event": {"size": "9s", "every": "event"},
            "last": {"size": "1h", "every": "event", "max_events": 3},
            "session": {"gap": "1500ms"},
        },
        "aggregates": {op: {"op": op, "field": "v"} for op in numeric}
        | {
            "count": {"op": "count", "where": "v > 3"},
            "arg_min": {"op": "arg_min", "field": "u", "by": "v"},
            "arg_max": {"op": "arg_max", "field": "u", "by": "v", "nan": "skip"},
            "distinct": {"op": "distinct", "field": "u"},
            "exact": {"op": "distinct", "field": "u", "exact": True},
            "quantile": {"op": "quantile", "field": "v", "q": 0.5},
            "top_k": {"op": "top_k", "field": "u", "k": 2},
            "trail": {"op": "tests.state.sample:Trail", "field": "u"},
        },
        "sink": {"topic": "out", "emit": "changes", "on_empty": "row"},
    } | VARIANTS[variant]


def plan(regroup, variant="plain"):
    return plan_of(pipeline(regroup, variant))


def stopped_halfway(variant):
    """State with a snapshot in it and rows still due, unread shuffle records, and rows so far."""
    local, local_log, local_rows = Local(plan(False, variant), "in", 0, NOW), Log(), []
    regrouping, log, shuffle, rows = plan(True, variant), Log(), [[] for _ in range(TARGETS)], []
    sender = Sender(regrouping, "in", 0, NOW)
    receivers = [Receiver(regrouping, "sample.shuffle", n, NOW) for n in range(TARGETS)]
    for offset in [*range(REBUILT_AT), None] * (variant == "rebuilding") + [*range(HALF)]:
        if offset is None:
            (local,) = _rebuilt(local.plan, local_log, 0)
            sender, *receivers = _rebuilt(regrouping, log, TARGETS)
            shuffle = [[] for _ in range(TARGETS)]
            continue
        batch = records(EVENTS[offset : offset + 1], offset)
        for receiver, sent in zip(receivers, shuffle, strict=True):
            receiver.feed(records(sent, 0)[max(receiver.offset, 0) :], NOW)
            rows += receiver.rows(2)
            log.commit(receiver)
        local.feed(batch, NOW)
        local_rows += local.rows(4)
        local_log.commit(local)
        sender.feed(batch, NOW)
        for target, value in shipped(sender, log.commit(sender), TARGETS):
            shuffle[target].append(value)
    return {
        "local": {"state": dict(local_log), "rows": [row for _, row in local_rows]},
        "regrouped": {"state": dict(log), "rows": [row for _, row in rows], "shuffle": shuffle},
    }


def _rebuilt(plan, log, targets):
    """Empties the log, and gives the tasks that a rebuild starts with."""
    heads = {place_of(key): decode_head(value) for key, value in log.items() if place_of(key)}
    rebuild, tasks = RebuildPlan(plan, heads, {}, NOW), []
    log.clear()
    for place in sorted(heads):
        tasks.append(new_task(plan, place, NOW))
        tasks[-1].begin_rebuild(rebuild.for_task(place, targets))
    return tasks


def fixture_path(version, variant):
    return HERE / f"format-{version}-{variant}.msgpack.gz".replace("-plain", "")


def read_fixture(version, variant="plain"):
    return msgpack.decode(gzip.decompress(fixture_path(version, variant).read_bytes()))


if __name__ == "__main__":
    for variant in [*VARIANTS, *quiet_sample.WINDOWS]:
        if not (path := fixture_path(FORMAT, variant)).exists():
            stop = stopped_halfway if variant in VARIANTS else quiet_sample.stopped_halfway
            path.write_bytes(gzip.compress(msgpack.encode(stop(variant)), mtime=0))
