"""Lookup tables from files, and stand-ins for those from topics."""

import json

import pytest

from tests.shaping.jobs import T, column, command, job
from tests.support.workers import twostack
from worker import ConfigError, replay

EVENTS = [{"ts": T, "id": id} for id in (7, "7", 7.0, "007", 8, None, [7])]
ENTRIES = [{"id": 7, "tier": "gold"}, {"id": "007", "tier": "agent"}]
SHAPING = {"fields": {"k": 'coalesce(lookup("t", id).tier, "none")'}}
ROWS = [("agent", 1), ("gold", 3), ("none", 3)]
FILES = {
    "plain.csv": b"id,tier\n7,gold\n007,agent\n",
    "saved.csv": "\ufeffPlans\r\n ID ;Tier;\r\n7; gold;\r\n;;\r\n007;agent;\r\n".encode(
        "utf-16-le"
    ),
    "lines.jsonl": "\n\n".join(map(json.dumps, ENTRIES)).encode(),
    "array.json": json.dumps(ENTRIES, indent=2).encode(),
}


def from_file(folder, name, data):
    (folder / name).write_bytes(data)
    return command(folder, EVENTS, tables={"t": {"file": name, "key": "id"}}, **SHAPING)


@pytest.mark.parametrize("name", FILES)
def test_a_file_of_any_kind(tmp_path, name):
    assert column(from_file(tmp_path, name, FILES[name]), "k", "n") == ROWS
    assert "table t: 2 entries" in twostack("validate", tmp_path / "job.yaml").stdout


def test_the_last_row_of_a_key_counts_with_a_note(tmp_path):
    result = from_file(tmp_path, "t.csv", b"id,tier\n7,tin\n7,gold\n007,agent\n")
    assert column(result, "k", "n") == ROWS
    assert "1 row with an earlier one's key" in result.stderr


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("t.csv", b"code,tier\n7,gold\n", "no header row that names 'id'"),
        ("t.csv", b"id,tier\n7,gold\n,tin\n", "t.csv: line 3"),
        ("t.jsonl", b'{"id": 7}\n{"id": \n', "t.jsonl: line 2: not valid JSON"),
        ("t.json", b'{"7": {"tier": "gold"}}', 'no text or number at "id"'),
    ],
)
def test_a_row_that_can_not_be_used_stops_everything(tmp_path, name, data, message):
    for result in (from_file(tmp_path, name, data), twostack("validate", tmp_path / "job.yaml")):
        assert (result.returncode, result.stdout) == (2, "")
        assert message in result.stderr


def test_a_stand_in_for_a_topic(tmp_path):
    changes = [(8, {"tier": "tin"}), *((each["id"], each) for each in ENTRIES), (8, None)]
    path = tmp_path / "changes.jsonl"
    path.write_text("".join(json.dumps({"key": k, "value": v}) + "\n" for k, v in changes))
    shaping = SHAPING | {"tables": {"t": {"topic": "tiers"}}}
    assert column(command(tmp_path, EVENTS, "--table", f"t={path}", **shaping), "k", "n") == ROWS
    for options, message in [((), "--table t=FILE"), (("--table", f"tt={path}"), 'mean "t"')]:
        refused = command(tmp_path, EVENTS, *options, **shaping)
        assert refused.returncode == 2
        assert message in refused.stderr


def test_entries_in_memory():
    pipeline = job(tables={"t": {"topic": "tiers"}}, **SHAPING)
    result = replay(pipeline, EVENTS, tables={"t": {each["id"]: each for each in ENTRIES}})
    assert column(result, "k", "n") == ROWS
    with pytest.raises(ConfigError, match="tables="):
        replay(pipeline, EVENTS)
