"""Rows with several keys equal recomputation: regrouped, replayed, asked for and seeded."""

import dataclasses
import json
import random

import pytest

from tests.engine.checks import FRESH_SKETCHES, UNITS, seeded, showing
from tests.engine.fleet import Fleet
from tests.engine.harness import Regrouped
from tests.engine.random_events import random_steps, scatter, with_pauses
from tests.engine.test_regrouped import check
from tests.features.drawing import OTHER_KEYS, with_several_keys
from tests.history.jobs import START, replay, write_lines
from tests.history.test_arrival import AskedUpTo
from tests.history.test_seeding import NOW, series_of, sow
from tests.support.oracle import Event, assert_rows, recompute, recompute_regrouped
from tests.support.oracle.compare import agrees, differences
from tests.support.seeds import seeds
from worker.engine.tasks import source_task
from worker.replaying import seeds as seeding

IN_FILES = OTHER_KEYS[:-1]
SIMPLE = {
    "name": "keys",
    "source": {"topic": "in"},
    "key": "card",
    "time": {"field": "ts", "unit": "ms", "grace": "0s", "idle": "never"},
    "windows": {"w": {"size": "300ms", "every": "event"}},
    "aggregates": {"n": {"op": "count"}, "shop_n": {"op": "count", "over": "100ms", "key": "shop"}},
    "sink": {"topic": "out", "include": ["id"]},
}


def payments(rng, count):
    return [
        {"id": n, "ts": 5 * n, "card": rng.choice("abcdef"), "shop": rng.choice("xxxyz")}
        | {"device": rng.choice("pq")}
        for n in range(count)
    ]


def events_of(values):
    return [Event(value, now=10**9) for value in values]


@pytest.mark.parametrize("order", ["any", "within the grace", "one partition", "with pauses"])
def test_rows_equal_recomputation_through_restarts(order):
    for seed in seeds(25):
        with seeded(seed, f"several keys {order}") as rng:
            unit, disorder = rng.choice(UNITS), None
            pipeline = with_several_keys(rng, unit)
            if order == "within the grace":
                disorder = rng.choice((0, 3))
                pipeline["time"]["grace"] = f"{(disorder + 3) * unit}ms"
            steps = random_steps(rng, unit, rng.choice((10, 60, 150)), disorder=disorder)
            steps = with_pauses(rng, steps, unit) if order == "with pauses" else steps
            partitions = {("in", 0): steps} if order == "one partition" else scatter(rng, steps)
            with showing(pipeline):
                check(rng, pipeline, partitions, FRESH_SKETCHES)


@pytest.mark.parametrize("at_once", [False, True])
def test_a_duplicate_is_dropped_once_and_no_other_key_sees_it(at_once):
    """Many a duplicate names another shop than its original did."""
    for seed in seeds(15):
        with seeded(seed, "duplicates") as rng:
            values = [each | {"id": rng.randrange(20)} for each in payments(rng, 120)]
            pipeline = SIMPLE | {"source": {"topic": "in", "dedupe": {"by": "id", "within": "1h"}}}
            pipeline["windows"] = {"w": SIMPLE["windows"]["w"] | {"at_once": at_once}}
            group = Regrouped(pipeline, {("in", 0): events_of(values)}, targets=3)
            while group.busy:
                group.step(rng, batch=5, restarts=0.2)
            group.finish()
            expected = recompute_regrouped(pipeline, group.histories)
            assert 60 < len(expected.rows) < 110
            assert_rows(group.rows, expected)
            assert all(each.task.offset == len(each.partition) for each in group.receivers)


def in_a_file(rng, unit):
    pipeline = with_several_keys(rng, unit, IN_FILES) | {"key": "k"}
    pipeline["time"] |= {"field": "ts", "unit": "ms", "idle": "never"}
    if rng.random() < 0.3:
        pipeline["source"]["dedupe"] = {"by": "u", "within": "30d"}
    steps = random_steps(rng, unit, 120, exact=True, start=START)
    values = [step.value for step in steps if isinstance(step, Event)]
    return pipeline, [x for x in values if isinstance(x, dict) and type(x.get("ts")) is int]


@pytest.mark.parametrize("options", [[], ["--no-sort"], ["--processes", "2"]], ids=str)
def test_a_replay_equals_recomputation(options, tmp_path):
    for seed in seeds(4 if "2" in options else 15):
        with seeded(seed, f"replayed keys {options}") as rng:
            pipeline, values = in_a_file(rng, rng.choice(UNITS))
            file = write_lines(tmp_path / "events.jsonl", values)
            if "--no-sort" not in options:
                values.sort(key=lambda value: value["ts"])
            with showing(pipeline):
                rows, _ = replay(tmp_path, file, *options, pipeline=pipeline)
                assert_rows(rows, recompute(pipeline, values, ops=FRESH_SKETCHES))


def test_training_rows_equal_recomputation(tmp_path):
    for seed in seeds(20):
        with seeded(seed, "labels with keys") as rng:
            pipeline, values = in_a_file(rng, rng.choice(UNITS))
            values.sort(key=lambda value: value["ts"])
            usable = [each for each in values if each["k"] is not None]
            labels = [x | {"ts": x["ts"] + rng.choice((0, 1))} for x in rng.sample(usable, 12)]
            labels.sort(key=lambda label: label["ts"])
            files = [
                write_lines(tmp_path / f"{n}.jsonl", x) for n, x in enumerate((values, labels))
            ]
            with showing(pipeline):
                rows, _ = replay(tmp_path, files[0], "--at", files[1], pipeline=pipeline)
                for label, row in zip(labels, rows, strict=True):
                    before = [each for each in values if each["ts"] < label["ts"]]
                    asked = AskedUpTo(pipeline, {("", 0): before}, FRESH_SKETCHES)
                    asked.until = label["ts"] - 1
                    (wanted,) = asked.rows_for(label, asked.until)
                    found = {name: row[name] for name in pipeline["aggregates"]}
                    assert not differences(found, {name: wanted[name] for name in found}), label


