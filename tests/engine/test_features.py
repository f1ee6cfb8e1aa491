"""Features combined at random equal recomputation, with disorder, regrouping and restarts."""

import json

import pytest

from tests.engine.checks import FRESH_SKETCHES, UNITS, seeded, showing
from tests.engine.harness import Regrouped
from tests.engine.random_events import random_steps, scatter
from tests.engine.random_features import (
    CALENDAR_WINDOWS,
    FEATURES,
    ODD_TIMES,
    featured_pipeline,
    start_near,
)
from tests.engine.test_one_partition import check as check_one_partition
from tests.engine.test_regrouped import check as check_regrouped
from tests.support.oracle import Event
from tests.support.seeds import seeds


@pytest.mark.parametrize("regroups", [False, True], ids=["one partition", "regrouped"])
@pytest.mark.parametrize("feature", FEATURES)
def test_rows_equal_recomputation(feature, regroups):
    for seed in seeds(12):
        with seeded(seed, f"{feature} {regroups}") as rng:
            unit = rng.choice(UNITS)
            check(rng, featured_pipeline(rng, feature, unit, regroups), unit, regroups)


@pytest.mark.parametrize("oddity", ODD_TIMES)
def test_windows_follow_a_zones_clock(oddity):
    zone, moment = ODD_TIMES[oddity]
    for seed in seeds(9):
        with seeded(seed, oddity) as rng:
            unit, regroups = list(CALENDAR_WINDOWS)[seed % 3], rng.random() < 0.3
            feature = rng.choice([each for each in FEATURES if each != "per-event"])
            pipeline = featured_pipeline(rng, feature, unit, regroups, calendar=zone)
            check(rng, pipeline, unit, regroups, start_near(rng, moment, unit))


def check(rng, pipeline, unit, regroups, start=None):
    exact, disorder = pipeline["sink"].get("emit") == "changes", None
    if regroups and "revise" not in pipeline["time"] and rng.random() < 0.7:
        disorder = rng.choice((0, 3))
        pipeline["time"]["grace"] = f"{(disorder + 3) * unit}ms"
    count = rng.choice((10, 60, 150))
    steps = random_steps(rng, unit, count, exact=exact, disorder=disorder, start=start)
    with showing(pipeline):
        if regroups:
            check_regrouped(rng, pipeline, scatter(rng, steps), FRESH_SKETCHES)
        else:
            check_one_partition(rng, pipeline, steps, FRESH_SKETCHES)


def test_at_once_rows_follow_the_order_in_which_events_reached_the_owner():
    """That order is left to chance, so it is read from the rows, which must then agree with it."""
    pipeline = {
        "name": "at-once",
        "source": {"topic": "in"},
        "key": "k",
        "time": {"field": "ts", "unit": "ms", "grace": "1h"},
        "windows": {"w": {"size": "50ms", "every": "event", "at_once": True}},
        "aggregates": {"seen": {"op": "tests.engine.monoids:Trail", "field": "i"}},
        "sink": {"topic": "out", "include": "i"},
    }
    for seed in seeds(10):
        with seeded(seed, "at once") as rng:
            times = [4 * n - rng.randrange(30) for n in range(120)]
            events = [Event({"ts": t, "i": i, "k": "a"}, now=10**6) for i, t in enumerate(times)]
            # The third partition never speaks, so there is no watermark to wait for.
            steps = {("in", 0): events[::2], ("in", 1): events[1::2], ("in", 2): []}
            group = Regrouped(pipeline, steps, targets=2)
            while group.busy:
                group.step(rng, batch=4, restarts=0.2)
            group.settle()
            rows = [json.loads(row) for _, row in group.rows]
            assert sorted(row["i"] for row in rows) == list(range(120))
            for count, row in enumerate(rows, 1):
                assert row["window_end"] == max(times[each["i"]] for each in rows[:count])
                known = sorted((each["i"] for each in rows[:count]), key=times.__getitem__)
                assert row["seen"] == "".join(
                    f"{i}," for i in known if times[i] > row["window_start"]
                )
