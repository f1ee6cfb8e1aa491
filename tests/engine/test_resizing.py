"""Which changes of a window keep its rows coming, and until when the others withhold them."""

import json

import pytest

from tests.engine.harness import local, plan_of
from tests.state import sample
from tests.state.common import NOW, Log, restored
from tests.support.oracle import Event, assert_rows, recompute
from worker.engine.entry import Local
from worker.engine.messages import Incomplete
from worker.engine.previews.changes import Changes
from worker.engine.tasks.older_formats import NO_SIZES
from worker.pipeline.durations import DAY

CHANGE = 100_000  # the time of the last event under the old file
HOP = {"size": "20s", "every": "2s"}
EACH = {"size": "20s", "every": "event"}


def file(window, sink=(), **aggregates):
    return {
        "name": "resized",
        "source": {"topic": "in", "partitioned_by_key": True},
        "key": "k",
        "time": {"field": "ts", "unit": "ms", "grace": "0s", "idle": "never"},
        "windows": {"w": window},
        "aggregates": aggregates or {"n": {"op": "count"}},
        "sink": {"topic": "out", **dict(sink)},
    }


def changed(old, new, step=500, change=CHANGE):
    """An event every `step`. Gives what is announced, the rows after the change, and the events."""
    events = [Event({"ts": t, "k": "a", "v": 1}, now=NOW) for t in range(0, 2 * change, step)]
    runner, half = local(old), change // step + 1
    runner.feed(events[:half], NOW)
    runner.drain()
    runner.restart(plan_of(new))
    gaps, runner.rows = runner.task.incomplete, []
    runner.feed(events[half:], NOW)
    runner.drain()
    runner.restart()
    assert not runner.task.incomplete
    return gaps, [json.loads(row) for _, row in runner.rows], events


@pytest.mark.parametrize(
    ("old", "new", "first_end", "is_announced"),
    [
        (HOP, HOP | {"size": "6s"}, 102_000, False),
        (HOP, HOP | {"every": "10s"}, 110_000, False),
        (HOP, {"size": "4s"}, 104_000, False),
        (HOP, HOP | {"size": "30s"}, 112_000, True),
        (HOP, HOP | {"every": "1s"}, 121_000, True),
        (HOP, HOP | {"offset": "1s"}, 121_000, True),
        ({"size": "8s"}, {"size": "16s"}, 112_000, False),
        ({"size": "7s"}, {"size": "21s"}, 126_000, True),
        (
            HOP | {"size": "30s", "cumulative": True},
            HOP | {"size": "90s", "cumulative": True},
            102_000,
            False,
        ),
        (
            HOP | {"size": "30s", "cumulative": True},
            HOP | {"size": "8s", "cumulative": True},
            106_000,
            True,
        ),
        (EACH, EACH | {"size": "5s"}, 100_500, False),
        (EACH, EACH | {"max_events": 3}, 100_500, False),
        (EACH, EACH | {"size": "30s"}, 110_000, True),
        (EACH | {"max_events": 3}, EACH, 120_000, True),
    ],
)
def test_rows_resume(old, new, first_end, is_announced):
    gaps, rows, events = changed(file(old), file(new))
    assert gaps == [Incomplete("w", first_end)] * is_announced
    expected = recompute(file(new), events, finish=False)
    for own in expected.series.values():
        own[:] = [row for row in own if row.columns["window_end"] >= first_end]
    assert_rows(rows, expected)


def test_days_become_months():
    days = {"size": "90d", "every": "1d", "zone": "Europe/Paris"}
    months = file({"size": "1mo", "zone": "Europe/Paris"})
    gaps, rows, events = changed(file(days), months, DAY // 2, 100 * DAY)
    assert not gaps
    assert rows == [row.columns for row in recompute(months, events, finish=False).rows[3:]]


def test_incomplete_rows_are_written_from_what_there_is():
    _, rows, _ = changed(file(HOP), file(HOP | {"size": "30s"}, {"incomplete": "write"}))
    assert [row["window_end"] for row in rows[:2]] == [102_000, 104_000]
    assert 40 <= rows[0]["n"] <= 60
    assert {row["n"] for row in rows[5:]} == {60}


def test_a_new_span_is_whole_at_once_and_a_new_partial_is_not():
    spans = {"n": {"op": "count", "over": "4s"}, "top": {"op": "max", "field": "v", "over": "6s"}}
    gaps, rows, _ = changed(file(HOP), file(HOP, **spans))
    assert gaps == [Incomplete("w", 108_000, "top")]
    assert [(row["n"], row["top"]) for row in rows[:4]] == [(8, None)] * 3 + [(8, 1)]


def test_an_incident_outlasts_a_resize():
    alert = {"when": "window_end < 150000", "emit": "transitions"}
    _, rows, _ = changed(file(HOP, alert), file(HOP | {"size": "10s"}, alert))
    assert [(row["state"], row["window_end"]) for row in rows] == [("resolved", 150_000)]


def test_stored_panes_keep_their_width_until_they_expire():
    old, new = EACH | {"size": "40s", "panes": 4}, EACH | {"size": "20s", "panes": 10}
    gaps, rows, _ = changed(file(old), file(new))
    assert not gaps
    for row in rows:
        first = row["window_end"] - 20_000 + 1
        width = 10_000 if first < 110_000 else 2_000
        assert row["n"] == (row["window_end"] - first // width * width) // 500 + 1


def test_a_span_with_panes_takes_each_partial_from_where_it_was():
    def spans(a, b):
        total = {"op": "sum", "field": "v", "over": b}
        return file(EACH | {"panes": 20_000}, n={"op": "count", "over": a}, total=total)

    gaps, rows, _ = changed(spans("10s", "4s"), spans("6s", "6s"))
    assert gaps == [Incomplete("w", 102_000, "total")]
    assert [(row["n"], row["total"]) for row in rows] == [(12, None)] * 3 + [(12, 12)] * 196


def test_format_1_is_resized_once_the_unchanged_file_has_run():
    stored, shorter = Log(sample.read_fixture(1)["local"]["state"]), sample.pipeline(False)
    shorter["windows"] = shorter["windows"] | {"hopping": {"size": "3s", "every": "1s"}}

    def told():
        changes = Changes(plan := plan_of(shorter))
        changes.add(restored(Local(plan, "in", 0, NOW), stored))
        return changes.lines(), changes.incomplete

    lines, gaps = told()
    assert f"warning: {NO_SIZES}" in lines
    assert [gap.window for gap in gaps] == ["hopping"]
    unchanged = restored(Local(sample.plan(False), "in", 0, NOW), stored)
    assert unchanged.dirty
    stored.commit(unchanged)
    lines, gaps = told()
    assert "window hopping: state kept, from window hopping (size 8s, every 1s)" in lines
    assert not gaps
