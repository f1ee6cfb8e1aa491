"""`validate --connect`: looks at the topics, the state and the newest records. Writes nothing."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing

from worker.base.errors import TwostackError
from worker.base.time_bounds import FOREVER
from worker.engine.messages import Place
from worker.engine.plan.plan import Plan
from worker.engine.previews.trial import Sample, try_sample
from worker.engine.records import Record
from worker.kafka.admin.coordinators import why_no_coordinator
from worker.kafka.admin.deployed import try_state
from worker.kafka.admin.group_members import (
    await_coordinator,
    members_of,
    why_wait,
    with_other_files,
)
from worker.kafka.admin.stored_regrouping import as_deployed
from worker.kafka.admin.topic_setup import (
    check_output,
    find_sources,
    find_tables,
    lone_replica,
    new_replicas,
)
from worker.kafka.admin.upstream import Upstream
from worker.kafka.client.cluster import REQUEST_SECONDS, Cluster, Topic
from worker.kafka.client.portable import records_of
from worker.kafka.client.recent_records import RecentReader
from worker.kafka.client.table_horizon import TableHorizon
from worker.kafka.client.topic_tables import TopicTables
from worker.kafka.client.topics import PipelineTopics, TopicNames
from worker.monitoring.progress import moment
from worker.pipeline.model import Pipeline
from worker.replaying.tables import Entries, HasRoom
from worker.state.overflow import Overflow

_SAMPLE_RECORDS = 1000
_SAMPLE_BYTES = 64 << 20


def probe(
    pipeline: Pipeline,
    file_tables: Mapping[str, Entries],
    has_room: HasRoom,
    overflow: Overflow | None = None,
) -> Iterator[str]:
    """Findings, a line each. Raises TwostackError at one that would keep `run` from working."""
    cluster, warning = as_deployed(pipeline, f"check {pipeline.name}")
    if warning:
        yield f"warning: {warning}"
    pipeline = cluster.clients.pipeline
    names = TopicNames(pipeline)
    with cluster.attempt(f"check {pipeline.name}"):
        if pipeline.source.follows:
            yield _leader(cluster)
        sources = find_sources(cluster, names)
        if reason := why_no_coordinator(cluster):
            raise TwostackError(reason)
        for name, topic in sources.items():
            yield f"source {name}: {_shape(topic)}"
        outputs = cluster.topics(names.outputs)
        for name, topic in outputs.items():
            check_output(pipeline, name, cluster.settings(name))
            yield f"output {name}: {_shape(topic)}"
        if missing := [name for name in names.outputs if name not in outputs]:
            yield f"`twostack run` will create {', '.join(missing)}"
        state = outputs.get(names.state)
        replicas = state.replicas if state else new_replicas(sources.values())
        if warning := lone_replica(names.state, replicas, cluster.brokers):
            yield f"warning: {warning}"
        tables = {name: file_tables.get(name, {}) for name in pipeline.tables}
        sample = _sample(cluster, sources)
        if pipeline.topic_tables:
            yield from _read_tables(cluster, tables, sample, has_room)
        width = max(topic.partitions for topic in sources.values())
        planned = dict.fromkeys(missing, Topic(width, replicas, "new"))
        topics = PipelineTopics(names, sources | outputs | planned, {}, frozenset(missing))
        yield from try_state(cluster, topics, Plan(pipeline, tables=tables, overflow=overflow))
        if blockers := with_other_files(members_of(cluster.clients), cluster.clients):
            yield f"{why_wait(blockers)}."
    if sample:
        yield from try_sample(pipeline, sample, _now(), tables)
    else:
        yield "there are no records to try the pipeline on"


def _leader(cluster: Cluster) -> str:
    await_coordinator(cluster.clients)
    with closing(Upstream(cluster.clients)) as upstream:
        bounds, obstacle, _ = upstream.read()
    if bounds is None or obstacle:
        return f"warning: {obstacle}"
    return f"follows {upstream.name}, whose rows have come to {moment(bounds.due)}"


def _now() -> int:
    return time.time_ns() // 1_000_000


def _read_tables(
    cluster: Cluster, tables: Mapping[str, Entries], sample: Sample, has_room: HasRoom
) -> Iterator[str]:
    """Fills the topic tables, with the versions that the sample needs."""
    pipeline = cluster.clients.pipeline
    topics = find_tables(cluster, TopicNames(pipeline))
    stamps = (record.timestamp() for records in sample.values() for record in records)
    oldest = min((each for each in stamps if each is not None and each >= 0), default=FOREVER)
    horizon = TableHorizon(lambda: oldest, _now, cluster.clients.errors)
    with closing(TopicTables(cluster, topics, tables, horizon)) as mirrored:
        mirrored.load(has_room, _stall_check(mirrored))
    for name, count in mirrored.count_entries().items():
        yield f"table {name}: {count:,} entries"
    for topic in topics:
        if finding := keeping_of(topic, cluster.settings(topic)):
            yield finding


def keeping_of(topic: str, settings: Mapping[str, str]) -> str | None:
    """What may cost a table's topic a version that is still needed."""
    if "cleanup.policy" not in settings:
        return f"min.compaction.lag.ms of {topic} is not checked: that takes DescribeConfigs"
    lag = (
        "min.compaction.lag.ms and delete.retention.ms to the longest outage or rebuild that you"
        " plan for"
    )
    is_compacted = "compact" in settings["cleanup.policy"]
    if is_compacted and not int(settings.get("min.compaction.lag.ms", 0)):
        return (
            f"warning: the table topic {topic} has no min.compaction.lag.ms, so compaction may"
            f" drop a version that an unread record needs. Set {lag}."
        )
    if not is_compacted and settings.get("retention.ms") != "-1":
        return (
            f"warning: the table topic {topic} is not compacted, so retention deletes entries that"
            f" have not changed. Set cleanup.policy to compact, and {lag}."
        )
    return None


def _stall_check(tables: TopicTables) -> Callable[[], None]:
    def check() -> None:
        if time.monotonic() - tables.moved_at > REQUEST_SECONDS:
            raise TwostackError(f"No record of the tables could be read in {REQUEST_SECONDS:g}s.")

    return check


def _shape(topic: Topic) -> str:
    return f"partitions {topic.partitions}, replicas {topic.replicas}"


def _sample(cluster: Cluster, sources: Mapping[str, Topic]) -> dict[Place, list[Record]]:
    sample: dict[Place, list[Record]] = {}
    size = 0
    deadline = time.monotonic() + REQUEST_SECONDS
    with closing(RecentReader(cluster, sources, _SAMPLE_RECORDS)) as reader:
        while not reader.caught_up and size < _SAMPLE_BYTES and time.monotonic() < deadline:
            for record in reader.read(0.1):
                place = (record.topic() or "", record.partition() or 0)
                sample.setdefault(place, []).extend(records_of([record]))
                size += len(record)
        if not sample and not reader.caught_up:
            raise TwostackError(
                f"{', '.join(sources)} holds records, but none arrived in {REQUEST_SECONDS:g}s. "
                "Check that the brokers' advertised addresses can be reached from here."
            )
    return sample
