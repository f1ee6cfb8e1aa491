"""What the group loop decides for real tasks: when a wait ends, and when a source is back."""

from types import SimpleNamespace

from tests.time.world import MINUTE, NOON, SECOND, TUMBLING, World, pipeline
from worker.kafka.restore.pointers import Pointer
from worker.kafka.run.pacing import Pacer
from worker.kafka.run.watermark_alignment import Lead
from worker.memory.limit import Memory

PLACES = [("in", 0), ("in", 1)]


def with_a_quiet_partition():
    world = World(pipeline(TUMBLING), partitions=2)
    world.send(world.now, 1)
    world.run(5 * MINUTE, lambda: world.send(world.now), step=5 * SECOND)
    return world


def held(task, pointer=None):
    outbox = SimpleNamespace(checkpoint=None)
    return SimpleNamespace(task=task, pointer=pointer, outbox=outbox, lead=Lead(), ahead=False)


def watching(**pointers):
    headway = SimpleNamespace(is_waiting=False)
    return SimpleNamespace(**{"pointers_at": 0, "pointers": {}, "headway": headway} | pointers)


def test_a_quiet_partition_is_waited_for_until_memory_has_grown_by_a_tenth_of_the_limit():
    world, used = with_a_quiet_partition(), [500]
    owners = {("shuffle", number): held(each.task) for number, each in enumerate(world.writers)}
    pacer = Pacer(owners, watching(), Memory(1000, lambda: used[0]), print)
    for used[0] in (500, 450, 550):
        pacer.pace(PLACES, world.now)
        assert all(each.task.is_waiting for each in world.writers)
    used[0] = 551
    pacer.pace(PLACES, world.now)
    assert not any(each.task.is_waiting for each in world.writers)
    assert all("--max-memory" in warning for warning in world.counts.warnings)
    assert world.counts.warnings


def test_a_source_that_is_back_ships_its_records_until_it_has_reached_the_others():
    world = with_a_quiet_partition()
    source, others = world.sources[1], world.now - 5 * SECOND
    watch = watching(pointers={PLACES[0]: Pointer(3, watermark=others)})
    pacer = Pacer({PLACES[1]: held(source.task)}, watch, Memory(None), print)

    def bring(*times):
        for time in times:
            world.send(time, 1)
        world.run(15 * SECOND, lambda: world.send(world.now))

    bring(NOON + MINUTE, NOON + MINUTE + SECOND)
    pacer.pace(PLACES, world.now)
    assert source.task.is_back  # what is known of the others is from before its return
    watch.pointers_at = world.now + 1
    pacer.pace(PLACES, world.now + 1)
    assert not source.task.is_back
    for time, is_returning in ((NOON + 2 * MINUTE, True), (others + 10 * SECOND, False)):
        bring(time)
        bring(time + SECOND)
        assert source.task._forwarding.is_returning == is_returning
    world.assert_exact()
