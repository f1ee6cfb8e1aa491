"""The oracle gives the worked examples' rows, and its comparison notices what is wrong."""

import json
from pathlib import Path

import pytest
import yaml

from tests.support.oracle import assert_rows, recompute, recompute_regrouped

CASES = Path(__file__).parents[1] / "cases"


def load(case):
    def lines(name):
        return [json.loads(line) for line in (CASES / case / name).read_text().splitlines()]

    pipeline = yaml.safe_load((CASES / case / "pipeline.yaml").read_text())
    return pipeline, lines("events.jsonl"), lines("rows.jsonl")


@pytest.mark.parametrize("case", sorted(path.name for path in CASES.iterdir() if path.is_dir()))
def test_gives_the_rows_of_a_worked_example(case):
    pipeline, events, rows = load(case)
    expected = recompute(pipeline, events)
    if "revise" in pipeline["time"]:  # the example has each row's last version, less this column
        flags = [row.columns["revised"] for row in expected.rows]
        assert flags == [True, True, False]
        rows = [row | {"revised": flag} for row, flag in zip(rows, flags, strict=True)]
    assert_rows(rows, expected)


def test_notices_a_revision_that_is_missing_or_out_of_turn():
    pipeline, events, rows = load("revise")
    expected = recompute(pipeline, events)
    last = [row | {"revised": row["n"] == 2} for row in rows]
    first = rows[0] | {"n": 1, "sum": 1, "revised": False}
    assert_rows([first, *last], expected)
    for spoiled in ([first, *last[1:]], [*last, first], [first, first, *last]):
        with pytest.raises(AssertionError):
            assert_rows(spoiled, expected)


SPOILERS = {
    "lost": lambda rows: rows[:2] + rows[3:],
    "last one lost": lambda rows: rows[:-1],
    "repeated": lambda rows: rows[:3] + rows[2:],
    "last one repeated": lambda rows: [*rows, rows[-1]],
    "out of order": lambda rows: rows[::-1],
    "another key's": lambda rows: [*rows, rows[0] | {"k": "b"}],
    "slightly off": lambda rows: [rows[0] | {"sum": 1.5 + 1e-12}, *rows[1:]],
    "null": lambda rows: [rows[0] | {"sum": None}, *rows[1:]],
    "true for one": lambda rows: [rows[0] | {"n": True}, *rows[1:]],
    "extra column": lambda rows: [rows[0] | {"more": 1}, *rows[1:]],
    "wrong record key": lambda rows: [("b", row) for row in rows],
}


@pytest.mark.parametrize("spoil", SPOILERS.values(), ids=SPOILERS)
def test_notices_a_spoiled_row(spoil):
    pipeline, events, rows = load("nan-leaves-with-its-window")
    expected = recompute(pipeline, events)
    with pytest.raises(AssertionError):
        assert_rows(spoil(rows), expected)


def test_a_regrouped_straggler_is_optional_only_in_windows_its_partition_had_passed():
    pipeline, events, rows = load("hopping-out-of-order")
    expected = recompute_regrouped(pipeline, {("in", 0): events})
    assert expected.dead_letters == [(3, "late")]
    assert_rows(rows, expected)
    assert_rows([rows[0] | {"n": 2, "sum": 101}, *rows[1:]], expected)
    with pytest.raises(AssertionError):
        assert_rows([rows[0], rows[1] | {"n": 2, "sum": 11}, *rows[2:]], expected)
