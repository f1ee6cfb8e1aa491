"""Several files, Parquet as other programs write it, dumps by kcat, and `--output`."""

import csv
import datetime
import json
import subprocess
import sys
from decimal import Decimal

import duckdb
import pandas
import pyarrow
import pyarrow.parquet
import pytest

from tests.history.jobs import CARDS, START, replay, write_lines
from tests.support.needs import program
from tests.support.oracle import Event, assert_rows, recompute_regrouped
from tests.support.topics import new_producer
from worker.replaying import output

NOON = datetime.datetime(2026, 1, 1, 12, tzinfo=datetime.UTC)
NOON_MS = START + 12 * 3_600_000
NESTED = CARDS | {
    "time": {"field": "ts", "zone": "Asia/Tokyo"},
    "aggregates": CARDS["aggregates"]
    | {"shop": {"op": "last", "field": "shop.name"}, "tags": {"op": "last", "field": "tags"}},
}


def test_files_of_different_kinds_are_one_stream(tmp_path):
    first = write_lines(tmp_path / "a.jsonl", [{"card": 7, "ts": START, "amount": 1}])
    (second := tmp_path / "b.csv").write_text(f"amount,ts,card\n2,{START + 1},7\n3,never,7\n")
    third = tmp_path / "c[1].parquet"
    pandas.DataFrame({"ts": [START + 2], "card": ["7"], "amount": [4.5]}).to_parquet(third)
    letters = tmp_path / "letters.jsonl"
    rows, said = replay(tmp_path, first, second, third, "--dead-letters", letters)
    assert [row["total"] for row in rows] == [1, 3, 7.5]
    assert f"first on line 3 of {second}" in said
    assert json.loads(letters.read_text()).items() >= {"file": str(second), "line": 3}.items()
    assert "can't read the file" in replay(tmp_path, first, tmp_path / "none.csv", status=2)[1]


@pytest.mark.parametrize("zone", [None, "UTC", "America/New_York"])
@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
@pytest.mark.parametrize("writer", ["pyarrow", "pandas", "duckdb"])
def test_parquet_as_others_write_it(tmp_path, writer, unit, zone):
    fraction = 0 if unit == "s" else 250
    times = [NOON + datetime.timedelta(seconds=n, milliseconds=fraction) for n in range(2)]
    table = pyarrow.table(
        {
            "ts": pyarrow.array([*times, None], pyarrow.timestamp(unit, zone)),
            "card": pyarrow.array([Decimal(10**20 + 1)] * 3, pyarrow.decimal128(25, 0)),
            "amount": pyarrow.array([Decimal("12.25"), None, None], pyarrow.decimal128(9, 2)),
            "shop": [{"name": "café"}, None, None],
            "tags": [None, [1, 2], []],
        }
    )
    file = tmp_path / "payments.parquet"
    if writer == "pyarrow":
        pyarrow.parquet.write_table(table, file)
    elif writer == "pandas":
        table.to_pandas(types_mapper=pandas.ArrowDtype).to_parquet(file)
    else:
        duckdb.from_arrow(table).to_parquet(str(file))
    rows, said = replay(tmp_path, file, pipeline=NESTED)
    first = NOON_MS + fraction - (0 if zone else 9 * 3_600_000)
    assert [list(row.values()) for row in rows] == [
        [str(10**20 + 1), "1m", first - 60_000, first, 1, 12.25, "café", None],
        [str(10**20 + 1), "1m", first - 59_000, first + 1000, 2, 12.25, "café", [1, 2]],
    ]
    assert "bad_time: 1 (first on line 3" in said


def test_parquet_that_cannot_be_used_says_why(tmp_path, monkeypatch):
    file = tmp_path / "payments.parquet"
    pandas.DataFrame({"time": [START], "card": ["a"]}).to_parquet(file)
    assert "there is no column 'ts'" in replay(tmp_path, file, status=2)[1]
    file.write_bytes(file.read_bytes()[:-20])
    assert f"{file}: can't read it as Parquet" in replay(tmp_path, file, status=1)[1]
    monkeypatch.setitem(sys.modules, "duckdb", None)
    for arguments in ([file], ["-", "--output", tmp_path / "rows.parquet"]):
        assert "twostack-worker[parquet]" in replay(tmp_path, *arguments, status=2)[1]