def test_seeded_tasks_give_the_rows_of_those_that_read_everything(tmp_path, monkeypatch):
    monkeypatch.setattr(seeding, "EVENTS_A_PARCEL", 11)
    for seed in seeds(15):
        with seeded(seed, "seeded keys") as rng:
            pipeline, values = in_a_file(rng, rng.choice(UNITS))
            values.sort(key=lambda value: value["ts"])
            partitions = {("in", 0): [Event(value, None, None, NOW) for value in values]}
            file, targets = write_lines(tmp_path / "lake.jsonl", values), rng.randint(1, 3)
            with showing(pipeline):
                whole, fleet = (Fleet(rng, pipeline, partitions, targets) for _ in range(2))
                whole.finish()
                until = sow(fleet, pipeline, file, rng.choice(values)["ts"])
                for runner in fleet.runners:
                    runner.store_whole()
                fleet.finish()
                found, wanted = series_of(fleet, pipeline), series_of(whole, pipeline, until)
                assert found.keys() == wanted.keys()
                for name, rows in wanted.items():
                    for one, other in zip(found[name], rows, strict=True):
                        assert all(agrees(one[x], other[x]) for x in other), (one, other)


def with_keys(*keys, at_once=False):
    counts = {f"{key}_n": {"op": "count", "over": "100ms", "key": key} for key in keys}
    window = SIMPLE["windows"]["w"] | {"at_once": at_once}
    return SIMPLE | {"aggregates": {"n": {"op": "count"}} | counts, "windows": {"w": window}}


@pytest.mark.parametrize("dedupes", [False, True])
@pytest.mark.parametrize("at_once", [False, True])
def test_keys_come_and_go_in_rolling_deploys_and_cost_no_row_and_no_other_state(at_once, dedupes):
    files = [with_keys(*keys, at_once=at_once) for keys in ([], ["shop"], ["shop", "device"])]
    for file in files if dedupes else ():
        file["source"] = {"topic": "in", "dedupe": {"by": "id", "within": "1s"}}
    for seed in seeds(12):
        with seeded(seed, "rolling keys") as rng:
            values = payments(rng, 500)
            fleet = Fleet(rng, rng.choice(files), {("in", 0): events_of(values)}, 3)
            for file in (rng.choice(files), rng.choice(files), files[-1]):
                fleet.work(rng.randrange(25))
                fleet.roll_out(file, pace=6)
            fleet.finish()
            rows = {row["id"]: row for row in (json.loads(row) for _, _, row in fleet.rows)}
            assert len(fleet.rows) == len(rows) == len(values)
            for wanted in (row.columns for row in recompute(files[-1], values).rows):
                row = rows[wanted["id"]]
                assert row["n"] == wanted["n"]
                assert all(row.get(name) in (None, wanted[name]) for name in ("shop_n", "device_n"))
            assert None not in rows[499].values()


@pytest.mark.parametrize("at_once", [False, True])
def test_a_rebuild_fills_in_a_new_key_and_writes_no_row_twice(at_once):
    old, new = (with_keys(*keys, at_once=at_once) for keys in (["shop"], ["shop", "device"]))
    for seed in seeds(12):
        with seeded(seed, "rebuilt keys") as rng:
            values = payments(rng, 200)
            fleet = Fleet(rng, old, {("in", 0): events_of(values)}, 2)
            fleet.work(rng.randrange(10, 120))
            fleet.rebuild(new, rng.choice((2, 3)))
            fleet.finish()
            wanted = {row.columns["id"]: row.columns for row in recompute(new, values).rows}
            rows = [json.loads(row) for _, _, row in fleet.rows]
            assert sorted(row["id"] for row in rows) == list(range(200))
            assert all(row.items() <= wanted[row["id"]].items() for row in rows)


def test_a_task_says_which_key_its_rows_wait_for(monkeypatch):
    monkeypatch.setattr(source_task, "OPEN_PANES", 2)
    values = payments(random.Random(1), 50)
    group = Regrouped(with_keys("shop"), {("in", 0): events_of(values)}, targets=1)
    (sender,), (receiver,) = group.senders.values(), group.receivers
    sender.advance(50)
    sender.commit()
    receiver.advance(receiver.pending)
    receiver.drain()
    assert (receiver.rows, receiver.task.keys_behind) == ([], {"shop": 245})
    group.settle()
    assert (len(receiver.rows), receiver.task.keys_behind) == (49, {})


def test_tickets_tell_apart_the_events_of_large_offsets():
    """With `explode`, such arrivals no longer fit in a word."""
    pipeline = with_keys("shop") | {"source": {"topic": "in", "explode": "$value"}}
    values = payments(random.Random(1), 60)
    records = [
        dataclasses.replace(x, value=json.dumps([x.value]).encode()) for x in events_of(values)
    ]
    with seeded(0) as rng:
        fleet = Fleet(rng, pipeline, {("in", 0): records}, 2)
        (source,) = fleet.sources
        source.pending = type(source.pending)((2**30 + at, x) for at, x in source.pending)
        fleet.finish()
    assert_rows([row for _, _, row in fleet.rows], recompute(with_keys("shop"), values))
