import io

import pytest
from rich.console import Console

from tests.ops.helpers import AWKWARD_KEYS, pages
from worker.cli.live_table import RowTable
from worker.monitoring.logs import printable


def row(page, end=60_000, **values):
    return {"page": page, "window": "1m", "window_end": end, "views": 1, "slowest": 2} | values


def shown(rows, height=24, width=120, **changes):
    table = RowTable(pages(**changes))
    for each in rows:
        table.add(each)
    console = Console(file=io.StringIO(), width=width, height=height)
    console.print(table)
    return console.file.getvalue().removesuffix("\n").split("\n")


def cells(lines):
    return [line.split() for line in lines[3:] if " 1m " in line]


def test_each_key_shows_its_newest_row_in_key_order():
    rows = [row("/b"), row("/a"), row("/b", 70_000, views=12345, slowest=None)]
    assert cells(shown(rows)) == [
        ["/a", "1m", "00:01:00", "1", "2"],
        ["/b", "1m", "00:01:10", "12,345", "-"],
    ]


@pytest.mark.parametrize(
    ("value", "text"),
    [(1234.56, "1,234.6"), (0.014152, "0.0142"), (1e300, "1e+300"), (True, "true"), ([1], "[1]")],
)
def test_values_are_short_and_readable(value, text):
    assert cells(shown([row("/a", slowest=value)]))[0][-1] == text


@pytest.mark.parametrize("key", AWKWARD_KEYS)
def test_awkward_keys_and_values_stay_text_on_one_line(key):
    lines = shown([row(key, slowest=key)])
    assert len(lines) == len(shown([row("plain")]))
    assert lines[3].count(printable(key)) == 2
    assert all(line.isprintable() for line in lines)


def test_a_long_key_leaves_room_for_the_values():
    [[key, *rest]] = cells(shown([row("x" * 4000)]))
    assert (key, rest) == ("x" * 39 + "…", ["1m", "00:01:00", "1", "2"])


def test_a_small_screen_shows_the_highest_keys_and_says_so():
    lines = shown([row(f"/{n:03}", views=n * 37 % 100) for n in range(100)], height=9)
    assert len(lines) < 9
    assert sorted(line[3] for line in cells(lines)) == ["97", "98", "99"]
    assert "3 of 100 rows: those with the highest views" in lines[-1]


@pytest.mark.parametrize(
    ("width", "values", "last"), [(48, ["1", "2"], "2"), (47, ["1"], "no room for slowest")]
)
def test_a_narrow_screen_drops_whole_columns_and_names_them(width, values, last):
    lines = shown([row("/api/v2/orders")], width=width)
    assert cells(lines) == [["/api/v2/orders", "1m", "00:01:00", *values]]
    assert lines[-1].endswith(last)


def test_per_event_rows_show_the_newest():
    windows = {"1m": {"size": "1m", "every": "event"}}
    lines = shown([row(f"/{n}", views=-n) for n in range(100)], height=9, windows=windows)
    assert [line[0] for line in cells(lines)] == ["/97", "/98", "/99"]


@pytest.mark.parametrize(("emit", "keys"), [("all", ["/new"]), ("changes", ["/new", "/old"])])
def test_a_key_goes_once_its_window_has_passed_unless_only_changes_are_written(emit, keys):
    lines = shown([row("/old"), row("/new", 130_000)], sink={"topic": "stats", "emit": emit})
    assert [line[0] for line in cells(lines)] == keys


def test_rows_of_other_pipelines_are_left_out():
    rows = [row("/a", window="5m"), row("/a", window=[]), row("/a", end="noon"), {}]
    assert shown(rows) == ["Waiting for rows in stats..."]
