"""Senders and receivers give each key one row per window over all partitions."""

import json

import pytest

from tests.engine.checks import FRESH_SKETCHES, UNITS, assert_accounted_for, seeded, showing
from tests.engine.harness import Regrouped
from tests.engine.random_events import random_steps, scatter
from tests.engine.random_pipelines import KINDS, random_pipeline, random_window
from tests.support.oracle import Event, assert_rows, recompute_regrouped
from tests.support.seeds import seeds


@pytest.mark.parametrize("kind", KINDS)
def test_rows_equal_recomputation(kind):
    for seed in seeds(15):
        with seeded(seed, f"regrouped {kind}") as rng:
            unit = rng.choice(UNITS)
            pipeline = random_pipeline(rng, kind, unit, regroups=True)
            changes = pipeline["sink"].get("emit") == "changes"
            disorder = None
            if rng.random() < 0.6:
                # Within grace, no row is left open to chance.
                disorder = rng.choice((0, 3))
                pipeline["time"]["grace"] = f"{(disorder + 3) * unit}ms"
            count = rng.choice((10, 60, 200))
            steps = random_steps(rng, unit, count, exact=changes, disorder=disorder)
            with showing(pipeline):
                ops = FRESH_SKETCHES if changes or seed % 2 else None
                check(rng, pipeline, scatter(rng, steps), ops)


def check(rng, pipeline, steps, ops):
    group = Regrouped(pipeline, steps, targets=rng.choice((1, 2, 3)))
    batch, restarts = rng.choice((1, 4, 30)), rng.choice((0, 0.05, 0.3))
    # Each restart reads the whole log, so a long run's cost would be quadratic.
    restarts *= min(1, 25 * batch / (1 + sum(map(len, steps.values()))))
    while group.busy:
        group.step(rng, batch, restarts)
    group.settle()

    watermarks = [sender.task.watermark for sender in group.senders.values()]
    if None not in watermarks:
        assert {receiver.task.watermark for receiver in group.receivers} == {min(watermarks)}
        due = recompute_regrouped(pipeline, group.histories, finish=False, ops=ops)
        assert_rows(group.rows, due)
    group.finish()
    expected = recompute_regrouped(pipeline, group.histories, ops=ops)
    assert_rows(group.rows, expected)
    has_sessions = any("gap" in window for window in pipeline["windows"].values())
    owners = group.receivers if has_sessions else ()
    assert_accounted_for(group.senders.values(), expected, owners, group.receivers)
    for receiver in group.receivers:
        assert (receiver.task.keys, receiver.task.waiting) == (0, 0)
        assert has_sessions or expected.is_open or not receiver.dead_letters


@pytest.mark.parametrize("late", ["reject", "clamp"])
@pytest.mark.parametrize("kind", ["tumbling", "last_n", "session"])
def test_a_partition_that_joins_late_loses_nothing_silently(kind, late):
    """What it brings may be too late. Then each event is still in one row or one dead letter."""
    for seed in seeds(10):
        with seeded(seed, f"joining {kind}") as rng:
            window = random_window(rng, kind, 10) | ({"max_events": 1} if kind == "last_n" else {})
            pipeline = {
                "name": "joining",
                "source": {"topic": "in"},
                "key": "k",
                "time": {"field": "ts", "unit": "ms", "grace": "0s", "idle": "1s", "late": late},
                "windows": {"w": window},
                "aggregates": {"n": {"op": "count"}},
                "sink": {"topic": "out"},
            }
            events = [Event({"ts": 7 * n, "k": rng.choice("ab")}, now=10**6) for n in range(120)]
            group = Regrouped(pipeline, {("in", 0): events[::2], ("in", 1): []}, targets=2)
            joiner = group.senders["in", 1]
            joiner.tick(10**6)
            joiner.commit()
            while group.busy:
                group.step(rng, batch=3, restarts=0.2)
                if len(group.senders["in", 0].pending) < 30 and not joiner.counts.records:
                    for receiver in group.receivers:
                        receiver.task.stop_waiting()
                    joiner.feed(events[1:2], 10**6)
                    joiner.collect()
                    joiner.pending += events[3::2]
            group.finish()
            letters = [dead for receiver in group.receivers for dead in receiver.dead_letters]
            assert all(json.loads(x.value) == joiner.history[x.offset].value for x in letters)
            reported = len(letters)
            assert sum(json.loads(row)["n"] for _, row in group.rows) + reported == len(events)
            assert not (reported and late == "clamp")
