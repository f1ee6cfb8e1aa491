"""Reading topics from shortly before their ends, outside any group."""

from collections.abc import Mapping

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)

from worker.engine.messages import Place
from worker.kafka.client.cluster import Cluster, Topic
from worker.kafka.client.errors import is_denied
from worker.kafka.client.stall_watch import StallWatch
from worker.kafka.client.topics import places_of

__all__ = ["Message", "RecentReader"]

_BATCH = 1000


class RecentReader:
    """Gives about the last `count` committed records of the topics, and then the new ones."""

    def __init__(self, cluster: Cluster, topics: Mapping[str, Topic], count: int) -> None:
        places = places_of(topics)
        starts, ends = cluster.starts(places), cluster.stable_ends(places)
        self._behind = {place: ends[place] for place in places if ends[place] > starts[place]}
        share = -(-count // max(1, len(self._behind)))
        self._widths = {name: topic.partitions for name, topic in topics.items()}
        self._clients, self._errors = cluster.clients, cluster.clients.errors
        self._positions = {place: max(starts[place], ends[place] - share) for place in places}
        self._stalls = StallWatch(cluster)
        self._consumer = self._connect()

    @property
    def caught_up(self) -> bool:
        """Whether all that was there at the start has been given."""
        return not self._behind

    def places(self) -> list[Place]:
        """May be called from any thread."""
        return list(self._positions)

    def short_of(self, ends: Mapping[Place, int]) -> dict[Place, int]:
        """The positions of the partitions that have not been given up to these offsets."""
        behind = [TopicPartition(*at) for at, end in ends.items() if self._positions[at] < end]
        for at in self._consumer.position(behind) if behind else ():  # past markers too
            place = at.topic, at.partition
            self._positions[place] = max(self._positions[place], at.offset)
        return {at: self._positions[at] for at, end in ends.items() if self._positions[at] < end}

    def watch(self, behind: Mapping[Place, int], waited: float) -> None:
        """Connects afresh if those positions stay put, now after `waited` seconds more."""
        self._stalls.waited += waited
        if self._stalls.discard_if_stalled(self._consumer, behind):
            self._consumer = self._connect()

    def widen(self, topics: Mapping[str, Topic]) -> None:
        """Also reads the partitions that its topics have gained, from their start."""
        for name, known in self._widths.items():
            if gained := range(known, topics[name].partitions):
                self._widths[name] = gained.stop
                added = [TopicPartition(name, number, OFFSET_BEGINNING) for number in gained]
                self._consumer.incremental_assign(added)
                self._positions |= {(name, number): 0 for number in gained}

    def read(self, seconds: float) -> list[Message]:
        """Waits out an outage. Raises KafkaException if the topics may not be read."""
        records = []
        for record in self._consumer.consume(_BATCH, seconds):
            place = (record.topic() or "", record.partition() or 0)
            error = record.error()
            if error is None:
                records.append(record)
                position = self._positions[place] = (record.offset() or 0) + 1
                if position >= self._behind.get(place, 0):
                    self._behind.pop(place, None)
            elif error.code() == KafkaError._PARTITION_EOF:
                self._positions[place] = record.offset() or 0
                self._behind.pop(place, None)
            elif error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
                continue  # librdkafka looks for the group's coordinator, which is not needed
            elif is_denied(error) or error.fatal():
                raise KafkaException(error)
            else:
                self._errors.on_error(error)
        return records

    def close(self) -> None:
        self._consumer.close()

    def _connect(self) -> Consumer:
        settings = {"auto.offset.reset": "earliest", "enable.partition.eof": True}
        consumer = self._clients.reader(**settings)
        consumer.assign([TopicPartition(*at, offset) for at, offset in self._positions.items()])
        return consumer
