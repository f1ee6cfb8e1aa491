"""A pipeline with every kind of window and aggregate, stopped halfway through some events.

The stored fixtures come from this, so none of it may change. For a new format, run
`python -m tests.state.sample` and keep the old file beside the new one.
"""

import gzip
from pathlib import Path

from msgspec import msgpack

from tests.state.common import NOW, Log, records, shipped
from worker.engine.plan import Plan
from worker.engine.tasks import Local, Receiver, Sender
from worker.pipeline.load import parse_pipeline
from worker.state.frames import FORMAT

HERE = Path(__file__).parent
START = 1_767_225_600_000
TARGETS = 2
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


def pipeline(regroup):
    numeric = ("sum", "mean", "min", "max", "variance", "stddev", "first", "last")
    return {
        "name": "sample",
        "source": {"topic": "in", "partitioned_by_key": not regroup},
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
    }


def plan(regroup):
    return Plan(parse_pipeline(pipeline(regroup)))


def stopped_halfway():
    """State with a snapshot in it and rows still due, unread shuffle records, and rows so far."""
    local, local_log, local_rows = Local(plan(False), "in", 0, NOW), Log(), []
    regrouping, log, shuffle, rows = plan(True), Log(), [[] for _ in range(TARGETS)], []
    sender = Sender(regrouping, "in", 0, NOW)
    receivers = [Receiver(regrouping, "sample.shuffle", n, NOW) for n in range(TARGETS)]
    for offset in range(HALF):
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


def read_fixture(path):
    return msgpack.decode(gzip.decompress(path.read_bytes()))


if __name__ == "__main__":
    with (HERE / f"format-{FORMAT}.msgpack.gz").open("xb") as file:
        file.write(gzip.compress(msgpack.encode(stopped_halfway()), mtime=0))
