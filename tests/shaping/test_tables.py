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


def stand_in(folder, changes, name="changes.jsonl"):
    """Options for a table `t` with these changes: key, tier or None, and timestamp."""
    lines = [{"key": k, "value": v and {"tier": v}, "timestamp": at} for k, v, at in changes]
    (folder / name).write_text("".join(json.dumps(line) + "\n" for line in lines))
    return "--table", f"t={folder / name}"


CHANGES = [(7, None, T + 30), (7, "tin", T + 10), (7, "gold", "2026-03-04T10:00:00.020Z")]
CHANGES += [(8, "new", T + 20), (8, "old", None)]
TIERS = {"tables": {"t": {"topic": "tiers"}}, "windows": {"w": {"size": "1ms"}}}


@pytest.mark.parametrize("stamp", [(), ("--time-field", "sent")])
def test_a_lookup_goes_by_the_records_timestamp_or_else_the_events_time(tmp_path, stamp):
    moments = [(7, 9), (7, 10), (7, 19), (7, 20), (7, 30), (8, 0), (8, 20)]
    events = [
        {"id": id, "sent": T + at, "when": T + (99 if stamp else at), "n": number}
        for number, (id, at) in enumerate(moments)
    ]
    result = command(
        tmp_path,
        events,
        *stand_in(tmp_path, CHANGES),
        *stamp,
        source={"where": 'lookup("t", id).tier != "gold"'},
        fields=SHAPING["fields"] | {"ts": "when + 0"},
        key=["n", "k"],
        aggregates={"count": {"op": "count"}},
        **TIERS,
    )
    found = [(0, "tin"), (1, "tin"), (2, "tin"), (4, "none"), (5, "old"), (6, "new")]
    assert column(result, "n", "k") == [(str(number), tier) for number, tier in found]
    assert "versions in table t, so given the oldest: 1\n" in result.stderr


def test_a_row_looks_up_as_of_its_end(tmp_path):
    events = [{"ts": T + at, "k": 7} for at in (0, 15, 25, 35)]
    derive = {"tier": 'lookup("t", k).tier'}
    result = command(tmp_path, events, *stand_in(tmp_path, CHANGES), derive=derive, **TIERS)
    assert column(result, "tier") == ["tin", "tin", "gold", None]
    assert "so given the oldest: 1\n" in result.stderr


def test_a_lookup_that_feeds_the_time_gets_the_newest_if_there_is_no_timestamp(tmp_path):
    options = stand_in(tmp_path, [(7, 1000, T), (7, 2000, T + 5000)])
    shaping = TIERS | {"fields": {"ts": 'ts + lookup("t", k).tier'}}
    events = [{"ts": T, "k": 7, "sent": T}] * 2
    for stamp, shift in (((), 2000), (("--time-field", "sent"), 1000)):
        result = command(tmp_path, events, *options, *stamp, **shaping)
        assert column(result, "window_start", "n") == [(T + shift, 2)]


def test_a_stand_in_in_csv_and_one_with_a_bad_timestamp(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("key,value,timestamp\n7,tin,\n7,gold,2026-03-04 10:00:01\n")
    events = [{"ts": T + at, "id": 7} for at in (0, 1000)]
    shaping = TIERS | {"fields": {"k": 'lookup("t", id)'}}
    assert column(command(tmp_path, events, "--table", f"t={path}", **shaping), "k") == [
        "tin",
        "gold",
    ]
    refused = command(tmp_path, events, *stand_in(tmp_path, [(7, "tin", "soon")]), **shaping)
    assert refused.returncode == 2
    assert "line 1: 'timestamp' is 'soon'" in refused.stderr


def test_a_stand_in_for_a_file_has_plain_keys(tmp_path):
    (tmp_path / "t.csv").write_text("id,tier\n7,tin\n")
    options = stand_in(tmp_path, [(each["id"], each["tier"], None) for each in ENTRIES])
    shaping = SHAPING | {"tables": {"t": {"file": "t.csv", "key": "id"}}}
    assert column(command(tmp_path, EVENTS, *options, **shaping), "k", "n") == ROWS


def with_schema(payload):
    return {"schema": {"type": "struct", "fields": []}, "payload": payload}


def changes_as_table(folder, records, **table):
    """A replay of EVENTS, with these keys and values in place of the table's topic."""
    path = folder / "changes.jsonl"
    path.write_text("".join(json.dumps({"key": k, "value": v}) + "\n" for k, v in records))
    shaping = SHAPING | {"tables": {"t": {"topic": "tiers", **table}}}
    return command(folder, EVENTS, "--table", f"t={path}", **shaping)


@pytest.mark.parametrize(
    ("key_as", "value_as", "outer"),
    [
        (dict, dict, ""),
        (json.dumps, dict, ""),
        (lambda key: json.dumps(with_schema(key)), with_schema, ""),
        (with_schema, with_schema, "payload."),
    ],
)
def test_a_table_of_changes_in_envelopes(tmp_path, key_as, value_as, outer):
    rows = [(8, {"tier": "tin"}), (7, {"tier": "old"}), *((x["id"], x) for x in ENTRIES), (8, None)]
    records = [(key_as({"id": id}), value_as({"before": None, "after": row})) for id, row in rows]
    result = changes_as_table(tmp_path, records, key=f"{outer}id", value=f"{outer}after")
    assert column(result, "k", "n") == ROWS


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        (7, {"after": {}}, 'its key has no field "id"'),
        ({"ID": 7}, {"after": {}}, 'its key has no field "id"'),
        ({"id": None}, {"after": {}}, "its key is no text or number"),
        ('{"id": 7', {"after": {}}, "its key is not valid JSON"),
        ({"id": 7, "tenant": 1}, {"after": {}}, '"id" may not be unique'),
        ({"id": 7}, with_schema({"tier": "gold"}), 'its value has no field "after"'),
    ],
)
def test_a_change_without_the_tables_key_or_value_is_refused(tmp_path, key, value, message):
    refused = changes_as_table(tmp_path, [(key, value)], key="id", value="after")
    assert refused.returncode == 2
    assert "line 1: " in refused.stderr
    assert message in refused.stderr
