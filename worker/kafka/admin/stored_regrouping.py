"""A pipeline keyed by `$key` goes on without regrouping if its state was stored that way."""

from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace

from worker.base.errors import StateError
from worker.base.hints import WHAT_A_REBUILD_LOSES
from worker.engine.plan.plan import REGROUPING
from worker.kafka.client.clients import Clients
from worker.kafka.client.cluster import Cluster
from worker.kafka.client.topics import TopicNames, places_of
from worker.kafka.restore.state_reader import StateReader
from worker.pipeline.model import RECORD_KEY, Pipeline
from worker.state.log.head import decode_head, is_head

NOT_REGROUPED = (
    "the stored state did not regroup by $key, so the pipeline goes on that way. If producers put"
    " one key in two partitions, as librdkafka's and Java's do, it gets two partial rows. Stop the"
    " workers and run `twostack rebuild`, or set source.partitioned_by_key: true if they all agree."
    f" {WHAT_A_REBUILD_LOSES}"
)


def without_regrouping(
    cluster: Cluster, pulse: Callable[[], None] = lambda: None
) -> Pipeline | None:
    """The pipeline to run in place of the file's, if any. `pulse` may raise to give up."""
    pipeline = cluster.clients.pipeline
    local = replace(pipeline, source=replace(pipeline.source, partitioned_by_key=True))
    is_by_record_key = pipeline.key == (RECORD_KEY,) and len(pipeline.source.topics) == 1
    if not is_by_record_key or local.regroups == pipeline.regroups:
        return None
    with closing(StateReader(cluster)) as reader:
        for place in places_of(cluster.topics([TopicNames(pipeline).state])):
            for head in reader.read(place, 0, lambda *_: pulse(), is_head).live.values():
                with suppress(StateError):  # which its restore will explain
                    return None if decode_head(bytes(head)).identity.get(REGROUPING) else local
    return None


def as_deployed(pipeline: Pipeline, doing: str) -> tuple[Cluster, str | None]:
    """For a command: the cluster as `run` would use it, and any warning that it would give."""
    cluster = Cluster(Clients(pipeline))
    with cluster.attempt(doing):
        local = without_regrouping(cluster)
    return (Cluster(Clients(local)), NOT_REGROUPED) if local else (cluster, None)
