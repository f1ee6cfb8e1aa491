"""Replaces a pipeline's state and moves its offsets, in one transaction: it can't be half done."""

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
from worker.state.log.head import place_of
from worker.state.log.log import Records

Target = Literal["earliest", "latest"] | int  # or a time, in ms

_WAIT_SECONDS = 60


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
                # This also waits out any transaction that a killed worker left open.
                scan = reader.read(place, 0, lambda *_: None, lambda _: True)
                self.ends[place[1]] = scan.end
                self._records[place[1]] = [(key, None) for key in scan.live]
                self.heads |= {at: x for key, x in scan.live.items() if (at := place_of(key))}
        self.former = self._former_inputs()

    def put(self, place: Place, offset: int, pointer: Pointer, records: Records) -> None:
        self._offsets[place] = offset, pointer
        self._records[pointer.state_partition] += records

    def commit(self) -> None:
        cluster, state = self._cluster, self.topics.names.state
        # A pipeline that follows this one must not go on waiting for these.
        blank = {at: (end, Pointer(VERSION)) for at, end in cluster.ends(self.former).items()}
        offsets = [
            TopicPartition(*place, offset, pointer.encode())
            for place, (offset, pointer) in (blank | self._offsets).items()
        ]
        with closing(StateReader(cluster)) as reader:
            self._check_unchanged(reader)
            producer = cluster.clients.producer()
            producer.init_transactions(_WAIT_SECONDS)
            producer.begin_transaction()
            for partition, records in self._records.items():
                _write(producer, state, partition, records)
            group = reader.consumer.consumer_group_metadata()
            producer.send_offsets_to_transaction(offsets, group, _WAIT_SECONDS)
            try:
                check_unused(cluster)  # a worker that joins from here on waits for these offsets
            except TwostackError:
                producer.abort_transaction(_WAIT_SECONDS)
                raise
            producer.commit_transaction(_WAIT_SECONDS)
        self._skip_shuffled({(at.topic, at.partition): at.offset for at in offsets})

    def _check_unchanged(self, reader: StateReader) -> None:
        for partition, end in self.ends.items():
            if list(reader.records((self.topics.names.state, partition), end, 1)):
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


def _write(producer: Producer, topic: str, partition: int, records: Records) -> None:
    for count, (key, value) in enumerate(records, 1):
        producer.produce(topic, value, key, partition)
        if count % 10_000 == 0:
            producer.flush(_WAIT_SECONDS)
