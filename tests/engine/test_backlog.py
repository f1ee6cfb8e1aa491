"""`at_once` rows over a regrouped backlog are those of a sorted replay."""

import json
import random

import pytest

from tests.engine.checks import FRESH_SKETCHES, seeded, showing
from tests.engine.fleet import Fleet
from tests.engine.random_features import featured_pipeline
from tests.support.oracle import Event, assert_rows, recompute
from tests.support.seeds import seeds
from worker.engine.tasks import Receiver
from worker.times import FOREVER, NEVER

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


class Backlogged(Fleet):
    """The test says how far the partitions with a backlog have come."""

    def __init__(self, monkeypatch, *arguments):
        super().__init__(*arguments)
        self.bound, own_bounds = NEVER, Receiver.bounds.fget
        bounds = property(lambda task: own_bounds(task)._replace(backlog=self.bound))
        monkeypatch.setattr(Receiver, "bounds", bounds)

    def deliver(self):
        for runner in self.runners:
            if runner in self.receivers and runner.pending:
                runner.advance(runner.pending)
            runner.commit()
        unfinished = (each for each in self.sources if each.pending)
        self.bound = min(
            (each.task.source.watermark.newest for each in unfinished), default=FOREVER
        )

    def rebuild(self, pipeline, targets):
        super().rebuild(pipeline, targets)
        self.bound = NEVER

    def finish(self):
        self.work(10**4)
        self.deliver()
        super().finish()

    @property
    def written(self):
        return [row for *_, row in self.rows]


def in_order(partitions):
    events = [event for place in sorted(partitions) for event in partitions[place]]
    return sorted(events, key=lambda event: event.value["ts"])


def test_one_payment_every_two_hours_on_four_partitions(monkeypatch):
    payments = [Event({"ts": 2 * HOUR * i, "k": "card", "i": i}, now=NOW) for i in range(720)]
    partitions = {("in", number): payments[number::4] for number in range(4)}
    fleet = Backlogged(monkeypatch, random.Random(0), PAYMENTS, partitions, 1)
    for source in fleet.sources:
        assert not fleet.rows
        source.advance(100 if source is fleet.sources[-1] else 180)
        fleet.deliver()
    fleet.receivers[0].drain()
    assert len(fleet.receivers[0].rows) == 399, "those before the last partition's newest"
    fleet.finish()
    rows = map(json.loads, fleet.written)
    assert [(row["i"], row["window_end"], row["n"]) for row in rows] == [
        (i, 2 * HOUR * i, 1) for i in range(720)
    ]


@pytest.mark.parametrize("rebuilds", [False, True], ids=["restarted", "rebuilt"])
def test_rows_are_those_of_a_sorted_replay(rebuilds):
    for seed in seeds(12):
        with seeded(seed, f"backlog {rebuilds}") as rng, pytest.MonkeyPatch.context() as patch:
            pipeline = featured_pipeline(rng, "per-event", 10, regroups=True) | {"key": "k"}
            pipeline["time"] |= {"field": "ts", "unit": "ms"}
            aggregates = pipeline["aggregates"].items()
            pipeline["aggregates"] = {name: x for name, x in aggregates if "lookback" not in x}
            for window in pipeline["windows"].values():
                window["at_once"] = True
            partitions = {("in", 0): [], ("also", 1): [], ("in", 2): []}
            for i in range(120):
                value = {"ts": i // 3 * 7, "k": rng.choice("abc"), "i": i, "v": rng.randrange(9)}
                event = Event(value | {"u": f"u{i % 7}"}, timestamp=value["ts"] + 1, now=NOW)
                rng.choice(list(partitions.values())).append(event)
            with showing(pipeline):
                fleet = Backlogged(patch, rng, pipeline, partitions, rng.choice((1, 2)))
                for _ in range(6):
                    fleet.work(rng.randrange(12))
                    rng.choice(fleet.receivers).restart()
                    if rng.random() < 0.7:
                        fleet.deliver()
                    else:
                        fleet.bound = NEVER
                    if rebuilds and rng.random() < 0.4:
                        fleet.rebuild(pipeline, rng.choice((1, 2)))
                fleet.finish()
                expected = recompute(pipeline, in_order(partitions), ops=FRESH_SKETCHES)
                assert_rows(fleet.written, expected)


def test_a_partitions_events_keep_their_order_and_the_state_that_they_need(monkeypatch):
    """One waits behind a later one, while the watermark goes far past it."""

    def payment(key, minute):
        return Event({"ts": minute * MINUTE, "k": key, "i": minute}, now=NOW)

    pipeline = PAYMENTS | {"time": PAYMENTS["time"] | {"grace": "3000m"}}
    partitions = {
        ("in", 0): [payment("b", 30), payment("b", 6000)],
        ("in", 1): [payment("a", 3000), payment("b", 60), payment("a", 5900)],
    }
    fleet = Backlogged(monkeypatch, random.Random(0), pipeline, partitions, 1)
    fleet.bound = HOUR
    for source in fleet.sources:
        source.advance(3)
        source.commit()
    (owner,) = fleet.receivers
    owner.advance(owner.pending)
    owner.drain()
    owner.restart()
    assert (len(owner.rows), owner.task.waiting) == (1, 4)
    assert owner.task.watermark > 40 * HOUR
    fleet.finish()
    rows = [(row["i"], row["n"]) for row in map(json.loads, fleet.written)]
    assert rows == [(30, 1), (3000, 1), (60, 2), (5900, 1), (6000, 1)]


def test_a_rebuild_knows_which_of_a_records_events_had_their_rows(monkeypatch):
    pipeline = PAYMENTS | {"source": {"topic": "in", "explode": "all"}, "key": "all.k"}
    pipeline |= {"time": {"field": "all.ts", "unit": "ms"}, "sink": {"topic": "out"}}
    record = Event({"all": [{"ts": time, "k": "a"} for time in (10, 20, 30)]}, now=NOW)
    fleet = Backlogged(monkeypatch, random.Random(0), pipeline, {("in", 0): [record]}, 1)
    fleet.sources[0].advance(1)
    fleet.deliver()
    fleet.bound = 25
    monkeypatch.setattr(fleet, "_rewind", lambda *_: None)
    fleet.rebuild(pipeline, 1)
    assert len(fleet.rows) == 2
    fleet.finish()
    assert [json.loads(row)["n"] for row in fleet.written] == [1, 2, 3]
