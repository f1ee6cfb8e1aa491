"""Memory and stored state follow the keys that are live, and not the keys ever seen."""

import gc
import sys

import pytest

from tests.engine.harness import Regrouped, local
from tests.support.oracle import Event
from worker.base.build import COMPILED
from worker.engine.records import Record

NOW = 1_767_225_600_000
WINDOWS = {
    "tumbling": {"size": "1s"},
    "hopping": {"size": "2s", "every": "1s"},
    "cumulative": {"size": "2s", "every": "1s", "cumulative": True},
    "event": {"size": "2s", "every": "event"},
    "last_n": {"size": "2s", "every": "event", "max_events": 3, "algorithm": "daba"},
    "session": {"gap": "1s"},
}


def pipeline(windows, aggregates=None, **more):
    return {
        "name": "forgetting",
        "source": {"topic": "in", "partitioned_by_key": True, "where": "not passing"},
        "key": "k",
        "time": {"field": "ts", "grace": "0s", "idle": "1s"},
        "windows": windows,
        "aggregates": {"n": {"op": "count"}} | (aggregates or {}),
        "sink": {"topic": "out"},
    } | more


def blocks():
    gc.collect()
    return sys.getallocatedblocks()


def pour(source, settle, keys):
    """Each of the keys once, 2,000 to a second, then silence, and then only unwanted events."""
    for first in range(keys.start, keys.stop, 2000):
        source.now += 1000
        event = b'{"ts":%d,"k":"key-%%d"}' % source.now
        batch = range(first, min(first + 2000, keys.stop))
        source.task.feed([Record(event % n, None, source.now, n) for n in batch], source.now)
        settle()
    for _ in range(3):
        source.now += 60_000
        source.task.tick(source.now)
        settle()
        source.task.feed([Record(b'{"ts":%d,"passing":true}' % source.now)], source.now)
        settle()


def assert_forgets(source, windowed, settle, count):
    written = 0

    def settle_and_discard():
        nonlocal written
        settle()
        written += len(windowed.rows)
        windowed.rows.clear()

    source.now = NOW
    pour(source, settle_and_discard, range(100))
    baseline = blocks()
    pour(source, settle_and_discard, range(100, count))
    assert written >= count
    assert (windowed.task.keys, windowed.task.waiting) == (0, 0)
    assert blocks() - baseline < 500
    assert windowed.log.size < 3000
    assert not any(b"key-" in value for value in windowed.log.read().values())


def assert_one_partition_forgets(definition, count):
    runner = local(definition)

    def settle():
        runner.drain()
        runner.commit()
        runner.task.take_exports()

    assert_forgets(runner, runner, settle, count)


@pytest.mark.skipif(not COMPILED, reason="slow when interpreted; the shorter forms run")
def test_nothing_remains_of_a_million_single_use_keys():
    assert_one_partition_forgets(pipeline({"w": WINDOWS["hopping"]}), 1_000_000)


@pytest.mark.parametrize("kind", WINDOWS)
def test_nothing_remains_with_sketches_rules_and_exports(kind):
    aggregates = {
        "users": {"op": "distinct", "field": "k"},
        "top": {"op": "top_k", "field": "k", "k": 1},
    }
    definition = pipeline({"w": WINDOWS[kind]}, aggregates, export={"columns": ["n"]})
    if kind in ("tumbling", "hopping", "cumulative"):
        definition["sink"] |= {"emit": "changes", "on_empty": "row"}
    assert_one_partition_forgets(definition, 6000)


@pytest.mark.parametrize("kind", WINDOWS)
def test_nothing_remains_on_either_side_of_a_shuffle(kind):
    definition = pipeline({"w": WINDOWS[kind]}, source={"topic": "in", "where": "not passing"})
    group = Regrouped(definition, {("in", 0): []}, targets=1)

    def settle():
        group.settle()
        group.shuffle[0][:] = [None] * len(group.shuffle[0])

    assert_forgets(group.senders["in", 0], group.receivers[0], settle, 6000)


@pytest.mark.parametrize(
    "window",
    [
        {"size": "20s", "every": "1s"},
        {"size": "1d"},
        {"size": "1m", "every": "1s", "cumulative": True},
        {"size": "20s", "every": "event"},
        {"size": "1d", "every": "event", "max_events": 20},
        {"gap": "1h"},
    ],
    ids=str,
)
def test_a_long_history_on_the_same_keys_leaves_no_more_state(window):
    runner = local(pipeline({"w": window}))
    sizes, restores = [], []
    for second in range(1500):
        now = NOW + second * 1000
        # One key is seen only once, and in long windows it must not pin all that came after it.
        keys = range(10) if second else range(11)
        runner.feed([Event({"ts": now, "k": key}) for key in keys], now)
        runner.drain()
        oldest = runner.commit().oldest
        sizes.append(runner.log.size)
        restores.append(runner.commit().number - oldest)
    assert max(sizes[-500:]) <= 1.5 * max(sizes[:500])
    assert max(restores[-500:]) <= 1.5 * max(restores[:500])
