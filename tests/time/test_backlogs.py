"""Which source partitions regrouped `at_once` rows wait for."""

import pytest

from tests.time.world import HOUR, MINUTE, SECOND, World, pipeline

AT_ONCE = {"size": "1h", "every": "event", "at_once": True}


def new_world():
    world = World(pipeline(AT_ONCE), partitions=3)
    world.run(SECOND)
    return world


def speak(world, sources):
    """A worker speaks for its sources every few seconds, even if nothing has changed."""
    for source in sources:
        source.commit()
    for writer in world.writers:
        writer.now = world.now
        writer.advance(writer.pending)
        writer.task.tick(world.now)
    world.settle()


def ends(world):
    return [row["window_end"] for _, row in world.rows]


def test_a_row_waits_only_until_a_backlog_has_reached_its_time():
    world = new_world()
    start, (_, behind, _) = world.now - 9 * HOUR, world.sources
    behind.task.note_backlog(True)
    speak(world, world.sources)
    for hours in (1, 3, 5):
        world.send(start + hours * HOUR)
    world.turn()
    assert not world.rows
    for hours in (0, 2, 4, 4):
        world.send(start + hours * HOUR, partition=1)
    world.turn()
    assert ends(world) == [start + hours * HOUR for hours in range(4)]
    behind.task.note_backlog(False)
    world.turn()
    assert ends(world)[4:] == [start + hours * HOUR for hours in (4, 4, 5)]


@pytest.mark.parametrize("trouble", ["backlog", "no worker"])
def test_one_that_is_stuck_or_has_no_worker_is_waited_for_a_minute(trouble):
    world = new_world()
    *others, troubled = world.sources
    troubled.task.note_backlog(trouble == "backlog")
    speak(world, world.sources)
    if trouble == "no worker":
        troubled.worker.senders.remove(troubled)
        world.sources, world.unread = others, world.unread[:2]
    began = world.now
    while not world.rows:
        world.now += 2 * SECOND
        if world.now == began + 20 * SECOND:
            world.send(world.now)
            world.turn()
        assert world.now <= began + MINUTE + 4 * SECOND
        speak(world, world.sources)
    assert world.now >= began + MINUTE
    (warning,) = world.counts.warnings
    assert "(in 2)" in warning and trouble in warning
