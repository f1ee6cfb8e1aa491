"""How old the source records are that a pipeline's group has yet to read."""

import time
from collections import Counter
from contextlib import closing

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from worker.base.time_bounds import FOREVER
from worker.engine.messages import Place
from worker.kafka.admin.group_members import await_coordinator
from worker.kafka.client.cluster import REQUEST_SECONDS, Cluster
from worker.kafka.client.errors import is_denied
from worker.kafka.client.topics import places_of
from worker.kafka.restore.pointers import read_committed

_SAMPLED = 100  # records of each partition, since the first may be from a clock that is ahead
_GLANCE = {
    "isolation.level": "read_uncommitted",  # which waits for no transaction
    "auto.offset.reset": "earliest",
    "enable.partition.eof": True,
    "max.partition.fetch.bytes": 64 << 10,
}


def oldest_unread(cluster: Cluster) -> int:
    """The least timestamp among the next records of any partition, whoever owns it now.

    FOREVER if all are read. Raises KafkaException unless every partition has answered.
    """
    clients, source = cluster.clients, cluster.clients.pipeline.source
    places = places_of(cluster.topics(source.topics))
    await_coordinator(clients)
    with closing(clients.reader(**_GLANCE)) as consumer:
        committed = read_committed(consumer, places)
        starts, ends = cluster.starts(places), cluster.ends(places)
        positions = cluster.stable_ends(places) if source.start == "latest" else dict(starts)
        positions |= {at: max(starts[at], each.offset) for at, each in committed.items()}
        behind = {at: offset for at, offset in positions.items() if offset < ends[at]}
        return _least_timestamp(consumer, behind)


def _least_timestamp(consumer: Consumer, positions: dict[Place, int]) -> int:
    consumer.incremental_assign([TopicPartition(*at, offset) for at, offset in positions.items()])
    least, left = FOREVER, Counter(dict.fromkeys(positions, _SAMPLED))
    deadline = time.monotonic() + REQUEST_SECONDS
    while left:
        if time.monotonic() > deadline:
            raise KafkaException(KafkaError(KafkaError._TIMED_OUT, "no source record came"))
        for record in consumer.consume(_SAMPLED, 0.05):
            place, error = (record.topic() or "", record.partition() or 0), record.error()
            if error and is_denied(error):
                raise KafkaException(error)
            if place not in left or (error and error.code() != KafkaError._PARTITION_EOF):
                continue
            if not error and (timestamp := record.timestamp()[1]) >= 0:
                least = min(least, timestamp)
            left[place] -= 1
            if error or not left[place]:
                del left[place]
                consumer.incremental_unassign([TopicPartition(*place)])
            deadline = time.monotonic() + REQUEST_SECONDS
    return least
