"""The clock writes rows when event time stands still, but loses no event."""

import json

import pytest

from tests.time.world import (
    DAY,
    HOPPING,
    HOUR,
    MINUTE,
    NOON,
    PER_EVENT,
    SECOND,
    TUMBLING,
    World,
    pipeline,
)
from worker.windows.time.bounds import Bounds

layouts = pytest.mark.parametrize("partitions", [None, 1], ids=["local", "regrouped"])
CUMULATIVE = {"size": "10m", "every": "10s", "cumulative": True}
FOR_GOOD = [{"emit": "changes"}, {"on_empty": "row"}, {"top": {"n": 5, "by": "n"}}]


def seconds(rows):
    """Each as its end in seconds after noon, its key, its count, and whether it is revised."""
    return [
        ((row["window_end"] - NOON) // SECOND, row["k"], row["n"], *([True] * ("revised" in row)))
        for _, row in rows
    ]


def send_at(world, *events, partition=0):
    for second, key in events:
        world.send(NOON + second * SECOND, partition, key, timestamp=NOON + second * SECOND)


@layouts
@pytest.mark.parametrize("window", [TUMBLING, HOPPING, CUMULATIVE, PER_EVENT], ids=str)
@pytest.mark.parametrize("pause", [5 * MINUTE, 10 * HOUR], ids=["minutes", "a night"])
@pytest.mark.parametrize("restarts", [False, True])
def test_a_shipper_that_pauses_and_catches_up_in_order_loses_nothing(
    partitions, window, pause, restarts
):
    world = World(pipeline(window), partitions, fetch=50)
    world.run(25 * SECOND, lambda: world.send(world.now))
    held = range(world.now + SECOND, world.now + pause + 1, pause // 300)
    world.run(pause, step=pause // 20)
    assert world.written_to >= held[0] - SECOND
    for number, time in enumerate(held):
        world.send(time, key="ab"[number % 2], timestamp=time)
        if restarts and number % 100 == 3:
            world.turn()
            world.restart()
    world.run(MINUTE, lambda: world.send(world.now))
    assert world.written_to >= world.now - 15 * SECOND
    world.assert_exact()


@layouts
def test_only_rows_that_gain_events_come_again_and_only_once_their_ends_are_passed(partitions):
    world = World(pipeline(HOPPING, {"grace": "0s"}), partitions)
    send_at(world, (1, "a"), (1, "b"))
    world.run(5 * MINUTE, step=5 * SECOND)
    assert sorted(seconds(world.rows)) == [(end, key, 1) for end in (10, 20, 30) for key in "ab"]
    world.rows.clear()
    send_at(world, (12, "a"), (21, "c"))
    world.run(15 * SECOND)
    assert seconds(world.rows) == [(20, "a", 2, True)]
    world.restart()
    world.run(5 * MINUTE, step=5 * SECOND)
    later = sorted(seconds(world.rows[1:]))
    assert [row[:3] for row in later[:2]] == [(30, "a", 2), (30, "c", 1)]
    assert later[2:] == [(40, "a", 1), (40, "c", 1), (50, "c", 1)]
    assert len(later[0]) == 4


@layouts
@pytest.mark.parametrize("sink", [{}, *FOR_GOOD], ids=str)
def test_a_paused_backfill_goes_on_as_if_it_had_not_paused(partitions, sink):
    """The clock also writes the row of one event that is far ahead, and closes no end before it."""

    def rows_with(pause):
        world = World(pipeline(TUMBLING, sink=sink), partitions, fetch=100)
        start = NOON - DAY
        for second in [*range(50), 5000, *range(50, 100), None, *range(110, 400)]:
            if second is None:
                world.run(pause, step=15 * SECOND)
                world.restart()
            else:
                time = start + second * SECOND
                world.send(time, key=f"k{second % 3}", timestamp=time, i=second)
        world.run(20 * SECOND)
        assert world.sources[0].task.bounds == Bounds.at(start + 394 * SECOND)
        world.finish()
        assert not (world.counts.late or world.counts.stragglers)
        return sorted(json.dumps(row) for _, row in world.rows)

    assert rows_with(135 * SECOND + 15 * SECOND) == rows_with(0)


@layouts
@pytest.mark.parametrize("sink", FOR_GOOD, ids=str)
def test_rows_that_depend_on_others_are_not_written_again_and_the_events_are_reported(
    partitions, sink
):
    windows = {"short": TUMBLING, "long": HOPPING}
    world = World(pipeline(sink=sink, windows=windows, time={"grace": "0s"}), partitions)
    send_at(world, (1, "a"))
    world.run(150 * SECOND, step=5 * SECOND)
    world.restart()
    send_at(world, (5, "a"), (25, "b"), (75, "a"))
    world.finish()
    ends = [(row["window"], row["k"], row["window_end"]) for _, row in world.rows]
    assert len(set(ends)) == len(ends) and not world.revised
    assert any(window == "long" and key == "b" for window, key, _ in ends)
    counts = world.counts
    assert counts.late["short"] == 1 and counts.grace_needed == 0
    if "emit" in sink:  # the clock wrote the first row only, since the others were the same
        assert (counts.late["long"], counts.stragglers["long"], world.dead_letters) == (0, 1, [])
    else:
        assert (counts.late["long"], counts.stragglers["long"]) == (1, 1)
        (letter,) = world.dead_letters
        assert json.loads(letter.value) == world.sent[1] and "time.idle" in letter.detail


@pytest.mark.parametrize("key", "abcdef")
def test_an_event_that_misses_only_a_roll_up_row_is_reported_too(key):
    """Some of these keys have an owner whose clock has written nothing."""
    sink, time = {"emit": "changes"}, {"grace": "0s"}
    world = World(pipeline(TUMBLING, time, sink=sink, rollup=[[]]), partitions=1)
    send_at(world, (1, "a"))
    world.run(150 * SECOND, step=5 * SECOND)
    send_at(world, (5, key))
    world.finish()
    assert [row["n"] for _, row in world.rows if row["k"] is None] == [1]
    assert world.counts.stragglers == {"w": 1}


def test_readings_that_a_quiet_partition_brings_are_put_in_order():
    aggregates = {"rose": {"op": "increase", "field": "v"}}
    world = World(pipeline(HOPPING, aggregates=aggregates), partitions=2)
    held = []

    def produce():
        reading = {"time": world.now, "v": (world.now - NOON) // SECOND}
        held.append(reading) if reading["v"] % 3 else world.send(**reading)

    world.run(3 * MINUTE, produce)
    assert world.written_to > NOON + 2 * MINUTE
    for reading in held:
        world.send(partition=1, **reading)
    world.run(30 * SECOND)
    world.assert_exact()


@pytest.mark.parametrize("more", [{}, {"rollup": [[]]}], ids=str)
@pytest.mark.parametrize("had_events", [False, True], ids=["empty", "quiet"])
def test_a_partition_that_was_left_out_for_under_an_hour_loses_nothing(had_events, more):
    world = World(pipeline({"size": "5m", "every": "1m"}, **more), partitions=2)
    for partition in (0, 1)[: 1 + had_events]:
        world.send(world.now, partition)
    world.run(55 * MINUTE, lambda: world.send(world.now), step=30 * SECOND)
    assert world.written_to >= world.now - 3 * MINUTE
    world.restart()
    send_at(world, *((second, "ab"[second % 2]) for second in range(1, 3300, 45)), partition=1)
    world.run(30 * SECOND, lambda: world.send(world.now))
    assert len(world.revised) > 50
    world.assert_exact()


@pytest.mark.parametrize("had_events", [False, True], ids=["empty", "quiet"])
def test_after_an_hour_it_is_not_waited_for_and_what_it_brings_too_late_is_kept(had_events):
    source = {"explode": "parts"}
    world = World(pipeline(TUMBLING, source=source), partitions=2)
    for partition in (0, 1)[: 1 + had_events]:
        world.send(world.now, partition, parts=[1])
    for _ in range(2):
        assert not world.counts.warnings
        world.run(32 * MINUTE, lambda: world.send(world.now, parts=[1]), step=30 * SECOND)
        world.restart()
    (warning,) = world.counts.warnings
    assert "(in 1)" in warning and "an hour" in warning
    assert sum(each.task.windowing.keyed[0].entries for each in world.writers) < 10
    world.send(NOON + MINUTE, 1, parts=[1, 2, 3])
    world.run(SECOND)
    (letter,) = world.dead_letters
    assert (letter.partition, letter.elements) == (1, (0, 1, 2))
    assert json.loads(letter.value) == world.sent[-1]
    assert (world.counts.late, world.counts.grace_needed) == ({"w": 3}, 0)


def test_a_night_in_which_every_partition_is_quiet_is_not_counted_against_any():
    world = World(pipeline(TUMBLING), partitions=2)
    for partition in (0, 1):
        world.send(world.now, partition)
    world.run(10 * HOUR, step=2 * MINUTE)
    for partition in (0, 1):
        send_at(world, *((second, "a") for second in range(1, 36_000, 600)), partition=partition)
        world.run(10 * MINUTE, lambda: world.send(world.now), step=MINUTE)
    world.assert_exact()


def test_a_straggler_that_misses_rows_is_counted_with_the_grace_that_would_have_kept_it():
    world = World(pipeline({"size": "5m", "every": "10s"}))
    world.run(5 * MINUTE, lambda: world.send(world.now))
    for _ in range(10):
        world.send(world.now - 4 * MINUTE)
    world.run(SECOND)
    counts = world.counts
    assert (counts.stragglers, counts.late, counts.grace_needed) == ({"w": 10}, {}, 4 * MINUTE)
