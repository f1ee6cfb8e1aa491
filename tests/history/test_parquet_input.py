"""Parquet as Spark, Hive and Impala write it gives what the same values give in JSON."""

import datetime
import json
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.history.jobs import CARDS, START, replay, write_lines

NOON = datetime.datetime(2026, 1, 1, 12)
NOON_MS, HOUR = START + 12 * 3_600_000, 3_600_000
TOKYO = {"field": "ts", "zone": "Asia/Tokyo"}
LAST = CARDS | {"aggregates": {"v": {"op": "last", "field": "v"}}}

# A type, a value of it, and that value in JSON.
VALUES = {
    "text": (pa.binary(), "café \\x41".encode(), "café \\x41"),
    "fixed": (pa.binary(2), "é".encode(), "é"),
    "bytes": (pa.binary(), b"\xff\x00", "0xff00"),
    "float": (pa.float32(), 0.1, 0.1),
    "int96": (pa.timestamp("ns"), NOON, "2026-01-01 12:00:00+00"),
    "id": (pa.decimal128(38, 10), Decimal(10**20 + 1), 10**20 + 1),
    "price": (pa.decimal128(2, 2), Decimal("-0.25"), -0.25),
    "zero": (pa.decimal128(2, 2), Decimal(0), 0),
}


def write(path, columns, **options):
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False} | options
    pq.write_table(pa.table(columns), path, **options)
    return path


def nestings(kind, value, wanted):
    """The value in each place that it can have, beside a null."""
    yield kind, value, wanted
    yield pa.list_(pa.list_(kind)), [[value, None], None, []], [[wanted, None], None, []]
    yield pa.map_(pa.binary(), kind), [("é".encode(), value)], {"é": wanted}
    pair = pa.struct([("a", pa.timestamp("ns")), ("A", kind), ("a_1", pa.int32())])
    yield (
        pa.list_(pa.struct([("it's", pair)])),
        [{"it's": {"A": value, "a_1": 1}}, {}, None],
        [{"it's": {"a": None, "A": wanted, "a_1": 1}}, {"it's": None}, None],
    )


def every_value():
    """One column of them all, and its value in JSON."""
    found = {
        f"{name} {at}": each
        for name, case in VALUES.items()
        for at, each in enumerate(nestings(*case))
    }
    kinds, values, wanted = ({name: x[at] for name, x in found.items()} for at in range(3))
    return pa.array([values], pa.struct(kinds)), wanted


@pytest.mark.parametrize("is_legacy", [False, True])
def test_values_of_events(tmp_path, is_legacy):
    column, wanted = every_value()
    columns = {"card": ["a"], "ts": [START], "v": column}
    file = write(tmp_path / "events.parquet", columns, use_compliant_nested_type=not is_legacy)
    (row,), _ = replay(tmp_path, file, pipeline=LAST)
    assert json.dumps(row["v"]) == json.dumps(wanted)


@pytest.mark.parametrize("name", ["text", "bytes", "float", "id"])
def test_keys_of_events_labels_and_tables_meet(tmp_path, name):
    kind, value, wanted = VALUES[name]
    keys, (column, values) = pa.array([value], kind), every_value()
    decoys = {"CARD": ["other"], "V": ["other"]}
    write(tmp_path / "own.parquet", decoys | {"card": keys, "v": column})
    topic = write(tmp_path / "topic.parquet", {"KEY": [0], "key": keys, "value": column})
    pipeline = CARDS | {
        "tables": {"own": {"file": "own.parquet", "key": "card"}, "topic": {"topic": "t"}},
        "fields": {"own": 'lookup("own", card).v', "topic": 'lookup("topic", card)'},
        "aggregates": {x: {"op": "last", "field": x} for x in ("own", "topic")},
    }
    labels = {"card": keys, "ts": [START + 1], "v": column}
    options = "--table", f"topic={topic}", "--at", write(tmp_path / "at.parquet", decoys | labels)
    for events in (
        write_lines(tmp_path / "events.jsonl", [{"card": wanted, "ts": START}]),
        write(tmp_path / "events.parquet", decoys | {"card": keys, "ts": [START]}),
    ):
        (row,), _ = replay(tmp_path, events, *options, pipeline=pipeline)
        assert (row["card"], row["CARD"], row["V"]) == (wanted, "other", "other")
        assert row["own"] == row["topic"] == row["v"] == values


def write_times(path, columns, style):
    """Its timestamps, which have no zone in Arrow, stand for UTC in all styles but `local`."""
    write(path, columns, use_deprecated_int96_timestamps=style == "int96")
    if style == "converted":  # as from before Parquet had logical types, which this cuts out
        data, converted = path.read_bytes(), b"\x25\x14"
        both = converted + b"\x4c\x8c\x12\x1c\x2c\x00\x00\x00\x00"
        assert data.count(both) == 1
        length = int.from_bytes(data[-8:-4], "little") - len(both) + len(converted)
        data = data[:-8].replace(both, converted) + length.to_bytes(4, "little") + b"PAR1"
        path.write_bytes(data)
    return path


@pytest.mark.parametrize("pattern", [None, "%d/%m/%Y %H:%M", "%Y-%m-%d %H:%M", "%Y%m%d"])
@pytest.mark.parametrize("style", ["int96", "converted", "local"])
def test_times_of_events_labels_and_versions(tmp_path, style, pattern):
    def file(name, column, seconds, **others):
        times = [NOON + datetime.timedelta(seconds=each) for each in seconds]
        return write_times(tmp_path / f"{name}.parquet", others | {column: times}, style)

    events, labels = file("events", "ts", [0], card=["a"]), file("labels", "ts", [1.5], card=["a"])
    table = file("table", "timestamp", [-2, -1, 1], key=["a"] * 3, value=["old", "now", "new"])
    pipeline = LAST | {
        "time": TOKYO | ({"format": pattern} if pattern else {}),
        "tables": {"t": {"topic": "t"}},
        "fields": {"v": 'concat(lookup("t", card), " at ", millis(ts))'},
    }
    (row,), _ = replay(tmp_path, events, "--at", labels, "--table", f"t={table}", pipeline=pipeline)
    noon = NOON_MS - 9 * HOUR * (style == "local")
    assert (row["as_of"], row["v"]) == (noon + 1499, f"now at {noon}")


@pytest.mark.parametrize("pattern", ["%d.%m.%y", "%Y-%d-%m"])
def test_a_date_is_read_whatever_the_format(tmp_path, pattern):
    file = write(tmp_path / "events.parquet", {"card": ["a"], "ts": [datetime.date(2026, 1, 2)]})
    (row,), _ = replay(tmp_path, file, pipeline=CARDS | {"time": TOKYO | {"format": pattern}})
    assert row["window_end"] == START + 15 * HOUR


def test_a_name_that_two_columns_have_is_refused_if_it_is_read(tmp_path):
    file = tmp_path / "joined.parquet"
    pq.write_table(
        pa.table([["a"], [START], [2], [3], [4]], ["card", "ts", "amount", "v", "v"]), file
    )
    assert replay(tmp_path, file)[0][0]["total"] == 2
    assert "2 columns are named 'v'" in replay(tmp_path, file, pipeline=LAST, status=2)[1]
