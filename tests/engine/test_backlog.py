"""`at_once` rows over a regrouped backlog are those of a sorted replay."""

import json
import random

import pytest

from tests.engine.checks import FRESH_SKETCHES, seeded, showing
from tests.engine.fleet import Fleet
from tests.engine.random_features import featured_pipeline
from tests.support.oracle import Event, assert_rows, recompute
from tests.support.seeds import seeds

NOW, MINUTE, HOUR = 1_800_000_000_000, 60_000, 3_600_000
PAYMENTS = {
    "name": "backlog",
    "source": {"topic": "in"},
    "key": "k",
    "time": {"field": "ts", "unit": "ms"},
    "windows": {"1h": {"size": "1h", "every": "event", "at_once": True}},
    "aggregates": {"n": {"op": "count"}},
    "sink": {"topic": "out", "include": "i"},
}


def deliver(fleet):
    """The owners get all that the sources have read."""
    for runner in fleet.runners:
        if runner in fleet.receivers and runner.pending:
            runner.advance(runner.pending)
        runner.commit()


def finished(fleet):
    fleet.finish()
    return [json.loads(row) for *_, row in fleet.rows]


def in_order(partitions):
    events = [event for place in sorted(partitions) for event in partitions[place]]
    return sorted(events, key=lambda event: event.value["ts"])


def test_one_payment_every_two_hours_on_four_partitions():
    payments = [Event({"ts": 2 * HOUR * i, "k": "card", "i": i}, now=NOW) for i in range(720)]
    partitions = {("in", number): payments[number::4] for number in range(4)}
    fleet = Fleet(random.Random(0), PAYMENTS, partitions, 1)
    for source in fleet.sources:
        assert not fleet.receivers[0].rows
        source.advance(100 if source is fleet.sources[-1] else 180)
        deliver(fleet)
    assert len(fleet.receivers[0].rows) == 399, "those before the last partition's newest"
    rows = finished(fleet)
    assert [(row["i"], row["window_end"], row["n"]) for row in rows] == [
        (i, 2 * HOUR * i, 1) for i in range(720)
    ]


@pytest.mark.parametrize("rebuilds", [False, True], ids=["restarted", "rebuilt"])
def test_rows_are_those_of_a_sorted_replay(rebuilds):
    for seed in seeds(12):
        with seeded(seed, f"backlog {rebuilds}") as rng:
            pipeline = featured_pipeline(rng, "per-event", 10, regroups=True) | {"key": "k"}
            pipeline["time"] |= {"field": "ts", "unit": "ms"}
            aggregates, ordered = pipeline["aggregates"].items(), ("increase", "time_weighted_mean")
            pipeline["aggregates"] = {name: x for name, x in aggregates if x["op"] not in ordered}
            for window in pipeline["windows"].values():
                window["at_once"] = True
            partitions = {("in", 0): [], ("also", 1): [], ("in", 2): []}
            for i in range(120):
                value = {"ts": i // 3 * 7, "k": rng.choice("abc"), "i": i, "v": rng.randrange(9)}
                event = Event(value | {"u": f"u{i % 7}"}, timestamp=value["ts"] + 1, now=NOW)
                rng.choice(list(partitions.values())).append(event)
            with showing(pipeline):
                fleet = Fleet(rng, pipeline, partitions, rng.choice((1, 2)))
                for _ in range(6):
                    fleet.work(rng.randrange(12))
                    rng.choice(fleet.receivers).restart()
                    if rng.random() < 0.5:
                        deliver(fleet)
                    if rebuilds and rng.random() < 0.4:
                        fleet.rebuild(pipeline, rng.choice((1, 2)))
                expected = recompute(pipeline, in_order(partitions), ops=FRESH_SKETCHES)
                assert_rows(finished(fleet), expected)


def test_a_partitions_events_keep_their_order_and_the_state_that_they_need():
    """One waits behind a later one, while the watermark goes far past it."""

    def payments(key, *minutes):
        return [Event({"ts": at * MINUTE, "k": key, "i": at}, now=NOW) for at in minutes]

    pipeline = PAYMENTS | {"time": PAYMENTS["time"] | {"grace": "3000m"}}
    partitions = {
        ("in", 0): payments("b", 30, 6000),
        ("in", 1): [*payments("a", 3000), *payments("b", 60), *payments("a", 5900)],
        ("in", 2): payments("c", 40, 41, 7000),
    }
    fleet = Fleet(random.Random(0), pipeline, partitions, 1)
    for source, count in zip(fleet.sources, (2, 3, 2), strict=True):
        source.advance(count)
    deliver(fleet)
    (owner,) = fleet.receivers
    owner.restart()  # it now waits to hear from all three again
    fleet.sources[2].advance(1)
    fleet.sources[2].commit()
    owner.advance(owner.pending)
    owner.drain()
    owner.restart()
    assert (len(owner.rows), owner.task.waiting, owner.task.watermark) == (1, 7, 2900 * MINUTE)
    rows = [(row["i"], row["n"]) for row in finished(fleet)]
    assert rows == [(30, 1), (40, 1), (41, 2), (3000, 1), (60, 2), (5900, 1), (6000, 1), (7000, 1)]


def test_a_rebuild_knows_which_of_a_records_events_had_their_rows(monkeypatch):
    pipeline = PAYMENTS | {"source": {"topic": "in", "explode": "all"}, "key": "all.k"}
    pipeline |= {"time": {"field": "all.ts", "unit": "ms"}, "sink": {"topic": "out"}}

    def record(key, *times):
        return Event({"all": [{"ts": time, "k": key} for time in times]}, now=NOW)

    slow = [record("b", 25, 26), record("b", 40)]
    fleet = Fleet(
        random.Random(0), pipeline, {("in", 0): [record("a", 10, 20, 30)], ("in", 1): slow}, 1
    )
    for source in fleet.sources:
        source.advance(1)
    deliver(fleet)
    monkeypatch.setattr(fleet, "_rewind", lambda *_: None)  # it can't see the elements' times
    fleet.rebuild(pipeline, 1)
    assert len(fleet.rows) == 2
    assert [row["window_end"] for row in finished(fleet)] == [10, 20, 25, 26, 30, 40]
