"""Per-event and session windows, when events come behind the watermark or behind the clock."""

import dataclasses
import itertools
import json
from collections import defaultdict

import pytest

from tests.engine.checks import FRESH_SKETCHES, UNITS, seeded, showing
from tests.engine.harness import Regrouped, local, plan_of
from tests.engine.random_events import random_steps, with_pauses
from tests.engine.random_features import featured_pipeline
from tests.engine.random_pipelines import random_pipeline
from tests.engine.test_one_partition import check
from tests.serving.test_answers import ask
from tests.support.oracle import Event, assert_rows, recompute
from tests.support.seeds import seeds
from worker.engine.answers import Answerer
from worker.engine.entry import Receiver

NOW, MINUTE = 1_800_000_000_000, 60_000
UNSTEPPED = ("event", "last_n", "session")


def file(windows, aggregates=None, regroups=False, **time):
    return {
        "name": "disorder",
        "source": {"topic": "in", "partitioned_by_key": not regroups},
        "key": "k",
        "time": {"field": "ts", "unit": "ms"} | time,
        "windows": windows,
        "aggregates": aggregates or {"n": {"op": "count"}},
        "sink": {"topic": "out"},
    }


def events(*times):
    return [Event({"ts": time, "k": "a"}) for time in times]


def columns(rows, *names):
    return [tuple(json.loads(row)[name] for name in names) for _, row in rows]


@pytest.mark.parametrize("kind", ["session", "per-event", "readings"])
def test_rows_equal_recomputation_when_producers_pause(kind):
    for seed in seeds(25):
        with seeded(seed, f"pauses {kind}") as rng:
            unit = rng.choice(UNITS)
            pipeline = random_pipeline(rng, "session", unit, others=UNSTEPPED)
            while kind != "session" and not is_per_event(pipeline):
                pipeline = featured_pipeline(rng, kind, unit, regroups=False)
            pipeline["time"] |= {
                "idle": f"{4 * unit}ms",
                "grace": f"{rng.choice((2, 30)) * unit}ms",
            }
            steps = with_pauses(rng, random_steps(rng, unit, rng.choice((40, 120))), unit)
            with showing(pipeline):
                check(rng, pipeline, steps, FRESH_SKETCHES)


def is_per_event(pipeline):
    return all(window.get("every") == "event" for window in pipeline["windows"].values())


@pytest.mark.parametrize("late", ["keep", "reject"])
def test_a_shipper_that_pauses_for_five_minutes_loses_nothing(late):
    windows = {"1m": {"size": "1m", "every": "event"}, "30d": {"size": "30d", "every": "event"}}
    pipeline = file(windows, late=late, patience="10s") | {"serve": True}
    times = range(NOW, NOW + 330_000, 1000)
    sent = [dataclasses.replace(event, timestamp=event.value["ts"]) for event in events(*times)]
    runner = local(pipeline)
    for second in range(330):
        if second < 30:
            runner.feed(sent[second : second + 1], times[second])
        runner.tick(times[second])
        runner.drain()
        if second % 200 == 0:
            runner.restart()
    assert len(runner.rows) == 2 * 30, "the clock has written the rows that waited for grace"
    runner.feed(sent[30:], times[-1])
    [(_, _, answers)] = ask(Answerer(runner.plan), [runner.task], [("a",)])
    assert [json.loads(answer)["n"] for answer in answers] == [60, 330]
    runner.restart()
    runner.task.finish()
    runner.drain()
    runner.collect()
    assert_rows(runner.rows, recompute(pipeline, sent))
    assert not (runner.dead_letters or +runner.counts.late or +runner.counts.stragglers)


def test_a_session_that_the_clock_closed_stays_closed():
    runner = local(file({"visit": {"gap": "30s"}}, grace="0s", idle="1m"))
    runner.feed(events(NOW - 1000, NOW), NOW)
    runner.tick(NOW + 5 * MINUTE)
    runner.drain()
    runner.restart()
    runner.feed(events(NOW + 1000, NOW + 2000, NOW + 31_000), NOW + 5 * MINUTE)
    runner.restart()
    runner.task.finish()
    runner.drain()
    runner.collect()
    assert columns(runner.rows, "window_start", "n") == [(NOW - 1000, 2), (NOW + 1000, 3)]
    assert runner.counts.stragglers == {"visit": 2}


def test_each_window_judges_a_late_event_for_itself():
    windows = {name: {"size": name, "every": "event"} for name in ("10s", "1m")}
    runner = local(file(windows, grace="0s"))
    runner.feed(events(100_000, 70_000, 40_000), NOW)
    runner.drain()
    runner.collect()
    assert columns(runner.rows, "window", "window_end", "n") == [
        ("10s", 100_000, 1),
        ("1m", 100_000, 1),
        ("1m", 100_000, 2),
    ]
    assert (runner.counts.late, runner.counts.stragglers) == ({"10s": 2, "1m": 1}, {"1m": 1})
    assert runner.counts.grace_needed == 60_000
    [letter] = runner.dead_letters
    assert (letter.reason, json.loads(letter.value)["ts"]) == ("late", 40_000)