@pytest.mark.parametrize("count", [0, 3])
def test_each_kind_of_output_has_the_rows(tmp_path, count):
    lists = {
        "last": {"op": "last_k", "field": "amount", "k": 2},
        "big": {"op": "last", "field": "id"},
    }
    pipeline = CARDS | {"aggregates": CARDS["aggregates"] | lists, "derive": {"odd": "n % 2 == 1"}}
    events = [
        {
            "card": "2026-01-01",
            "ts": START + n,
            "amount": [1, 2.5, None][n],
            "id": [None, -1, 2**63 + 1][n],
        }
        for n in range(count)
    ]
    file = write_lines(tmp_path / "events.jsonl", events)
    rows, _ = replay(tmp_path, file, pipeline=pipeline)
    for suffix in ("jsonl", "csv", "parquet"):
        assert not replay(
            tmp_path, file, "--output", tmp_path / f"rows.{suffix}", pipeline=pipeline
        )[0]
    assert list(map(json.loads, (tmp_path / "rows.jsonl").read_text().splitlines())) == rows
    table = pyarrow.parquet.read_table(tmp_path / "rows.parquet")
    assert table.to_pylist() == rows
    with (tmp_path / "rows.csv").open(newline="") as text:
        header, *lines = csv.reader(text)
    assert header == table.column_names
    assert [line[5:] for line in lines[:2]] == [
        ["1", "[1]", "", "true"],
        ["3.5", "[2.5,1]", "-1", "false"],
    ][:count]
    assert len(list(tmp_path.iterdir())) == 5


def test_a_failure_leaves_no_output_and_an_input_is_never_replaced(tmp_path):
    file = write_lines(tmp_path / "events.jsonl", [{"card": "a", "ts": START}])
    (broken := tmp_path / "broken.json").write_text('[\n{"card": "a",\n')
    replay(tmp_path, file, broken, "--output", tmp_path / "rows.csv", status=1)
    assert len(list(tmp_path.iterdir())) == 3
    assert "would overwrite an input" in replay(tmp_path, file, "--output", file, status=2)[1]
    assert "must end in" in replay(tmp_path, file, "--output", tmp_path / "rows.xlsx", status=2)[1]


def test_a_long_run_says_how_far_it_is(tmp_path, monkeypatch):
    monkeypatch.setattr(output, "PROGRESS_SECONDS", 0)
    file = write_lines(tmp_path / "events.jsonl", [{"card": "a", "ts": START}])
    assert "Working on the input: 100%" in replay(tmp_path, file)[1]


@pytest.mark.parametrize("key", ["$key", "$headers.shop"])
def test_a_dump_by_kcat(broker, tmp_path, key):
    """One partition is an hour ahead of the other, so one watermark for both would lose events."""
    kcat = program("kcat", "Debian has it: apt-get install kcat.")
    topic, producer, steps = (
        broker.create_topic(None, 2, {"retention.ms": "-1"}),
        new_producer(broker),
        {},
    )
    for number in range(40):
        partition, shop = number % 2, f"é{number % 3}"
        time, card = START + 3_600_000 * (1 - partition) + 500 * number, f"c{number % 4}"
        value = {"amount": number}
        headers = [("shop", shop), ("none", None)]
        producer.produce(topic, json.dumps(value), card, partition, timestamp=time, headers=headers)
        event = Event(value | {"$headers": {"shop": shop}}, card, time)
        steps.setdefault((topic, partition), []).append(event)
    for value in (None, b"\xff\x00\n{"):
        producer.produce(topic, value, "c0", 0, timestamp=START, headers=[("a", b"\xff")] * 2)
    assert producer.flush(30) == 0
    command = [kcat, "-b", broker.bootstrap, "-C", "-t", topic, "-e", "-J"]
    dump = tmp_path / "dump.json"
    dump.write_bytes(subprocess.run(command, capture_output=True, check=True, timeout=60).stdout)
    pipeline = CARDS | {"source": {"topic": topic}, "key": key, "time": {"grace": "0s"}}
    for order in ("--sort", "--no-sort"):
        kept = tmp_path / "letters.jsonl"
        options = "--kcat", order, "--dead-letters", kept
        rows, said = replay(tmp_path, dump, *options, pipeline=pipeline)
        letter = json.loads(kept.read_text())
        assert (letter["timestamp"], letter["headers"]) == (START, [["a", "\\xff"]] * 2)
        assert_rows(rows, recompute_regrouped(pipeline, steps))
        assert "undecodable: 1" in said
        assert "tombstones and blank lines: 1" in said
        assert "grace" not in said
    plain = write_lines(tmp_path / "plain.jsonl", [{"amount": 1}])
    assert (
        "line 1 is no whole record"
        in replay(tmp_path, plain, "--kcat", pipeline=pipeline, status=2)[1]
    )
