"""Restores each partition of a deployed pipeline as `run` would, to tell what the file changes."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing

from worker.base.errors import DiskError, TwostackError
from worker.engine.entry import new_task
from worker.engine.messages import Place
from worker.engine.plan.plan import Plan
from worker.engine.previews.changes import Changes
from worker.kafka.client.cluster import Cluster
from worker.kafka.client.topics import PipelineTopics
from worker.kafka.restore.recovery import Recovery
from worker.kafka.restore.refusals import lost_input, using
from worker.kafka.restore.state_reader import StateReader
from worker.monitoring.incomplete import REMEDIES, describe


def try_state(
    cluster: Cluster, topics: PipelineTopics, plan: Plan, pulse: Callable[[], None] = lambda: None
) -> Iterator[str]:
    """Findings, a line each. Raises what `run` would. It holds one partition at a time.

    `pulse` is called often, and may raise to give up.
    """
    changes, places = Changes(plan), topics.places(topics.names.inputs)
    with closing(StateReader(cluster)) as reader:
        restored = [_restore(cluster, topics, plan, reader, at, changes, pulse) for at in places]
    if not any(restored):
        yield "no state is deployed, so this would be a first run"
    yield from changes.lines()
    withheld = plan.pipeline.sink.withholds
    for line in describe(plan.pipeline, changes.incomplete, withheld):
        yield f"warning: {line}"
    if changes.incomplete and withheld:
        yield REMEDIES


def _restore(
    cluster: Cluster,
    topics: PipelineTopics,
    plan: Plan,
    reader: StateReader,
    place: Place,
    changes: Changes,
    pulse: Callable[[], None],
) -> bool:
    task = new_task(plan, place, time.time_ns() // 1_000_000)
    found = Recovery(cluster, topics, task, lambda *_: pulse(), beside_workers=True).look(reader)
    has_state = found.records is not None
    try:
        if found.records is not None:
            with using("the state of", place):
                for _ in task.restore(found.records):
                    pulse()
        if found.committed or has_state:
            start, end = cluster.starts([place])[place], cluster.ends([place])[place]
            if not start <= found.offset <= end:
                raise lost_input(place, found.offset, start, end)
    except TwostackError as error:
        # A worker that is at work on it has restored it, and moves what was being read.
        if isinstance(error, DiskError) or reader.committed(place) == found.committed:
            raise
        if task.windowing:
            task.windowing.reconsider(task.watermark or 0)
    if has_state:
        changes.add(task)
    return has_state
