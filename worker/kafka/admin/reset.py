"""Drops a pipeline's state and moves its offsets, in one transaction: it can't be half done."""

from contextlib import closing
from typing import Literal

from confluent_kafka import KafkaException, Producer, TopicPartition

from worker.engine.messages import Place
from worker.errors import TwostackError
from worker.kafka.admin.group_members import members_of
from worker.kafka.admin.topic_setup import prepare_topics
from worker.kafka.client.cluster import Cluster
from worker.kafka.client.errors import error_of
from worker.kafka.client.topics import PipelineTopics
from worker.kafka.restore.pointers import VERSION, Pointer
from worker.kafka.restore.state_reader import StateReader

Target = Literal["earliest", "latest"] | int  # or a time, in ms

_WAIT_SECONDS = 60


def check_unused(cluster: Cluster) -> None:
    if members := list(map(str, members_of(cluster.clients))):
        raise TwostackError(
            f"Group {cluster.clients.pipeline.name} still has members: {', '.join(members)}. "
            "Stop every worker first. One that was killed stays a member until its session expires."
        )


def reset_pipeline(cluster: Cluster, to: Target) -> dict[Place, int]:
    """Gives each source partition's new offset."""
    topics = prepare_topics(cluster)
    names = topics.names
    with closing(StateReader(cluster)) as reader:
        # These reads also wait out any transaction that a killed worker left open.
        scans = {place[1]: reader.keys(place) for place in topics.places((names.state,))}
        sources = _find(cluster, topics.places(names.sources), to)
        shuffled = cluster.ends(set(topics.places(names.inputs)) - set(sources))
        ends = {partition: end for partition, (_, end) in scans.items()}

        producer = cluster.clients.producer()
        producer.init_transactions(_WAIT_SECONDS)
        producer.begin_transaction()
        for partition, (keys, _) in scans.items():
            _tombstone(producer, names.state, partition, keys)
        offsets = [_start(topics, *each, ends) for each in (sources | shuffled).items()]
        group = reader.consumer.consumer_group_metadata()
        producer.send_offsets_to_transaction(offsets, group, _WAIT_SECONDS)
        try:
            check_unused(cluster)  # a worker that joins from here on waits for these offsets
        except TwostackError:
            producer.abort_transaction(_WAIT_SECONDS)
            raise
        producer.commit_transaction(_WAIT_SECONDS)
    try:
        cluster.delete_before(shuffled)
    except KafkaException as exception:
        cluster.clients.log.warning(
            "the old batches in %s are skipped, but could not be deleted (%s). Start a worker "
            "before the group's offsets expire, or they would be counted.",
            *(names.shuffle, error_of(exception).str()),
        )
    return sources


def _find(cluster: Cluster, places: list[Place], to: Target) -> dict[Place, int]:
    if to == "earliest":
        return cluster.starts(places)
    if to == "latest":
        return cluster.stable_ends(places)
    return cluster.offsets_at(places, max(0, to))  # to Kafka, negative times are special


def _tombstone(producer: Producer, topic: str, partition: int, keys: list[bytes]) -> None:
    for count, key in enumerate(keys, 1):
        producer.produce(topic, None, key, partition)
        if count % 10_000 == 0:
            producer.flush(_WAIT_SECONDS)


def _start(
    topics: PipelineTopics, place: Place, offset: int, ends: dict[int, int]
) -> TopicPartition:
    partition = topics.state_partition(place)
    pointer = Pointer(VERSION, None, partition, ends[partition])
    return TopicPartition(*place, offset, pointer.encode())