def test_a_longer_window_knows_what_the_clocks_rows_dropped():
    runner = local(file({"w": {"size": "10s", "every": "event"}}, grace="1m", idle="1m"))
    runner.feed(events(NOW - 25_000, NOW), NOW)
    runner.tick(NOW + 5 * MINUTE)
    runner.drain()
    longer = file({"w": {"size": "30s", "every": "event"}}, grace="1m", idle="1m")
    runner.restart(plan_of(longer))
    runner.feed(events(NOW + 1000, NOW + 29_000), NOW + 5 * MINUTE)
    runner.task.finish()
    runner.drain()
    assert columns(runner.rows[2:], "window_end", "n") == [(NOW + 29_000, 3)]


@pytest.mark.parametrize("kind", ["event", "session"])
def test_an_owner_whose_clock_comes_and_goes_writes_each_event_once(kind, monkeypatch):
    """What the clock takes is left to chance, so the order is read from the rows."""
    clock, own_bounds = [0], Receiver.bounds.fget

    def bounds(task):
        own = own_bounds(task)
        return own._replace(due=max(own.watermark, clock[0]))

    monkeypatch.setattr(Receiver, "bounds", property(bounds))
    window = {"size": "40ms", "every": "event"} if kind == "event" else {"gap": "9ms"}
    trail = {"seen": {"op": "tests.engine.monoids:Trail", "field": "i"}}
    pipeline = file({"w": window}, trail, regroups=True, grace="30ms", idle="never")
    pipeline["sink"] |= {"include": "i"} if kind == "event" else {}
    for seed in seeds(12):
        with seeded(seed, f"owner's clock {kind}") as rng:
            times = [4 * n - rng.randrange(30 if kind == "session" else 60) for n in range(120)]
            sent = [
                Event({"ts": time, "i": i, "k": rng.choice("ab")}, now=NOW)
                for i, time in enumerate(times)
            ]
            group = Regrouped(pipeline, {("in", 0): sent[::2], ("in", 1): sent[1::2]}, targets=1)
            while group.busy:
                clock[0] = rng.choice((clock[0], rng.randrange(500), -100))
                group.step(rng, batch=4, restarts=0.3)
            group.finish()
            rows = [json.loads(row) for _, row in group.rows]
            if kind == "event":
                assert_rows_are_true(rows, times)
            else:
                assert_sessions_are_true(rows, times)


def assert_rows_are_true(rows, times):
    assert sorted(row["i"] for row in rows) == list(range(len(times)))
    taken, ends = defaultdict(list), {}
    for row in rows:
        taken[row["k"]].append(row["i"])
        assert row["window_end"] >= max(times[row["i"]], ends.get(row["k"], times[row["i"]]))
        ends[row["k"]] = row["window_end"]
        known = sorted(taken[row["k"]], key=lambda i: (times[i], i % 2, i))
        assert row["seen"] == "".join(f"{i}," for i in known if times[i] > row["window_start"])


def assert_sessions_are_true(rows, times):
    members = [[int(i) for i in row["seen"].split(",")[:-1]] for row in rows]
    assert sorted(i for own in members for i in own) == list(range(len(times)))
    for row, own in zip(rows, members, strict=True):
        held = sorted(times[i] for i in own)
        assert (row["window_start"], row["window_end"]) == (held[0], held[-1] + 9)
        assert all(later - earlier < 9 for earlier, later in itertools.pairwise(held))


class Counting:
    """Not commutative, as far as the worker knows."""

    combines = 0

    def empty(self):
        return 0

    def unit(self, value):
        return 1

    def combine(self, a, b):
        Counting.combines += 1
        return a + b

    def finalize(self, partial):
        return partial


@pytest.mark.parametrize("settings", [{}, {"algorithm": "daba"}], ids=str)
def test_late_events_cost_the_same_in_a_longer_window(settings):
    times = [n - (n % 23 + 1) * (n % 100 == 99) for n in range(6000)]
    aggregates = {"n": {"op": f"{__name__}:Counting", "field": "ts"}}
    costs = []
    for size in (200, 2000):
        window = {"size": f"{size}ms", "every": "event"} | settings
        runner, Counting.combines = local(file({"w": window}, aggregates, grace="0s")), 0
        runner.feed(events(*times), NOW)
        runner.drain()
        costs.append(Counting.combines)
        end, count = columns(runner.rows, "window_end", "n")[-1]
        assert count == sum(time > end - size for time in times)
    assert costs[1] < 1.5 * costs[0]
