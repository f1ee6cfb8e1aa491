"""`lookback` keeps one reading, outlives changes, and says when a step is lost."""

import json

import pytest

from tests.engine.checks import seeded
from tests.engine.fleet import Fleet
from tests.engine.harness import local, plan_of
from tests.history.jobs import replay, write_lines
from tests.support.oracle import Event, assert_rows, recompute
from tests.support.seeds import seeds
from worker.windows.stepped import lost_steps

NOW = 1_767_225_600_000
SECOND, MINUTE, HOUR = 1000, 60_000, 3_600_000
WINDOWS = {
    "tumbling": {"size": "1m"},
    "hopping": {"size": "1m", "every": "20s"},
    "cumulative": {"size": "1m", "every": "20s", "cumulative": True},
    "event": {"size": "1m", "every": "event"},
}
kinds = pytest.mark.parametrize("kind", WINDOWS)


def meter(kind="tumbling", lookback=None, **more):
    options = {"lookback": lookback} if lookback else {}
    return {
        "name": "meter",
        "source": {"topic": "in", "partitioned_by_key": True},
        "key": "k",
        "time": {"field": "ts", "grace": "0s", "idle": "never"},
        "windows": {"w": WINDOWS[kind]},
        "aggregates": {
            "rose": {"op": "increase", "field": "v", **options},
            "level": {"op": "time_weighted_mean", "field": "g", **options},
            "values": {"op": "distinct", "field": "tag", "exact": True},
        },
        "sink": {"topic": "out"},
    } | more


def event(after, key="a", **fields):
    return Event({"ts": NOW + after, "k": key, **fields}, now=NOW + after)


def give(runner, *events):
    for each in events:
        runner.feed([each], each.now)
        runner.drain()
        runner.commit()


def finished(runner):
    runner.task.finish()
    runner.drain()
    runner.collect()
    return runner.rows


def column(rows, name, key="a"):
    return [row.get(name) for row in (json.loads(value) for _, value in rows) if row["k"] == key]


def held(runner):
    return sum(windows.store.held for windows in runner.task.windowing.keyed)


@kinds
def test_a_busy_meter_holds_no_more_than_with_a_short_lookback(kind):
    most = {}
    for lookback in ("1s", "1d"):
        runner, sizes = local(meter(kind, lookback)), []
        for n in range(600):
            # The gauge is read once, so its last reading lies far before the counter's.
            give(runner, event(5 * SECOND * n, v=n, **({} if n else {"g": 7})))
            sizes.append((held(runner), runner.log.size))
        most[lookback] = [max(each) for each in zip(*sizes, strict=True)]
    assert column(runner.rows, "level")[-1] == 7
    assert most["1d"][0] <= most["1s"][0] + 2
    assert most["1d"][1] <= most["1s"][1] + 16 * 1024  # a log is not rewritten for less


@kinds
def test_a_quiet_key_keeps_only_its_last_readings_and_then_nothing(kind):
    runner = local(meter(kind))
    give(runner, *(event(5 * SECOND * n, v=n, g=n, tag=f"tag-{n}") for n in range(10)))
    give(runner, event(51 * SECOND, tag="tag-last"), event(HOUR, "b"))
    assert held(runner) == 2
    runner.restart(plan_of(meter(kind, "25h")))  # which writes all the state again
    give(runner, event(2 * HOUR, "b"), event(3 * HOUR, "b"))
    runner.restart(plan_of(meter(kind, "26h")))
    runner.commit()
    assert not any(b"tag-" in value for value in runner.log.read().values())
    give(runner, event(27 * HOUR, "b"))
    assert (runner.task.keys, held(runner)) == (1, 1)


@pytest.mark.parametrize(
    "sink",
    [
        {},
        {"emit": "changes"},
        {"emit": "changes", "on_empty": "fill", "fill_for": "2d"},
        {"emit": "transitions", "when": "level > 5", "on_empty": "fill", "fill_for": "2d"},
    ],
    ids=str,
)
def test_a_quiet_key_is_not_visited_at_every_step(sink):
    pipeline = meter("hopping", sink={"topic": "out", **sink})
    runner, events = local(pipeline), [event(SECOND, v=1, g=7), event(72 * HOUR, "b")]
    runner.feed(events, events[-1].now)
    visits = 0
    while runner.task.rows_due:
        runner.take(1)
        visits += 1
    assert visits < 15
    assert_rows(finished(runner), recompute(pipeline, runner.history))


@kinds
def test_a_longer_lookback_keeps_the_state_for_that_long(kind):
    runner = local(meter(kind, "5m"))
    give(runner, event(SECOND, v=100), event(2 * MINUTE, "b", v=1))
    runner.restart(plan_of(meter(kind)))
    give(runner, event(HOUR, "b", v=2), event(2 * HOUR, "b", v=3))
    runner.restart()
    give(runner, event(3 * HOUR + SECOND, v=130))
    assert column(finished(runner), "rose")[-1] == 30
    assert None not in column(runner.rows, "rose")
    assert not (runner.counts.incomplete or runner.counts.unusable)


