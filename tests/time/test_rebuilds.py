"""Rebuilds with patience, and after the clock has written rows."""

import json
from collections import Counter

import pytest

from tests.engine.checks import seeded, showing
from tests.engine.fleet import Fleet, by_key
from tests.engine.test_rewriting import laid_out, last_versions
from tests.support.oracle import Event, assert_rows, recompute_regrouped
from tests.support.oracle.windows import window_of
from tests.support.seeds import seeds
from tests.time.test_mixed_traffic import missed_in_steps
from tests.time.world import HOPPING, HOUR, MINUTE, NOON, PER_EVENT, SECOND, TUMBLING, pipeline
from worker.windows.time import patience

CUMULATIVE = {"size": "1m", "every": "10s", "cumulative": True}
SESSION = {"gap": "6s"}
LISTED = {"n": {"op": "count"}, "ids": {"op": "last_k", "field": "i", "k": 1000}}
PAUSES = (11 * SECOND, 2 * MINUTE + 15 * SECOND, 3 * MINUTE, 2 * HOUR)
SEEDS = (*seeds(5), 31, 52, 62, 72)  # the last four have rare corners


def listing(window, **more):
    source = {"topic": ["in", "also"]} | more.pop("source", {})
    return pipeline(window, source=source, aggregates=LISTED, **more)


def traffic(rng, stragglers, count=90):
    """Each event is within the grace, or else a straggler."""
    events, now = [], NOON
    for i in range(count):
        now += rng.choice((300, SECOND, SECOND, 8 * SECOND))
        behind = rng.randrange(40 * SECOND if rng.random() < stragglers else 4 * SECOND)
        value = {"ts": now - behind, "k": rng.choice("abc"), "i": i}
        events.append(Event(value, timestamp=now, now=now))
    return events


def live_through(rng, file, stragglers, must_regroup=False):
    """Gives the fleet, and the events. One partition may stay empty."""
    events = traffic(rng, stragglers)
    partitions = by_key(rng, events) | ({("also", 1): []} if rng.random() < 0.4 else {})

    def layout():
        return laid_out(file, rng.randint(must_regroup, 2))

    first, targets = layout()
    with pytest.MonkeyPatch.context() as patch, showing(file):
        patch.setattr(patience, "LOOK_AHEAD", rng.choice((8, 1000)))
        fleet = Fleet(rng, first, partitions, targets)
        for _ in range(rng.randint(1, 4)):
            for _ in range(rng.randint(1, 4)):
                fleet.work(rng.choice((0, 2, 10, 40)))
                if rng.random() < 0.7:
                    fleet.pause(rng.choice(PAUSES))
            fleet.rebuild(*layout())
        fleet.finish()
    return fleet, [event.value for event in events]


def rows_of(fleet):
    return [json.loads(row) for *_, row in fleet.rows]


def reported(fleet):
    return {json.loads(letter.value)["i"] for letter in fleet.dead_letters}


@pytest.mark.parametrize("feature", ["plain", "rollup", "dedupe", "revise"])
def test_the_last_version_of_every_row_is_whole(feature):
    revised = 0
    for seed in SEEDS:
        with seeded(seed, f"whole {feature}") as rng:
            more = {
                "rollup": {"rollup": [[]]},
                "dedupe": {"source": {"dedupe": {"by": "i", "within": "20s"}}},
                "revise": {"time": {"revise": "50s"}},
            }.get(feature, {})
            file = listing(TUMBLING, **more) | {"aggregates": pipeline()["aggregates"]}
            windows = rng.sample((TUMBLING, HOPPING, CUMULATIVE), 2)
            file["windows"] = dict(zip("vw", windows, strict=True))
            fleet, events = live_through(rng, file, 0.2 * (feature == "revise"), "rollup" in file)
            if fleet.counts.late or fleet.counts.stragglers:  # a quiet source was given up
                continue
            sorted_file = file | {"time": {"field": "ts", "grace": "1d"}}
            found = list(last_versions(row for *_, row in fleet.rows).values())
            assert_rows(found, recompute_regrouped(sorted_file, {("in", 0): events}))
            revised += len(fleet.rows) - len(found)
    assert revised


@pytest.mark.parametrize("sink", [{}, {"on_empty": "row"}, {"top": {"n": 3, "by": "n"}}], ids=str)
def test_a_stepped_row_lacks_only_events_that_were_reported(sink):
    for seed in SEEDS:
        with seeded(seed, f"reported {sink}") as rng:
            window = rng.choice((TUMBLING, HOPPING, CUMULATIVE))
            file = listing(window, sink=sink)
            fleet, events = live_through(rng, file, rng.choice((0, 0.1)), "top" in sink)
            rows = list(last_versions(row for *_, row in fleet.rows).values())
            assert not sink or len(rows) == len(fleet.rows)
            rows = [row | {"ids": row["ids"] or []} for row in rows]
            assert all(row["n"] == len(set(row["ids"])) for row in rows)
            some, every = missed_in_steps(window_of(window), events, rows)
            assert every <= reported(fleet)
            assert len(some - reported(fleet)) <= fleet.counts.stragglers["w"]


@pytest.mark.parametrize("late", ["keep", "reject", "clamp", "at_once"])
def test_each_event_gets_one_row_or_is_reported(late):
    for seed in SEEDS:
        with seeded(seed, f"per event {late}") as rng:
            own = {"fields": {"own": "i"}, "sink": {"include": "own"}}
            if late == "at_once":
                file = listing(PER_EVENT | {"at_once": True}, **own)
            else:
                file = listing(PER_EVENT, time={"late": late}, **own)
            fleet, events = live_through(rng, file, rng.choice((0, 0.2)))
            written = Counter(row["own"] for row in rows_of(fleet))
            assert set(written.values()) == {1}
            assert written.keys() | reported(fleet) == {event["i"] for event in events}


