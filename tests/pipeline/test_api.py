import json
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import pytest

import worker

CASE = Path(__file__).parents[1] / "cases" / "hopping-out-of-order"
PIPELINE = {
    "name": "p",
    "source": {"topic": "in"},
    "key": "k",
    "time": {"field": "ts", "grace": "0s"},
    "windows": {"w": {"size": "1s"}},
    "aggregates": {"total": {"op": "sum", "field": "v"}},
    "sink": {"topic": "out"},
}


def json_lines(path):
    return map(json.loads, path.read_text().splitlines())


def test_a_file_gives_the_rows_of_its_worked_example():
    result = worker.replay(CASE / "pipeline.yaml", json_lines(CASE / "events.jsonl"))
    assert result.rows == list(json_lines(CASE / "rows.jsonl"))
    assert [letter["reason"] for letter in result.dead_letters] == ["late"]


def test_dead_letters_point_at_their_events_and_the_clock_decides_the_future():
    events = [{"k": 1, "ts": 100, "v": 1}] * 2500 + [{"ts": 100}, {"k": 1, "ts": 4000}]
    result = worker.replay(PIPELINE, events, clock=lambda: 200)
    assert [row["total"] for row in result.rows] == [2500]
    assert [(each["reason"], each["index"], each["event"]) for each in result.dead_letters] == [
        ("no_key", 2500, events[2500]),
        ("future", 2501, events[2501]),
    ]
    assert len(worker.replay(PIPELINE, events, clock=lambda: 4000).rows) == 2


def test_fields_stand_in_for_the_records_key_and_timestamp():
    pipeline = PIPELINE | {"key": "$key", "time": {}}
    events = [{"card": 7, "at": datetime(2020, 1, 1, tzinfo=UTC), "v": Decimal("1.5")}]
    (row,) = worker.replay(pipeline, events, key_field="card", time_field="at").rows
    assert (row["key"], row["window_start"], row["total"]) == ("7", 1_577_836_800_000, 1.5)
    with pytest.raises(worker.ConfigError, match="key_field"):
        worker.replay(pipeline, events, time_field="at")
    with pytest.raises(worker.ConfigError, match="time_field"):
        worker.replay(pipeline, events, key_field="card")


def test_a_misspelt_field_draws_a_warning():
    (warning,) = worker.replay(PIPELINE, [{"k": 1, "ts": 1_600_000_000, "vv": 1}]).warnings
    assert "vv" in warning


def test_no_events_give_no_rows():
    assert worker.replay(PIPELINE, iter([])).rows == []


@pytest.mark.parametrize("event", ['{"k": 1}', {"k": object()}])
def test_what_is_no_event_is_a_type_error(event):
    with pytest.raises(TypeError, match="event"):
        worker.replay(PIPELINE, [event])


def test_chained_derives_cannot_grow_without_bound():
    derive = {"d0": "total", **{f"d{n + 1}": f"d{n} * d{n}" for n in range(200)}}
    (row,) = worker.replay(PIPELINE | {"derive": derive}, [{"k": 1, "ts": 1, "v": 10}]).rows
    assert (row["d11"], row["d12"], row["d200"]) == (10**2048, None, None)
