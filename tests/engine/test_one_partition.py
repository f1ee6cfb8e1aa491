"""A partition's rows equal recomputation, whatever the batches, limits and restarts."""

import json
import math
from collections import Counter

import pytest

from tests.engine.checks import FRESH_SKETCHES, UNITS, assert_accounted_for, seeded, showing
from tests.engine.harness import local
from tests.engine.random_events import random_steps
from tests.engine.random_pipelines import KINDS, random_pipeline
from tests.support.oracle import assert_rows, recompute
from tests.support.seeds import seeds


@pytest.mark.parametrize("kind", KINDS)
def test_rows_equal_recomputation(kind):
    for seed in seeds(30):
        with seeded(seed, kind) as rng:
            unit = rng.choice(UNITS)
            pipeline = random_pipeline(rng, kind, unit)
            changes = pipeline["sink"].get("emit") == "changes"
            steps = random_steps(rng, unit, rng.choice((5, 40, 150, 300)), exact=changes)
            with showing(pipeline):
                check(rng, pipeline, steps, FRESH_SKETCHES if changes or seed % 2 else None)


def check(rng, pipeline, steps, ops):
    runner = local(pipeline, steps)
    batch, restarts = rng.choice((1, 4, 30, 1000)), rng.choice((0, 0.05, 0.3))
    moments = []
    while runner.pending:
        runner.advance(rng.randint(1, batch))
        runner.fidget(rng, restarts)
        written = None if runner.task.rows_due else len(runner.rows)
        moments.append((len(runner.history) - 1, runner.task.watermark, written))
    runner.task.finish()
    runner.drain(rng.choice((1, 7, 1000)))

    expected = recompute(pipeline, runner.history, ops=ops)
    if "revise" not in pipeline["time"] and not any(expected.redone.values()):
        assert_on_time(moments, expected)
    elif drained := [moment for moment in moments if moment[2] is not None]:
        step, _, written = rng.choice(drained)
        so_far = recompute(pipeline, runner.history[: step + 1], finish=False, ops=ops)
        assert_rows(runner.rows[:written], so_far)
    assert_rows(runner.rows, expected)
    runner.collect()
    assert_accounted_for([runner], expected)
    assert +runner.counts.rows == Counter(json.loads(row)["window"] for _, row in runner.rows)
    assert (runner.task.keys, runner.task.waiting) == (0, 0)


def assert_on_time(moments, expected):
    """At every moment the watermark is right, and exactly the rows that are due are written."""
    (partition,) = expected.partitions.values()
    rows = [(row.step, row.due) for row in expected.rows]
    for step, watermark, written in moments:
        watermark = -math.inf if watermark is None else watermark
        assert watermark == partition.watermarks[step], f"the watermark after step {step}"
        if written is not None:
            passed = max(partition.dues[: step + 1])
            due = sum(since <= step and end <= passed for since, end in rows)
            assert written == due, f"rows written by step {step}, at watermark {watermark}"
