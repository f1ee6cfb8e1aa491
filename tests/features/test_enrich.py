"""The user's function sees many rows at once, wherever rows are made."""

import json

import pytest

from tests.engine.harness import local
from tests.features import models
from tests.history.jobs import CARDS, START, replay, write_lines
from tests.support.oracle import Event

EVENTS = [{"card": "a", "ts": START + 1000 * n, "amount": 1} for n in range(6)]


def enriched(function="halve", **more):
    enrich = {"function": f"tests.features.models:{function}", "columns": "half"}
    return CARDS | {"derive": {"twice": "2 * n"}, "enrich": enrich} | more


@pytest.fixture
def events(tmp_path):
    models.calls.clear()
    return write_lines(tmp_path / "events.jsonl", EVENTS)


@pytest.mark.parametrize("function", ["halve", "in_numpy", "in_pandas", "in_polars"])
def test_it_comes_after_derive_and_before_when(function, events, tmp_path):
    pipeline = enriched(function, sink={"topic": "out", "when": "half > 2"})
    rows, _ = replay(tmp_path, events, pipeline=pipeline)
    assert [list(row.items())[-2:] for row in rows] == [
        [("twice", 10), ("half", 2.5)],
        [("twice", 12), ("half", 3)],
    ]


def test_rows_and_labels_come_together_and_with_the_same_columns(events, tmp_path):
    replay(tmp_path, events, pipeline=enriched())
    rows, _ = replay(tmp_path, events, "--at", events, pipeline=enriched())
    assert [row["half"] for row in rows] == [0, 0.5, 1, 1.5, 2, 2.5]
    assert [call["twice"] for call in models.calls] == [[2, 4, 6, 8, 10, 12], [0, 2, 4, 6, 8, 10]]
    assert list(models.calls[0]) == list(models.calls[1])


@pytest.mark.parametrize(
    "sink",
    [
        {"when": "{} >= 1.5", "emit": "transitions"},
        {"when": "{} < 2", "emit": "changes", "on_empty": "row"},
        {"when": "{} != 1"},
    ],
    ids=str,
)
def test_it_serves_every_kind_of_sink_as_derive_would(sink, events, tmp_path):
    sink = sink | {"topic": "out", "when": sink["when"].format("half")}
    stepped = {"windows": {"w": {"size": "4s", "every": "1s"}}, "sink": sink}
    derived = CARDS | stepped | {"derive": {"twice": "2 * n", "half": "n / 2"}}
    rows, _ = replay(tmp_path, events, pipeline=enriched(**stepped))
    assert rows == replay(tmp_path, events, pipeline=derived)[0] != []


def test_revisions_and_exports_have_its_columns():
    time = CARDS["time"] | {"revise": "1m"}
    pipeline = enriched(windows={"w": {"size": "1s"}}, time=time, export={"columns": "half"})
    runner = local(pipeline | {"source": {"topic": "in", "partitioned_by_key": True}})
    for value in (EVENTS[0], EVENTS[1], EVENTS[0], EVENTS[2]):
        runner.feed([Event(value)], START + 10**6)
        runner.drain()
    rows = [json.loads(row) for _, row in runner.rows]
    assert [(row["half"], row["revised"]) for row in rows] == [
        (0.5, False),
        (1, True),
        (0.5, False),
    ]
    assert [values for _, values in runner.task.take_exports().values()] == [(0.5,)]


@pytest.mark.parametrize(
    ("function", "says"),
    [
        ("fails", "raised ZeroDivisionError"),
        ("short", "gave 0 values as 'half' for 6 rows"),
        ("misnamed", "gave no column 'half'"),
        ("not_json", "gave 'half' values that are not JSON"),
    ],
)
def test_a_failure_stops_the_work_and_names_the_function(function, says, events, tmp_path):
    rows, said = replay(tmp_path, events, pipeline=enriched(function), status=1)
    assert not rows
    assert f"enrich (tests.features.models:{function}) {says}" in said
