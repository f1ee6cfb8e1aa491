"""Whatever producers do, the last version of a row lacks exactly the events that were reported."""

import json
from collections import Counter

import pytest

from tests.engine.checks import seeded, showing
from tests.support.oracle.windows import window_of
from tests.support.seeds import seeds
from tests.time.world import HOUR, MINUTE, SECOND, World, pipeline

WINDOWS = [
    {"size": "10s"},
    {"size": "1m", "every": "10s"},
    {"size": "10m", "every": "1m"},
    {"size": "5m", "every": "30s", "cumulative": True},
    {"size": "2m", "every": "event"},
]
SKEWS = (0, 0, 0, 0, -3 * SECOND, -20 * SECOND, -4 * MINUTE, 10 * MINUTE)


class Producer:
    def __init__(self, rng, world):
        self.rng, self.world, self.held, self.paused_to = rng, world, [], 0
        self.skew, self.rate = rng.choice(SKEWS), rng.choice((0.05, 0.5, 1))
        self.partition, self.stamps = rng.randrange(len(world.sources)), rng.random() < 0.5

    def produce(self):
        rng, world = self.rng, self.world
        if rng.random() < self.rate:
            is_wild = rng.random() < 0.02
            self.held.append(world.now + self.skew - rng.randrange(2000) + is_wild * 30 * MINUTE)
        if rng.random() < 0.02:
            self.paused_to = world.now + rng.choice((8 * SECOND, MINUTE, 6 * MINUTE, 2 * HOUR))
        if world.now >= self.paused_to:
            self.flush()

    def flush(self):
        for time in self.held:
            stamp = time if self.stamps else None
            self.world.send(time, self.partition, self.rng.choice("abc"), stamp)
        self.held.clear()


def live_through(rng, world):
    producers = [Producer(rng, world) for _ in range(rng.randint(1, 4))]
    unread_to = 0
    for _ in range(120):
        world.now += rng.choice((SECOND,) * 12 + (20 * SECOND,) * 3 + (3 * MINUTE, 25 * MINUTE))
        for producer in producers:
            producer.produce()
        if rng.random() < 0.02:
            unread_to = world.now + 5 * MINUTE
        if world.now < unread_to:
            world.disturb()
            continue
        if rng.random() < 0.1:
            interrupt(rng, world)
        world.turn(rng.choice((1, 100)))
    for producer in producers:
        producer.flush()
    world.finish()


def interrupt(rng, world):
    """A restart, with some of the due rows written."""
    for source in world.sources:
        if not any(world.unread):
            source.tick(world.now)
        source.restart()
    for writer in world.writers:
        if world.group:
            writer.advance(writer.pending)
        writer.take(rng.choice((1, 2, 7)))
        writer.restart()


def missed_in_steps(window, events, rows):
    """The events that some row lacks, and those that every row does."""
    held = {(row["k"], row["window_end"]): set(row["ids"]) for row in rows}
    some, every = set(), set()
    for event in events:
        found = [event["i"] in held.get((event["k"], end), ()) for end in window.ends(event["ts"])]
        some |= set() if all(found) else {event["i"]}
        every |= set() if any(found) else {event["i"]}
    return some, every


def missed_per_event(events, rows):
    """The events that a row of a later one lacks, and those that have no row."""
    assert len({row["own"] for row in rows}) == len(rows)
    some = {
        event["i"]
        for row in rows
        for event in events
        if event["k"] == row["k"] and row["window_start"] < event["ts"] < events[row["own"]]["ts"]
        if event["i"] not in row["ids"]
    }
    return some, {event["i"] for event in events} - {row["own"] for row in rows}


@pytest.mark.parametrize("partitions", [None, 3], ids=["local", "regrouped"])
@pytest.mark.parametrize("sink", [{}, {"on_empty": "row"}, {"top": {"n": 3, "by": "n"}}], ids=str)
def test_rows_equal_recomputation_but_for_the_events_that_were_reported(partitions, sink):
    revised = 0
    for seed in seeds(6 if sink else 16):
        with seeded(seed, f"mixed {partitions} {sink}") as rng:
            spec = rng.choice(WINDOWS[:-1] if sink else WINDOWS)
            aggregates = {"n": {"op": "count"}, "ids": {"op": "last_k", "field": "i", "k": 1000}}
            window = window_of(spec)
            own = {"fields": {"own": "i"}, "sink": {"include": "own"}} if window.per_event else {}
            definition = pipeline(spec, aggregates=aggregates, **{"sink": sink} | own)
            world = World(definition, partitions, fetch=rng.choice((3, 1000)))
            with showing(definition):
                live_through(rng, world)
                check(world, window)
            revised += len(world.revised)
    assert bool(revised) != bool(sink)


def check(world, window):
    events, counts = world.sent, world.counts
    rows = [row for _, row in world.rows] if window.per_event else world.last_versions()
    for row in rows:
        ids = row["ids"] = row["ids"] or []
        assert row["n"] == len(set(ids)) == len(ids)
        for event in (events[id] for id in ids):
            time = event["ts"] - window.per_event
            assert event["k"] == row["k"] and row["window_start"] <= time < row["window_end"]
    if window.per_event:
        some, every = missed_per_event(events, rows)
        assert len(some - every) <= counts.stragglers["w"]
    else:
        some, every = missed_in_steps(window, events, rows)
        assert len(some - every) == counts.stragglers["w"]
    assert len(every) == counts.late["w"]
    assert Counter(json.loads(each.value)["i"] for each in world.dead_letters) == Counter(every)
