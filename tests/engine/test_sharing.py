"""Windows with one step share a store, and each still gets the rows that it would get alone."""

import pytest

from tests.engine import test_one_partition, test_regrouped
from tests.engine.checks import FRESH_SKETCHES, UNITS, seeded, showing
from tests.engine.harness import local
from tests.engine.random_events import random_steps, scatter
from tests.engine.random_pipelines import random_aggregate, random_time
from tests.support.oracle import Event
from tests.support.seeds import seeds
from worker.engine.plan.stores import MOST_SHARERS

TRAIL = {"op": "tests.engine.monoids:Trail", "field": "i"}  # which shows any mistake of order


def sharing(rng, unit, lengths, regroups=False):
    windows = {f"w{n}": {"size": f"{n * unit}ms", "every": f"{unit}ms"} for n in lengths}
    aggregates = {f"a{n}": random_aggregate(rng, exact=True) for n in range(2)}
    return {
        "name": "sharing",
        "source": {
            "topic": ["in", "also"] if regroups else "in",
            "partitioned_by_key": not regroups,
        },
        "key": "k",
        "time": random_time(rng, unit) | {"late": rng.choice(("clamp", "clamp", "reject"))},
        "windows": windows,
        "aggregates": aggregates | rng.choice(({}, {"trail": TRAIL})),
        "sink": {"topic": "out", **rng.choice(({}, {"emit": "changes", "on_empty": "row"}))},
    }


@pytest.mark.parametrize("regroups", [False, True])
def test_a_straggler_is_late_for_some_and_in_time_for_others(regroups):
    for seed in seeds(20):
        with seeded(seed, "sharing") as rng:
            unit = rng.choice(UNITS)
            pipeline = sharing(rng, unit, rng.sample((1, 2, 3, 6, 12, 30), 3), regroups)
            steps = random_steps(rng, unit, 150, exact=True, disorder=rng.choice((6, 20)))
            with showing(pipeline):
                if regroups:
                    test_regrouped.check(rng, pipeline, scatter(rng, steps), FRESH_SKETCHES)
                else:
                    test_one_partition.check(rng, pipeline, steps, FRESH_SKETCHES)


def test_more_windows_than_a_pane_has_bits():
    with seeded(0) as rng:
        pipeline = sharing(rng, 10, range(1, MOST_SHARERS + 10))
        steps = random_steps(rng, 10, 30, exact=True, disorder=60)
        test_one_partition.check(rng, pipeline, steps, FRESH_SKETCHES)


@pytest.mark.parametrize("every", ["1s", "event"])
def test_shorter_windows_add_nothing_to_what_is_stored(every):
    def stored(*sizes):
        windows = {size: {"size": size, "every": every} for size in sizes}
        runner = local(
            {
                "name": "sharing",
                "source": {"topic": "in", "partitioned_by_key": True},
                "key": "k",
                "time": {"field": "ts", "unit": "ms"},
                "windows": windows,
                "aggregates": {"total": {"op": "sum", "field": "k"}},
                "sink": {"topic": "out"},
            }
        )
        for now in range(0, 8000, 1000):
            runner.feed([Event({"ts": now, "k": key}) for key in range(200)], now)
            runner.drain()
            runner.commit()
        return runner.log.size

    assert stored("5s", "10s", "20s") < 1.1 * stored("20s")
