"""Tables, labels and stand-ins that can't be what they look like say so."""

import unicodedata

import pytest

from tests.history.jobs import CARDS, START, replay, write_lines

LOOKUP = {
    "fields": {"tier": 'lookup("t", card)'},
    "aggregates": {"tier": {"op": "last", "field": "tier"}},
}
TOPIC = CARDS | LOOKUP | {"tables": {"t": {"topic": "tiers"}}}
FILE = CARDS | LOOKUP | {"tables": {"t": {"file": "side.csv", "key": "key"}}}
BY_ANOTHER = CARDS | {"key": "value", "aggregates": {"n": {"op": "count", "key": "card"}}}


@pytest.mark.parametrize("form", ["NFC", "NFD"])
@pytest.mark.parametrize("role", ["labels", "another key", "topic", "file"])
def test_a_key_with_loose_accents_draws_one_note(tmp_path, role, form):
    events = write_lines(tmp_path / "events.jsonl", [{"card": "Zoë", "ts": START, "value": "a"}])
    lines = "key,card,value,ts\n" + "".join(f"{x},{x},b,{START + 1}\n" for x in ("Zoë", "Noé"))
    (side := tmp_path / "side.csv").write_text(unicodedata.normalize(form, lines), "utf-8")
    pipeline, options = {
        "labels": (CARDS, ["--at", side]),
        "another key": (BY_ANOTHER, ["--at", side]),
        "topic": (TOPIC, ["--table", f"t={side}"]),
        "file": (FILE, []),
    }[role]
    rows, said = replay(tmp_path, events, *options, pipeline=pipeline)
    assert any(row.get("n") or row.get("tier") for row in rows) == (form == "NFC")
    assert said.count("side.csv: the key 'Zo") == said.count("Unicode NFD") == (form == "NFD")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("key,value,timestamp\na,gold,46023.5\n", "line 2: in 'timestamp', 46023.5 lands in 1970"),
        ("key,value,timestamp\na,gold,20260101\n", "If it is YYYYMMDD"),
        ('// tiers\n{"key": "a", "value": 1}\n', "line 1: not a JSON object: '// tiers'\n"),
    ],
)
def test_a_stand_in_table_that_cannot_be_read_is_refused(tmp_path, text, message):
    events = write_lines(tmp_path / "events.jsonl", [{"card": "a", "ts": START}])
    (side := tmp_path / "side").write_text(text)
    assert message in replay(tmp_path, events, "--table", f"t={side}", pipeline=TOPIC, status=2)[1]


@pytest.mark.parametrize(("sent", "cause"), [("01/02/2026", "time.format"), (46023.5, "serial")])
def test_a_stand_in_timestamp_that_cannot_be_read_draws_one_note(tmp_path, sent, cause):
    records = [{"card": "a", "ts": START, "sent": each} for each in (START, None, sent, "never")]
    events = write_lines(tmp_path / "events.jsonl", records)
    pipeline = CARDS | {
        "fields": {"stamp": "$timestamp"},
        "sink": {"topic": "out", "include": ["stamp"]},
    }
    rows, said = replay(tmp_path, events, "--time-field", "sent", pipeline=pipeline)
    assert [row["stamp"] for row in rows] == [START, None, None, None]
    (note,) = (line for line in said.splitlines() if line.startswith("--time-field"))
    assert cause in note
