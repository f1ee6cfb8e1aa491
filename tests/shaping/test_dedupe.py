"""`dedupe`, against the oracle's, through restarts and across partitions."""

import json
from collections import Counter
from dataclasses import replace

import pytest

from tests.engine.checks import UNITS, assert_accounted_for, seeded, showing
from tests.engine.harness import Regrouped, local, plan_of
from tests.engine.random_events import random_steps, scatter
from tests.engine.random_pipelines import KINDS, random_pipeline
from tests.shaping.jobs import T, column, job, run
from tests.support.oracle import Event, assert_rows, recompute, recompute_regrouped
from tests.support.seeds import seeds


def deduping(rng, unit, regroups):
    pipeline = random_pipeline(rng, rng.choice(KINDS), unit, regroups)
    pipeline["sink"].pop("emit", None)
    pipeline["source"]["dedupe"] = {"by": "id", "within": f"{rng.choice((1, 5, 30)) * unit}ms"}
    return pipeline


def with_ids(rng, steps, home=""):
    count = rng.choice((2, 10, 40))
    ids = [None, "", *(f"{home}{n}" for n in range(count)), f"{home}{'long' * 50}"]
    has_fields = (isinstance(getattr(step, "value", 0), dict) for step in steps)
    return [
        replace(step, value=step.value | {"id": rng.choice(ids)}) if has else step
        for step, has in zip(steps, has_fields, strict=True)
    ]


def test_rows_equal_recomputation():
    dropped = 0
    for seed in seeds(60):
        with seeded(seed, "dedupe") as rng:
            unit = rng.choice(UNITS)
            pipeline = deduping(rng, unit, False)
            with showing(pipeline):
                runner = local(pipeline, with_ids(rng, random_steps(rng, unit, 150)))
                batch, restarts = rng.choice((1, 4, 30)), rng.choice((0, 0.05, 0.3))
                while runner.pending:
                    runner.advance(rng.randint(1, batch))
                    runner.fidget(rng, restarts)
                runner.task.finish()
                runner.drain()
                expected = recompute(pipeline, runner.history)
                assert_rows(runner.rows, expected)
                assert_accounted_for([runner], expected)
                (partition,) = expected.partitions.values()
                assert runner.counts.duplicates == partition.duplicates
                dropped += partition.duplicates
    assert dropped


def test_regrouping_judges_each_event_by_its_own_partitions_watermark():
    """Each partition has ids of its own here, so nothing is left to the order of arrival."""
    for seed in seeds(40):
        with seeded(seed, "dedupe regrouped") as rng:
            unit = rng.choice(UNITS)
            pipeline = deduping(rng, unit, True)
            scattered = scatter(rng, random_steps(rng, unit, 150))
            steps = {place: with_ids(rng, own, str(place)) for place, own in scattered.items()}
            with showing(pipeline):
                group = Regrouped(pipeline, steps, targets=rng.choice((1, 3)))
                restarts = rng.choice((0, 0.05, 0.3))
                while group.busy:
                    group.step(rng, 5, restarts)
                group.finish()
                expected = recompute_regrouped(pipeline, group.histories)
                assert_rows(group.rows, expected)
                has_sessions = any("gap" in window for window in pipeline["windows"].values())
                if has_sessions and None in expected.series.values():
                    continue  # a straggler may have joined another partition's session
                letters = [dead for runner in group.runners for dead in runner.dead_letters]
                assert Counter(
                    (x.topic, x.partition, x.offset, x.reason) for x in letters
                ) == Counter(
                    (*place, *letter)
                    for place, partition in expected.partitions.items()
                    for letter in partition.dead_letters
                )
                duplicates = sum(runner.counts.duplicates for runner in group.runners)
                assert duplicates == sum(each.duplicates for each in expected.partitions.values())


def test_copies_in_different_partitions_count_once():
    pipeline = job(
        source={"dedupe": {"by": "id", "within": "1m"}},
        windows={"w": {"size": "4s", "every": "1s"}, "e": {"size": "2s", "every": "event"}},
        aggregates={"n": {"op": "count"}, "v": {"op": "sum", "field": "id"}},
    )
    events = [Event({"ts": T + 97 * n, "k": n % 3, "id": n}, now=2 * T) for n in range(150)]
    for seed in seeds(10):
        with seeded(seed, "copies") as rng:
            steps = {("in", n): [] for n in range(3)}
            for event in events:
                for place in rng.choices(list(steps), k=rng.randint(1, 3)):
                    steps[place].append(event)
            group = Regrouped(pipeline, steps, targets=2)
            while group.busy:
                group.step(rng, 9, 0.2)
            group.finish()
            assert_rows(group.rows, recompute(pipeline, events))


@pytest.mark.parametrize("first", [0, 1])
def test_a_rolling_deploy_can_add_or_remove_it(first):
    pipelines = [job(), job(source={"dedupe": {"by": "id", "within": "1h"}})]
    events = [Event({"ts": T + n, "k": "a", "id": n}, now=2 * T) for n in range(6)]
    group = Regrouped(pipelines[first], {("in", 0): events}, targets=1)
    sender, [receiver] = group.senders["in", 0], group.receivers
    for runner in (sender, receiver, None):
        sender.advance(2)
        group.settle()
        if runner:
            runner.restart(plan_of(pipelines[1 - first]))
    group.finish()
    assert [json.loads(row)["n"] for _, row in group.rows] == [6]


def test_ids_are_forgotten_in_memory_and_in_the_log():
    runner = local(job(source={"dedupe": {"by": "id", "within": "10s"}}, time={"grace": "0s"}))
    sizes = []
    for start in range(0, 30_000, 100):
        batch = [{"ts": T + 100 * n, "k": "a", "id": f"id-{n}"} for n in range(start, start + 100)]
        runner.feed([Event(each) for each in batch], 2 * T)
        runner.drain()
        runner.commit()
        assert runner.task.windowing.remembered.store.count == 100
        sizes.append(runner.log.size)
    assert max(sizes[200:]) <= 1.2 * max(sizes[:100])
    assert runner.task.keys == 1


def test_ids_compare_as_keys_do_and_may_have_several_parts():
    pairs = [
        (7, "x"),
        ("7", "x"),
        (7.0, "x"),
        (7, "y"),
        ("7x", None),
        ("7x", None),
        ("", 1),
        ("", 1),
    ]
    pairs += [({"a": 1, "b": 2}, 0), ({"b": 2, "a": 1}, 0)]
    dedupe = {"by": ["id", "part"], "within": "1h"}
    result = run([{"id": id, "part": part} for id, part in pairs], source={"dedupe": dedupe})
    assert column(result, "n") == [7]
