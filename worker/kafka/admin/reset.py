"""Replaces a pipeline's state and moves its offsets. One transaction makes all of it count."""

from contextlib import closing, suppress
from typing import Literal

from confluent_kafka import KafkaException, Producer, TopicPartition

from worker.base.errors import TwostackError
from worker.engine.messages import Place
from worker.kafka.admin.group_members import members_of
from worker.kafka.admin.topic_setup import prepare_topics
from worker.kafka.client.cluster import Cluster
from worker.kafka.client.errors import error_of
from worker.kafka.client.topics import places_of
from worker.kafka.restore.pointers import VERSION, Pointer
from worker.kafka.restore.state_reader import StateReader
from worker.state.log.head import is_head, place_of
from worker.state.log.log import APART, Records, data_prefix, record_numbers

Target = Literal["earliest", "latest"] | int  # or a time, in ms

_WAIT_SECONDS = 60
_SLICE_BYTES = 8 << 20  # of one transaction that writes ahead


def check_unused(cluster: Cluster) -> None:
    if members := list(map(str, members_of(cluster.clients))):
        raise TwostackError(
            f"Group {cluster.clients.pipeline.name} still has members: {', '.join(members)}. "
            "Stop every worker first. One that was killed stays a member until its session expires."
        )


class Replacement:
    """All of a pipeline's state and offsets, which `commit` replaces with what is put."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.topics = topics = prepare_topics(cluster)
        self.heads: dict[Place, bytes] = {}
        self.ends: dict[int, int] = {}  # of the state's partitions
        self._records: dict[int, Records] = {}
        self._offsets: dict[Place, tuple[int, Pointer]] = {}
        with closing(StateReader(cluster)) as reader:
            for place in topics.places((topics.names.state,)):
                self._scan(reader, place)
        self.former = self._former_inputs()
        self._producer: Producer | None = None
        self._ahead: set[bytes] = set()  # the keys that have been written ahead
        self._slice: list[tuple[int, Records]] = []
        self._slice_bytes = 0

    def free_record(self, place: Place) -> int:
        """The number from which a task's new data records are out of the old state's way."""
        keys = (key for records in self._records.values() for key, _ in records)
        return max(record_numbers(keys, data_prefix(*place)), default=0) + APART

    def write_ahead(self, partition: int, records: Records) -> None:
        """For such records, which count only once a head names them."""
        self._slice.append((partition, records))
        self._slice_bytes += sum(len(value or b"") for _, value in records)
        self._ahead.update(key for key, _ in records)
        if self._slice_bytes >= _SLICE_BYTES:
            self._write(self._begin()).commit_transaction(_WAIT_SECONDS)

    def put(self, place: Place, offset: int, pointer: Pointer, records: Records) -> None:
        self._offsets[place] = offset, pointer
        self._records[pointer.state_partition] += records

    def commit(self) -> None:
        cluster = self._cluster
        # A pipeline that follows this one must not go on waiting for these.
        blank = {at: (end, Pointer(VERSION)) for at, end in cluster.ends(self.former).items()}
        offsets = [
            TopicPartition(*place, offset, pointer.encode())
            for place, (offset, pointer) in (blank | self._offsets).items()
        ]
        with closing(StateReader(cluster)) as reader:
            self._check_unchanged(reader)
            self._slice += self._records.items()
            producer = self._write(self._begin())
            group = reader.consumer.consumer_group_metadata()
            producer.send_offsets_to_transaction(offsets, group, _WAIT_SECONDS)
            try:
                check_unused(cluster)  # a worker that joins from here on waits for these offsets
            except TwostackError:
                producer.abort_transaction(_WAIT_SECONDS)
                raise
            producer.commit_transaction(_WAIT_SECONDS)
        self._skip_shuffled({(at.topic, at.partition): at.offset for at in offsets})

    def _scan(self, reader: StateReader, place: Place) -> None:
        """This also waits out any transaction that a killed worker left open."""
        self.ends[place[1]], live = self._cluster.ends([place])[place], {}
        for record in reader.records(place, 0):
            key, value = record.key() or b"", record.value()
            live[key] = value if is_head(key) else value and b"kept"
        self._records[place[1]] = [(key, None) for key, value in live.items() if value is not None]
        self.heads |= {at: x for key, x in live.items() if x is not None and (at := place_of(key))}

    def _begin(self) -> Producer:
        if self._producer is None:
            self._producer = self._cluster.clients.producer()
            self._producer.init_transactions(_WAIT_SECONDS)
        self._producer.begin_transaction()
        return self._producer

    def _write(self, producer: Producer) -> Producer:
        every = ((partition, *each) for partition, records in self._slice for each in records)
        for count, (partition, key, value) in enumerate(every, 1):
            data = None if value is None else bytes(value)
            producer.produce(self.topics.names.state, data, key, partition)
            if count % 10_000 == 0:
                producer.flush(_WAIT_SECONDS)
        self._slice, self._slice_bytes = [], 0
        return producer

    def _check_unchanged(self, reader: StateReader) -> None:
        for partition, end in self.ends.items():
            since = reader.records((self.topics.names.state, partition), end)
            if any(each.key() not in self._ahead or each.value() is None for each in since):
                raise TwostackError(
                    "A worker has run meanwhile, so nothing was changed. Try again."
                )

    def _former_inputs(self) -> set[Place]:
        """The partitions that an earlier file read, and that can still be seen."""
        found: set[Place] = set()
        for name in {topic for topic, _ in self.heads} - set(self.topics.names.inputs):
            with suppress(TwostackError):
                found.update(places_of(self._cluster.topics([name])))
        return found

    def _skip_shuffled(self, offsets: dict[Place, int]) -> None:
        shuffle = self.topics.names.shuffle
        try:
            self._cluster.trim({at: x for at, x in offsets.items() if at[0] == shuffle})
        except KafkaException as exception:
            self._cluster.clients.log.warning(
                "the old batches in %s are skipped, but could not be deleted (%s). Start a worker "
                "before the group's offsets expire, or they would be counted.",
                *(shuffle, error_of(exception).str()),
            )


def reset_pipeline(cluster: Cluster, to: Target) -> dict[Place, int]:
    """Gives each source partition's new offset."""
    replacement = Replacement(cluster)
    topics = replacement.topics
    sources = _find(cluster, topics.places(topics.names.sources), to)
    shuffled = cluster.ends(set(topics.places(topics.names.inputs)) - set(sources))
    for place, offset in (sources | shuffled).items():
        partition = topics.state_partition(place)
        replacement.put(
            place, offset, Pointer(VERSION, None, partition, replacement.ends[partition]), []
        )
    replacement.commit()
    return sources


def _find(cluster: Cluster, places: list[Place], to: Target) -> dict[Place, int]:
    if to == "earliest":
        return cluster.starts(places)
    if to == "latest":
        return cluster.stable_ends(places)
    return cluster.offsets_at(places, max(0, to))  # to Kafka, negative times are special
