"""`--output` holds every value of the rows, or is refused before the work."""

import csv
import json
import os
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from tests.history.jobs import CARDS, START, replay, write_lines
from worker.cli.main import build_app
from worker.replaying import sorted_replay

ABSENT = object()
DEEP = json.loads('{"a":[' * 60 + "1" + "]}" * 60)

# A label's field: its values, their type in Parquet, and what is read back if that differs.
FIELDS = {
    "late": ([ABSENT, ABSENT, 1], "int64"),
    "early": ([True, ABSENT, None], "bool"),
    "null": ([None] * 3, "string"),
    "ID": ([1, 2, 3], "int64"),
    "id": (["x", "y", "z"], "string"),
    "N": ([7, 8, 9], "int64"),
    "": ([1, 2, 3], "int64"),
    'it\'s "é".\0' * 20: ([1, 2, 3], "int64"),
    "text": (["2026-01-01", 'a,"b"\r\n\0c', " 007 "], "string"),
    "numbers": ([1, 0.1, 5e-324], "double"),
    "wide": ([2**63, -1, 10**38 - 1], "decimal128(38, 0)"),
    "huge": ([1, 10**38, -(10**400)], "string", ["1", str(10**38), str(-(10**400))]),
    "inexact": ([0.5, 2**53 + 1, None], "string", ["0.5", str(2**53 + 1), None]),
    "mixed": (["NA", 1, True], "string", ["NA", "1", "true"]),
    "lists": ([[], [None, 1], [2.5]], "list<element: double>"),
    "objects": (
        [{"a": 1}, {"b c": [{"c": "x"}, {}]}, {}],
        "struct<a: int64, b c: list<element: struct<c: string>>>",
        [
            {"a": 1, "b c": None},
            {"a": None, "b c": [{"c": "x"}, {"c": None}]},
            {"a": None, "b c": None},
        ],
    ),
    "cased": ([{"a": 1}, {"A": 10**40}, None], "json"),
    "nameless": ([{"": 1}, {"\0": 2}, None], "json"),
    "empty": ([{}, {}, None], "json"),
    "many": ([{f"k{n}": n for n in range(600)}, {}, None], "json"),
    "shapes": ([[1], {"a": 1}, "[1]"], "json"),
}


def labelled(folder, fields):
    labels = [
        {"card": "a", "ts": START + 1 + at}
        | {name: values[at] for name, values in fields.items() if values[at] is not ABSENT}
        for at in range(3)
    ]
    events = write_lines(folder / "events.jsonl", [{"card": "a", "ts": START}])
    return events, "--at", write_lines(folder / "labels.jsonl", labels)


def present(values):
    return [None if value is ABSENT else value for value in values]


def cells(values):
    spelled = {"separators": (",", ":"), "ensure_ascii": False}
    return ["" if x is None else x if type(x) is str else json.dumps(x, **spelled) for x in values]


def csv_columns(path):
    with path.open(newline="", encoding="utf-8") as text:
        return {name: values for name, *values in zip(*csv.reader(text), strict=True)}


@pytest.mark.parametrize("at_once", [1, 4096])
def test_any_values_reach_parquet_and_csv(tmp_path, monkeypatch, at_once):
    monkeypatch.setattr(sorted_replay, "_EVENTS_A_STEP", at_once)
    (folder := tmp_path / "c0=[1]'").mkdir()
    given = labelled(tmp_path, {name: values for name, (values, *_) in FIELDS.items()})
    for name in ("rows.parquet", "rows.csv"):
        replay(tmp_path, *given, "--output", folder / name)
    table, texts = pq.ParquetFile(folder / "rows.parquet").read(), csv_columns(folder / "rows.csv")
    assert table.column_names == list(texts)
    assert (str(table["window_end"].type), table["n"].to_pylist()) == ("int64", [1, 1, 1])
    for name, (values, kind, *read_back) in FIELDS.items():
        found = table[name].to_pylist()
        assert str(table[name].type) == kind.replace("json", "extension<arrow.json>"), name
        if kind == "json":
            found = [x and json.loads(x) for x in found]
        assert found == (read_back[0] if read_back else present(values)), name
        assert texts[name] == cells(present(values)), name


def test_parquet_is_read_back_with_its_names_and_deep_values(tmp_path):
    fields = {"ID": [1, 2, 3], "id": [DEEP, None, DEEP]}
    events, *labels = labelled(tmp_path, fields | {"when": [START] * 3})
    replay(tmp_path, events, *labels, "--output", output := tmp_path / "rows.parquet")
    assert pq.read_table(output).num_rows == 3
    pipeline = CARDS | {"time": {"field": "when"}}
    rows, _ = replay(tmp_path, output, "--events", pipeline=pipeline)
    assert {name: [row[name] for row in rows] for name in fields} == fields


@pytest.mark.parametrize("case", ["lists-and-ewma", "revise", "rollup", "top", "transitions"])
def test_no_kind_of_row_loses_a_column(tmp_path, monkeypatch, case):
    monkeypatch.chdir(Path(__file__).parents[1] / "cases" / case)
    command = ["replay", "pipeline.yaml", "events.jsonl", "--no-sort", "--output"]
    for name in ("rows.jsonl", "rows.parquet"):
        assert CliRunner().invoke(build_app(), [*command, str(tmp_path / name)]).exit_code == 0
    rows = list(map(json.loads, (tmp_path / "rows.jsonl").read_text().splitlines()))
    table = pq.read_table(tmp_path / "rows.parquet")
    assert rows
    assert table.to_pylist() == [dict.fromkeys(table.column_names) | row for row in rows]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("none/rows.csv", [], "No such file"),
        ("x" * 300 + ".csv", [], "too long"),
        ("loop.csv", [], "symbolic links"),
        ("rows.jsonl", ["--dead-letters", "./rows.jsonl"], "would overwrite the dead letters"),
        ("rows.csv", ["--events"], "--events gives JSON Lines"),
    ],
    ids=["folder", "long", "loop", "dead letters", "events"],
)
def test_what_would_fail_is_refused_before_reading(tmp_path, monkeypatch, name, options, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "loop.csv").symlink_to("loop.csv")
    (unread := tmp_path / "events.zip").write_bytes(b"PK\x03\x04....")
    assert message in replay(tmp_path, unread, "--output", name, *options, status=2)[1]


def test_parquet_is_tried_before_reading(tmp_path):
    (folder := tmp_path / os.fsdecode(b"caf\xe9")).mkdir()  # DuckDB takes only UTF-8 paths
    (unread := tmp_path / "events.zip").write_bytes(b"PK\x03\x04....")
    _, said = replay(tmp_path, unread, "--output", folder / "rows.parquet", status=1)
    assert said.startswith("Can't write Parquet")
    assert not list(folder.iterdir())
