"""With default settings, no wrong clock, outage or backlog makes good events late."""

import random

import pytest

from tests.engine.harness import plan_of
from tests.state.common import restored
from tests.time.world import DAY, HOUR, MINUTE, PER_EVENT, SECOND, TUMBLING, World, pipeline
from worker.engine.entry import Local

EACH_SECOND = {"size": "1s"}
layouts = pytest.mark.parametrize("partitions", [None, 1], ids=["local", "regrouped"])
WRONG = {
    "one": {600},
    "the first": {0},
    "a burst": set(range(2999, 3299)),
    "every tenth": set(range(0, 3600, 10)),
}


def new_world(definition, look_ahead=None, **options):
    world = World(definition, **options)
    for source in world.sources if look_ahead else ():
        source.task.source.watermark.look_ahead(look_ahead)
    return world


@pytest.mark.parametrize("stamps", ["right", "as wrong", "of loading"])
@pytest.mark.parametrize("ahead", [3 * MINUTE, 50 * MINUTE, DAY])
@pytest.mark.parametrize("wrong", WRONG)
def test_events_far_ahead_in_a_backlog_make_none_late(wrong, ahead, stamps):
    world = new_world(pipeline(TUMBLING), look_ahead=700, fetch=100)
    start = world.now - 2 * DAY
    for number in range(3700):
        right = start + number * SECOND
        time = right + ahead * (number in WRONG[wrong])
        world.send(time, timestamp={"right": right, "as wrong": time}.get(stamps))
        if number == 3599:
            world.turn()
            assert world.written_to > start + 40 * MINUTE, "the look-ahead is bounded"
            world.run(20 * SECOND)
            assert world.written_to >= start + 3590 * SECOND
    world.assert_exact()
    assert not world.revised


def test_a_fast_device_is_not_followed_once_the_others_have_reached_its_first_events():
    world = new_world(pipeline(TUMBLING), look_ahead=2000, fetch=100)
    for number in range(6000):
        world.send(world.now - DAY + 200 * number + MINUTE * (number % 10 == 0))
        if number == 4999:
            world.run(20 * SECOND)
    world.assert_exact()


