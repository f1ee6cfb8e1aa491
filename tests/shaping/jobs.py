"""Small pipelines to vary, run through `worker.replay`, the command, or a task."""

import json

import yaml

from tests.engine.harness import plan_of
from tests.support.deployment import merged
from tests.support.workers import twostack
from worker import replay
from worker.engine.entry import Local
from worker.engine.records import Record

T = 1_772_618_400_000  # 2026-03-04T10:00:00Z, a Wednesday
BASE = {
    "name": "job",
    "source": {"topic": "in"},
    "key": "k",
    "time": {"field": "ts"},
    "windows": {"w": {"size": "1m"}},
    "aggregates": {"n": {"op": "count"}},
    "sink": {"topic": "out"},
}


def job(**changes):
    return merged(BASE, changes)


def run(events, entries=None, **changes):
    """A dict gets a `ts` and a `k`, unless it has its own."""
    filled = [{"ts": T, "k": "a"} | each if isinstance(each, dict) else each for each in events]
    return replay(job(**changes), filled, tables=entries)


def column(result, *names):
    values = [tuple(row[name] for name in names) for row in result.rows]
    return [value for (value,) in values] if len(names) == 1 else sorted(values)


def reasons(result):
    return [letter["reason"] for letter in result.dead_letters]


def command(folder, data, *options, name="events.jsonl", **changes):
    """`twostack replay`, with its rows as `rows`. `data` is text, bytes or a list of values."""
    if isinstance(data, list):
        data = "".join(json.dumps(each) + "\n" for each in data)
    (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
    (folder / "job.yaml").write_text(yaml.safe_dump(job(**changes), sort_keys=False))
    result = twostack("replay", folder / "job.yaml", folder / name, *options)
    assert "Traceback" not in result.stderr
    result.rows = [json.loads(line) for line in result.stdout.splitlines()]
    return result


def fed(records, place=("in", 0), **changes):
    """A task that has taken these records, and ended. Each is a value or a Record."""
    task = Local(plan_of(job(**changes)), *place, 2 * T)
    task.feed([x if isinstance(x, Record) else Record(x) for x in records], 2 * T)
    task.finish()
    rows = []
    while task.rows_due:
        rows += [json.loads(row) for _, row in task.rows(1000)]
    return task, rows
