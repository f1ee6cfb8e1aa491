"""State that only a clock brings about: rows ahead of the watermark, some of them owed again, a
leap that waits, a quiet source with a backlog, and one that has returned.

The stored fixtures come from this, so none of it may change. `python -m tests.state.sample` writes
those of a new format.
"""

from tests.state.common import restored
from tests.time.world import HOPPING, MINUTE, NOON, PER_EVENT, SECOND, World, pipeline

WINDOWS = {
    "quiet-stepped": HOPPING,
    "quiet-per-event": PER_EVENT,
    "quiet-at-once": PER_EVENT | {"at_once": True},
    "quiet-session": {"gap": "20s"},
}


def new_world(variant):
    definition = pipeline(WINDOWS[variant])
    if variant in ("quiet-stepped", "quiet-per-event"):
        definition["aggregates"]["rose"] = {"op": "increase", "field": "i"}
    return World(definition, partitions=2)


def ship(world, seconds):
    for second in seconds:
        world.send(NOON + second * SECOND, key="ab"[second % 2], timestamp=NOON + second * SECOND)


def stopped_halfway(variant):
    world = new_world(variant)
    world.go_away(15 * SECOND)
    ship(world, range(15))
    world.run(10 * MINUTE, step=10 * SECOND)
    ship(world, range(15, 30))
    world.run(20 * SECOND)
    world.sources[1].task.note_backlog(True)
    ship(world, range(45, 50))
    world.run(SECOND)
    for writer in world.writers:
        writer.commit()
    ship(world, range(50, 52))
    world.sources[0].feed(list(world.unread[0]), world.now)
    world.sources[0].commit()
    kept = {"state": world.group.log.read(), "shuffle": world.group.shuffle}
    return kept | {"rows": world.rows, "sent": world.sent, "now": world.now}


def restored_tasks(variant, stored):
    world = new_world(variant)
    world.now = stored["now"]
    world.disturb()
    return [restored(runner.build(), stored["state"]) for runner in world.runners]


def resumed(variant, stored):
    world = new_world(variant)
    world.rows, world.sent, world.now = stored["rows"], stored["sent"], stored["now"]
    world.group.log.live = {key: (0, value) for key, value in stored["state"].items()}
    for runner, task in zip(world.runners, restored_tasks(variant, stored), strict=True):
        runner.task = task
    for source in world.sources:
        source.history = [None] * source.task.offset
    for writer, records in zip(world.writers, stored["shuffle"], strict=True):
        writer.partition += records
        writer.position = writer.task.offset
    return world
