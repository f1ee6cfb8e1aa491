"""Senders and receivers give each key one row per window over all partitions."""

import pytest

from tests.engine.checks import FRESH_SKETCHES, UNITS, assert_accounted_for, seeded, seeds, showing
from tests.engine.harness import Regrouped
from tests.engine.random_events import random_steps, scatter
from tests.engine.random_pipelines import KINDS, random_pipeline
from tests.support.oracle import assert_rows, recompute_regrouped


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
    assert_accounted_for(group.senders.values(), expected)
    for receiver in group.receivers:
        assert (receiver.dead_letters, receiver.task.keys, receiver.task.waiting) == ([], 0, 0)
