"""`ago`, `every: N events`, `half_life` and exact quantiles equal recomputation."""

import random
import statistics

import pytest

from tests.aggregates.common import build, fold
from tests.engine.checks import UNITS, seeded
from tests.engine.test_features import check
from tests.features.drawing import with_options
from tests.history.jobs import CARDS, START, replay, write_lines
from tests.support.seeds import seeds
from worker.aggregates import ordered


@pytest.mark.parametrize("regroups", [False, True], ids=["one partition", "regrouped"])
@pytest.mark.parametrize("kind", ["hopping", "cumulative", "event", "last_n", "session"])
def test_rows_equal_recomputation(kind, regroups, monkeypatch):
    monkeypatch.setattr(ordered, "LONGEST_RUN", 3)
    for seed in seeds(12):
        with seeded(seed, f"options {kind} {regroups}") as rng:
            unit = rng.choice(UNITS)
            check(rng, with_options(rng, kind, unit, regroups), unit, regroups)


def test_the_median_of_many_values_is_exact():
    rng = random.Random(1)
    values = [rng.choice((rng.randrange(50), rng.random())) for _ in range(3000)]
    median = build("median")
    parts = [fold(median, values[at : at + 50]) for at in range(0, len(values), 50)]
    total = parts[0]
    for part in parts[1:]:
        total = median.combine(total, part)
    assert median.finalize(total) == statistics.median(values)


def test_an_answer_weighs_by_its_own_time_and_not_by_its_window_s_end(tmp_path):
    pipeline = CARDS | {"windows": {"w": {"size": "1h"}}}
    pipeline["aggregates"] = {"heat": {"op": "count", "half_life": "10s"}}
    events = write_lines(tmp_path / "events.jsonl", [{"card": "a", "ts": START}])
    labels = write_lines(tmp_path / "labels.jsonl", [{"card": "a", "ts": START + 20_001}])
    rows, _ = replay(tmp_path, events, "--at", labels, pipeline=pipeline)
    assert [row["heat"] for row in rows] == [0.25]


def test_entries_exp_and_pow(tmp_path):
    fields = {
        "first": "entries(spend)[0].key",
        "none": "entries(amount)",
        "logistic": "1 / (1 + exp(-amount))",
        "whole": "pow(amount, 70)",
        "root": "pow(-amount, 0.5)",
        "huge": "exp(1000 * amount)",
        "inverse": "pow(amount, -2)",
    }
    pipeline = CARDS | {"fields": fields, "sink": {"topic": "out", "include": list(fields)}}
    event = {"card": "a", "ts": START, "amount": 2, "spend": {"food": 4, "fuel": 30}}
    (row,), _ = replay(tmp_path, write_lines(tmp_path / "e.jsonl", [event]), pipeline=pipeline)
    wanted = ["food", None, pytest.approx(0.8807970779778823), 2**70, None, None, 0.25]
    assert [row[name] for name in fields] == wanted


@pytest.mark.parametrize(
    ("path", "record", "prefix"),
    [
        ("$value", {"food": 4, "fuel": 30}, ""),
        ("a.b", {"a": [{"b": {"food": 4}}, {"b": {"fuel": 30}}, {"b": 5}]}, "a.b."),
    ],
)
def test_an_event_for_each_entry(path, record, prefix, tmp_path):
    pipeline = CARDS | {
        "source": {"topic": "in", "explode": {"entries": path}},
        "fields": {"card": f"{prefix}key", "amount": f"{prefix}value", "ts": str(START)},
    }
    rows, _ = replay(tmp_path, write_lines(tmp_path / "e.jsonl", [record]), pipeline=pipeline)
    assert [(row["card"], row["total"]) for row in rows] == [("food", 4), ("fuel", 30)]