@kinds
def test_a_new_aggregate_is_null_for_one_window_and_counts_the_step_that_it_lacks(kind):
    runner = local(meter(kind, aggregates={"n": {"op": "count"}}))
    give(runner, event(SECOND, v=100))
    runner.restart(plan_of(meter(kind)))
    give(runner, event(15 * MINUTE + SECOND, v=200), event(30 * MINUTE + SECOND, v=350))
    assert [x for x in dict.fromkeys(column(finished(runner), "rose")) if x is not None] == [0, 150]
    assert max(gap.until for gap in runner.counts.incomplete) <= NOW + 2 * MINUTE
    assert runner.counts.unusable == {"rose": 1}
    assert any("does not go back" in each for each in runner.counts.warnings)


@kinds
def test_a_rebuild_finds_a_reading_from_hours_before(kind):
    events = [event(hours * HOUR + SECOND, v=hours**2) for hours in (0, 1, 30, 31, 36, 50, 51)]
    pipeline = meter(kind, time={"field": "ts", "grace": "0s", "idle": "never", "max_ahead": "0s"})
    with seeded(0, kind) as rng:
        fleet = Fleet(rng, pipeline, {("in", 0): events}, 0)
        fleet.work(5)
        fleet.rebuild(pipeline, 0)
        fleet.finish()
    assert_rows([row for *_, row in fleet.rows], recompute(pipeline, events))


@kinds
def test_a_reading_after_too_long_a_silence_is_counted_once_and_logged(kind):
    runner = local(meter(kind, "5m"))
    give(runner, *(event(n * 15 * MINUTE + SECOND, v=100 * n) for n in range(4)))
    give(runner, event(HOUR, "new", v=5, g=1))
    assert set(column(finished(runner), "rose")) == {0}
    assert runner.counts.unusable == {"rose": 3}
    [warning] = [each for each in runner.counts.warnings if each.startswith("rose")]
    assert "older than lookback (5m)" in warning


@kinds
def test_rows_and_lost_steps_equal_recomputation(kind):
    """Each aggregate's last reading lies in an item of its own, and often far back."""
    for seed in seeds(8):
        with seeded(seed, kind) as rng:
            lookbacks = [rng.choice(("30s", "2m", "10m", "1d")) for _ in range(3)]
            aggregates = {
                "rose": {"op": "increase", "field": "v"},
                "rare": {"op": "increase", "field": "v", "where": "v % 7 == 0"},
                "level": {"op": "time_weighted_mean", "field": "g"},
            }
            for aggregate, lookback in zip(aggregates.values(), lookbacks, strict=True):
                aggregate["lookback"] = lookback
                if kind in ("hopping", "event") and rng.random() < 0.4:
                    aggregate["over"] = "20s"
            pipeline, after = meter(kind, aggregates=aggregates), 0
            runner, restarts = local(pipeline), seed % 2 * 0.2
            for n in range(120):
                after += rng.choice((0, 1, 1, 2, 3, 5, 20, 200)) * SECOND
                fields = {name: n for name in "vg" if rng.random() < 0.5}
                runner.feed([event(after, rng.choice("aaab"), **fields)], NOW + after)
                runner.fidget(rng, restarts)
            expected = recompute(pipeline, runner.history)
            assert_rows(finished(runner), expected)
            assert restarts or +runner.counts.unusable == expected.lost_steps


@kinds
def test_labels_are_answered_from_a_reading_of_hours_before(kind, tmp_path):
    events = [event(hours * HOUR + SECOND, v=hours**2, g=hours) for hours in (0, 5, 9, 40)]
    labels = [{"k": "a", "ts": NOW + hours * HOUR + 2 * SECOND} for hours in (5, 7, 9, 35, 40)]
    files = write_lines(tmp_path / "events.jsonl", [each.value for each in events]), "--at"
    rows, _ = replay(
        tmp_path, *files, write_lines(tmp_path / "at.jsonl", labels), pipeline=meter(kind)
    )
    assert [row["rose"] for row in rows] == [25, 0, 56, 0, 0]
    assert [rows[1]["level"], rows[3]["level"]] == [5, None]


def test_the_memory_of_lapsed_readings_is_bounded_and_keeps_some_of_every_age(monkeypatch):
    monkeypatch.setattr(lost_steps, "MOST_KEYS", 100)
    lost = lost_steps.LostSteps()
    for n in range(200):
        lost.lapse("slot", f"key {n}", 5)
    known = [n for n in range(200) if lost.had_reading("slot", f"key {n}", 6)]
    assert len(known) <= 100
    assert known[0] < 10 < 190 < known[-1]
