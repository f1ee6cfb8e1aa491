"""A replay that could use nothing has failed."""

import json

import pytest

from tests.history.jobs import CARDS, START, replay, write_lines

GOOD, BAD = {"card": "a", "ts": START}, {"card": "a", "ts": "never"}
FAILED = "Every record was a dead letter"


@pytest.mark.parametrize("options", [[], ["--no-sort"], ["--events"]])
def test_only_dead_letters_fail_and_leave_the_output_as_it_was(tmp_path, options):
    events = write_lines(tmp_path / "events.jsonl", [BAD, None, {"ts": START}])
    (output := tmp_path / "rows.jsonl").write_text("yesterday's")
    letters = tmp_path / "letters.jsonl"
    files = "--output", output, "--dead-letters", letters
    _, said = replay(tmp_path, events, *options, *files, status=1)
    assert "bad_time: 1 (first on line 1" in said
    assert said.splitlines()[-1].startswith(FAILED)
    assert output.read_text() == "yesterday's"
    assert len(letters.read_text().splitlines()) == 2
    more = write_lines(tmp_path / "more.jsonl", [GOOD])
    assert len(replay(tmp_path, events, more, *options)[0]) == 1


@pytest.mark.parametrize("order", ["--sort", "--no-sort"])
def test_a_dump_of_only_dead_letters_fails(tmp_path, order):
    record = {"topic": "payments", "partition": 0, "offset": 0, "tstype": "create", "ts": START}
    dump = write_lines(tmp_path / "dump.json", [record | {"key": "a", "payload": json.dumps(BAD)}])
    assert FAILED in replay(tmp_path, dump, "--kcat", order, status=1)[1]


@pytest.mark.parametrize(
    ("event", "label", "what"), [(BAD, GOOD, "record"), (GOOD, BAD, "label"), (BAD, BAD, "label")]
)
def test_no_answers_are_made_from_nothing(tmp_path, event, label, what):
    events = write_lines(tmp_path / "events.jsonl", [event])
    labels = write_lines(tmp_path / "labels.jsonl", [label])
    rows, said = replay(tmp_path, events, "--at", labels, status=1)
    assert not rows
    assert "'never'" in said
    assert "0 records" not in said
    assert f"Every {what} was a dead letter" in said


@pytest.mark.parametrize(
    ("source", "records", "count"),
    [
        ({}, [], 0),
        ({}, [None], 0),
        ({"where": "card == 'b'"}, [GOOD, "no object"], 0),
        ({"explode": "$value"}, [[GOOD, BAD], [BAD]], 1),
    ],
)
def test_empty_filtered_or_partly_usable_input_succeeds(tmp_path, source, records, count):
    events = write_lines(tmp_path / "events.jsonl", records)
    pipeline = CARDS | {"source": CARDS["source"] | source}
    assert len(replay(tmp_path, events, pipeline=pipeline)[0]) == count
