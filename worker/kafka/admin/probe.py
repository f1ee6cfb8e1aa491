"""`validate --connect`: a look at a pipeline's topics and newest records. It writes nothing."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing

from confluent_kafka import Message

from worker.engine.messages import Place
from worker.engine.trial import try_sample
from worker.errors import TwostackError
from worker.files.tables import Entries, HasRoom
from worker.kafka.admin.topic_setup import (
    check_settings,
    find_sources,
    find_tables,
    lone_replica,
    new_replicas,
)
from worker.kafka.client.clients import Clients
from worker.kafka.client.cluster import REQUEST_SECONDS, Cluster, Topic
from worker.kafka.client.recent_records import RecentReader
from worker.kafka.client.topic_tables import TopicTables
from worker.kafka.client.topics import TopicNames
from worker.pipeline.model import Pipeline

_SAMPLE_RECORDS = 1000
_SAMPLE_BYTES = 64 << 20


def probe(
    pipeline: Pipeline, file_tables: Mapping[str, Entries], has_room: HasRoom
) -> Iterator[str]:
    """Findings, a line each. Raises TwostackError at one that would keep `run` from working."""
    names = TopicNames(pipeline)
    cluster = Cluster(Clients(pipeline))
    with cluster.attempt(f"check {pipeline.name}"):
        sources = find_sources(cluster, names)
        for name, topic in sources.items():
            yield f"source {name}: {_shape(topic)}"
        outputs = cluster.topics(names.outputs)
        for name, topic in outputs.items():
            if name in (names.state, names.shuffle) and (settings := cluster.settings(name)):
                check_settings(name, settings, compacted=name == names.state)
            yield f"output {name}: {_shape(topic)}"
        if missing := [name for name in names.outputs if name not in outputs]:
            yield f"`twostack run` will create {', '.join(missing)}"
        state = outputs.get(names.state)
        replicas = state.replicas if state else new_replicas(sources.values())
        if warning := lone_replica(names.state, replicas, cluster.brokers):
            yield f"warning: {warning}"
        tables = {name: file_tables.get(name, {}) for name in pipeline.tables}
        with closing(TopicTables(cluster, find_tables(cluster, names), tables)) as mirrored:
            mirrored.load(has_room, _stall_check(mirrored))
        for name in tables.keys() - file_tables.keys():
            yield f"table {name}: {len(tables[name]):,} entries"
        sample = _sample(cluster, sources)
    if sample:
        yield from try_sample(pipeline, sample, time.time_ns() // 1_000_000, tables)
    else:
        yield "there are no records to try the pipeline on"


def _stall_check(tables: TopicTables) -> Callable[[], None]:
    def check() -> None:
        if time.monotonic() - tables.moved_at > REQUEST_SECONDS:
            raise TwostackError(f"No record of the tables could be read in {REQUEST_SECONDS:g}s.")

    return check


def _shape(topic: Topic) -> str:
    return f"partitions {topic.partitions}, replicas {topic.replicas}"


def _sample(cluster: Cluster, sources: Mapping[str, Topic]) -> dict[Place, list[Message]]:
    sample: dict[Place, list[Message]] = {}
    size = 0
    deadline = time.monotonic() + REQUEST_SECONDS
    with closing(RecentReader(cluster, sources, _SAMPLE_RECORDS)) as reader:
        while not reader.caught_up and size < _SAMPLE_BYTES and time.monotonic() < deadline:
            for record in reader.read(0.1):
                place = (record.topic() or "", record.partition() or 0)
                sample.setdefault(place, []).append(record)
                size += len(record)
        if not sample and not reader.caught_up:
            raise TwostackError(
                f"{', '.join(sources)} holds records, but none arrived in {REQUEST_SECONDS:g}s. "
                "Check that the brokers' advertised addresses can be reached from here."
            )
    return sample