def test_each_event_is_in_a_session_or_is_reported():
    for seed in SEEDS:
        with seeded(seed, "sessions") as rng:
            fleet, events = live_through(rng, listing(SESSION), 0)
            rows = rows_of(fleet)
            assert len({(row["k"], *sorted(row["ids"])) for row in rows}) == len(rows)
            counted = {id for row in rows for id in row["ids"]} | reported(fleet)
            assert len(events) - len(counted) <= fleet.counts.stragglers["w"]


@pytest.mark.parametrize(
    ("window", "sink"),
    [(HOPPING, {}), (HOPPING, {"emit": "changes"}), (PER_EVENT, {}), (SESSION, {})],
    ids=str,
)
@pytest.mark.parametrize(("targets", "empty"), [(0, {}), (2, {}), (2, {("also", 1): []})])
def test_rows_that_the_clock_wrote_are_not_written_again(window, sink, targets, empty):
    with seeded(0) as rng:
        file, _ = laid_out(listing(window, sink=sink), targets)
        events = traffic(rng, 0, 40)
        fleet = Fleet(rng, file, by_key(rng, events) | empty, targets)
        for _ in range(3):
            fleet.work(10**4)
            for _ in range(8):
                fleet.pause(2 * MINUTE)
            for writer in fleet.receivers or fleet.sources:
                writer.drain()
            fleet.rebuild(file, targets)
            expected = recompute_regrouped(file, fleet.partitions)
            assert_rows([row for *_, row in fleet.rows], expected)
        fleet.finish()
        assert len(fleet.rows) == len(expected.rows)


@pytest.mark.parametrize("targets", [0, 2])
@pytest.mark.parametrize("emit", ["all", "changes"])
def test_an_unread_event_revises_its_own_rows_or_is_reported(emit, targets):
    with seeded(0) as rng:
        file, _ = laid_out(listing(HOPPING, sink={"emit": emit}), targets)
        sent = [("a", NOON + 1), ("b", NOON + 2), ("b", NOON + 25 * SECOND), ("a", NOON + 29_000)]
        values = [{"ts": time, "k": key, "i": i} for i, (key, time) in enumerate(sent)]
        events = [Event(x, timestamp=x["ts"], now=x["ts"]) for x in values]
        fleet = Fleet(rng, file, {("in", 0): events}, targets)
        for _ in range(3):
            fleet.sources[0].advance(1)
        for _ in range(8):
            fleet.pause(2 * MINUTE)
        fleet.rebuild(file, targets)
        count = len(fleet.rows)
        fleet.finish()
    rows = [
        (x["k"], x["window_end"] - NOON, x["n"], "revised" in x) for x in rows_of(fleet)[count:]
    ]
    if emit == "all":
        assert rows == [("a", 30_000, 2, True), ("a", 40_000, 1, True), ("a", 50_000, 1, True)]
    else:  # where the clock wrote only b's change, at 30 s and at 40 s
        assert rows == [("a", 50_000, 1, False)]
        assert fleet.counts.stragglers == {"w": 1}


def watermarks(rng, source, restarts):
    """Each record's offset, with the watermark that it met."""
    while source.pending:
        offset, watermark = source.pending[0][0], source.task.bounds.watermark
        source.advance(1)
        source.drain()
        if rng.random() < restarts:
            source.restart()
        yield offset, watermark


def test_the_watermark_never_passes_what_it_was_but_does_move(monkeypatch):
    monkeypatch.setattr(patience, "LOOK_AHEAD", 20)
    for seed in seeds(3):
        with seeded(seed, "watermarks") as rng:
            file, _ = laid_out(listing(SESSION), 0)
            times = [NOON + i * SECOND + (i % 50 > 44) * 10 * MINUTE for i in range(300)]
            events = [Event({"ts": time, "k": "a"}, now=NOON + 2 * HOUR) for time in times]
            fleet = Fleet(rng, file, {("in", 0): events}, 0)
            first = dict(watermarks(rng, fleet.sources[0], rng.choice((0, 0.02))))
            fleet.rebuild(file, 0)
            (source,) = fleet.sources
            for offset, watermark in watermarks(rng, source, 0.01):
                assert watermark <= first[offset]
                if source.task.rereads_to:
                    source.task.source.watermark.look_ahead(2)
                    source.task.tick(source.now + HOUR)
            assert watermark > NOON
            assert not source.dead_letters


def test_a_leap_that_was_waiting_counts_after_two_rebuilds():
    with seeded(0) as rng:
        file, _ = laid_out(listing(TUMBLING, time={"idle": "never"}), 0)
        times = [NOON, NOON + HOUR]
        events = [Event({"ts": t, "k": "a", "i": 0}, now=NOON + 2 * HOUR) for t in times]
        fleet = Fleet(rng, file, {("in", 0): events}, 0)
        fleet.work(2)
        fleet.rebuild(file, 0)
        fleet.rebuild(file, 0)
        fleet.work(2)
        assert not fleet.rows
        fleet.pause(11 * SECOND)
        assert fleet.sources[0].task.watermark == NOON + HOUR - 5 * SECOND
        fleet.finish()
        assert [row["n"] for row in rows_of(fleet)] == [1, 1]