@pytest.mark.parametrize("where", [{}, {"where": "k != 'fast'"}], ids=["kept", "dropped"])
@pytest.mark.parametrize("transit", [6, 16, 20, 90])
@pytest.mark.parametrize("share", [1, 30], ids=["rare", "chatty"])
def test_a_fast_device_makes_no_event_in_transit_late(where, transit, share):
    world = World(pipeline(EACH_SECOND, source=where))

    def produce():
        for _ in range(share if world.now // SECOND % 5 == 1 else 0):
            world.send(world.now + 10 * MINUTE, key="fast")
        world.send(world.now - transit * SECOND)

    world.run(MINUTE, produce)
    assert world.written_to == world.now - (transit + 5) * SECOND, "nor does it delay their rows"
    world.assert_exact()


@layouts
@pytest.mark.parametrize("outage", [30 * SECOND, 5 * MINUTE])
@pytest.mark.parametrize("read", ["live", "in small fetches", "as a backlog", "with a restart"])
def test_producers_that_flush_one_after_another_lose_nothing(partitions, outage, read):
    fetch = 1 if read == "in small fetches" else 1000
    world = World(pipeline(EACH_SECOND), partitions=partitions, fetch=fetch)
    sent_to = dict.fromkeys("abc", world.now)

    def produce(keys):
        for key in keys:
            for time in range(sent_to[key] + SECOND, world.now + 1, SECOND):
                world.send(time, key=key, timestamp=time)
            sent_to[key] = world.now

    def run(duration, keys):
        for _ in range(duration // SECOND):
            world.now += SECOND
            produce(keys)
            if read != "as a backlog":
                world.turn()

    run(20 * SECOND, "abc")
    world.go_away(outage)
    run(4 * SECOND, "a")
    if read == "with a restart":
        world.restart()
    run(5 * SECOND, "ab")
    run(20 * SECOND, "abc")
    world.run(20 * SECOND, lambda: produce("abc"))
    assert world.written_to == world.now - 5 * SECOND
    world.assert_exact()
    assert not world.revised


@pytest.mark.parametrize("sink", [{}, {"emit": "changes"}], ids=str)
@pytest.mark.parametrize("had_events", [False, True], ids=["empty", "quiet"])
def test_old_events_in_one_partition_wake_the_others(sink, had_events):
    world = new_world(pipeline(TUMBLING, sink=sink), look_ahead=50, partitions=2, fetch=40)
    start = world.now - DAY
    for partition in (0, 1) if had_events else ():
        world.send(start - HOUR, partition, timestamp=start - HOUR)
    world.run(10 * MINUTE, step=20 * SECOND)
    for partition in (0, 1):
        for time in range(start, start + 5 * MINUTE, SECOND):
            world.send(time + partition, partition, timestamp=time)
        world.run(9 * SECOND)
    world.run(20 * SECOND)
    assert world.written_to == start + 290 * SECOND
    world.assert_exact()
    assert not world.revised


@layouts
@pytest.mark.parametrize("window", [EACH_SECOND, PER_EVENT], ids=["stepped", "per event"])
@pytest.mark.parametrize("disorder", [1, 4000])
def test_steady_traffic_waits_no_longer_than_with_no_patience(partitions, window, disorder):
    def rows_with(patience):
        world, rng = World(pipeline(window, {"patience": patience}), partitions), random.Random(1)
        world.run(3 * MINUTE, lambda: world.send(world.now - rng.randrange(disorder)))
        return world.rows

    assert len(rows_with("10s")) > 90
    assert rows_with("10s") == rows_with("0s")


@layouts
@pytest.mark.parametrize("gap", [6, 9, 15, 60])
def test_sparse_traffic_waits_at_most_twice_the_patience_longer(partitions, gap):
    def moments_with(patience):
        world = World(pipeline(EACH_SECOND, {"patience": patience, "idle": "never"}), partitions)
        for _ in range(8):
            world.send(world.now)
            world.run(gap * SECOND)
        world.run(20 * SECOND)
        return [moment for moment, _ in world.rows]

    delays = [a - b for a, b in zip(moments_with("10s"), moments_with("0s"), strict=True)]
    assert len(delays) == 7 and 0 <= min(delays) <= max(delays) <= 20 * SECOND


@pytest.mark.parametrize(
    ("clocks", "behind"),
    [
        ({"a": 0, "slow": -20 * MINUTE}, 5 * SECOND),
        ({"slow": -20 * MINUTE, "slower": -20 * MINUTE, "a": 0}, 21 * MINUTE),
        ({"a": 10 * MINUTE, "b": 10 * MINUTE}, 25 * SECOND),
    ],
    ids=["one is slow", "most are slow", "all are fast"],
)
def test_rows_keep_coming_whatever_the_clocks(clocks, behind):
    world = World(pipeline(EACH_SECOND))

    def produce():
        for key, skew in clocks.items():
            world.send(world.now + skew, key=key, timestamp=world.now + skew)

    world.run(12 * MINUTE, produce)
    assert world.written_to >= world.now - behind


def test_a_clock_that_has_stopped_does_not_hold_the_others_for_ever():
    world = World(pipeline(EACH_SECOND))
    stopped = world.now - DAY

    def produce():
        for time in (stopped, stopped, world.now):
            world.send(time)

    world.run(2 * MINUTE, produce)
    assert world.written_to == world.now - 5 * SECOND


@layouts
@pytest.mark.parametrize("interrupt", [World.restart, World.disturb], ids=["restore", "outage"])
def test_a_leap_is_kept_and_its_wait_starts_again(partitions, interrupt):
    world = World(pipeline(TUMBLING, {"idle": "never"}), partitions)
    for minutes in (50, 40, 30):
        world.send(world.now - minutes * MINUTE)
    world.run(9 * SECOND)
    interrupt(world)
    world.run(9 * SECOND)
    assert not world.rows
    world.run(SECOND)
    assert len(world.rows) == 2


def test_a_leap_that_was_waiting_counts_at_once_under_a_file_with_no_patience():
    world = World(pipeline(TUMBLING))
    world.send(world.now - HOUR)
    world.turn()
    (source,) = world.sources
    source.commit()
    plan = plan_of(pipeline(TUMBLING, {"patience": "0s"}, {"partitioned_by_key": True}))
    task = restored(Local(plan, "in", 0, world.now), source.log.read())
    assert (source.task.watermark, task.watermark) == (None, world.now - HOUR - 5 * SECOND)
