"""Fetches the records of the partitions that are ready for them."""

from collections.abc import Mapping
from contextlib import closing, suppress

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from worker.engine.messages import Place
from worker.kafka.cluster import REQUEST_SECONDS, Cluster
from worker.kafka.idleness import Sighting
from worker.kafka.partition import Partition
from worker.kafka.pointers import read_committed
from worker.kafka.records import split_runs
from worker.kafka.refusals import lost_input
from worker.kafka.stalls import Stalls
from worker.kafka.topics import Names
from worker.kafka.trouble import is_denied

# Small enough that a batch's records leave the open panes in the CPU's cache.
_BATCH = 1000
_OUT_OF_RANGE = (KafkaError._AUTO_OFFSET_RESET, KafkaError.OFFSET_OUT_OF_RANGE)
_UNREADABLE = (KafkaError._BAD_COMPRESSION, KafkaError._BAD_MSG, KafkaError._NOT_IMPLEMENTED)


class Intake:
    """Has a consumer apart from the group's, so no rebalance can cut into a batch.

    To pause is to unassign, and to resume is to assign at the partition's own position.
    """

    def __init__(self, cluster: Cluster, names: Names, partitions: Mapping[Place, Partition]):
        self._cluster = cluster
        self._partitions = partitions
        self._one_topic = len(names.inputs) == 1
        self._fetching: set[Place] = set()
        self._stalls = Stalls(cluster)
        self._consumer = self._new_consumer()

    def fetch(self, seconds: float) -> bool:
        """Fill the inboxes with a batch, waiting up to `seconds`. Gives whether it was full."""
        for place, partition in self._partitions.items():
            if partition.crowded:
                self.stop(place)
            elif place not in self._fetching:
                self._consumer.incremental_assign([TopicPartition(*place, partition.position)])
                self._fetching.add(place)
        batch = self._consumer.consume(_BATCH, seconds)
        for run in split_runs(batch, self._one_topic):
            first = run[0]
            place = (first.topic(), first.partition())
            if error := first.error():
                self._hear(place, first, error)
            elif place in self._fetching:
                self._partitions[place].receive(run)
        if len(batch) < _BATCH:
            self._stalls.waited += seconds
        return len(batch) == _BATCH

    def watch(self, sightings: Mapping[Place, Sighting]) -> None:
        """Replace the consumer if records that have been sighted do not come."""
        positions = {place: self._partitions[place].position for place in self._fetching}
        behind = {
            place: position
            for place, position in positions.items()
            if place in sightings and position < sightings[place].end
        }
        if self._stalls.discard_if_stalled(self._consumer, behind):
            self._consumer = self._new_consumer()
            self._fetching.clear()

    def stop(self, place: Place) -> None:
        if place in self._fetching:
            self._fetching.remove(place)
            self._consumer.incremental_unassign([TopicPartition(*place)])

    def close(self) -> None:
        self._consumer.close()

    def _new_consumer(self) -> Consumer:
        return self._cluster.clients.reader(**{"enable.partition.eof": True})

    def _hear(self, place: Place, message: Message, error: KafkaError) -> None:
        trouble = self._cluster.clients.trouble
        if error.code() == KafkaError._PARTITION_EOF:
            if place in self._fetching:
                self._partitions[place].reach(message.offset() or 0)
        elif error.code() in _OUT_OF_RANGE:
            if place in self._fetching:
                self._check_range(place)
        elif error.fatal() or is_denied(error) or error.code() in _UNREADABLE:
            # An error of the whole client has no topic.
            raise trouble.failure(f"read topic {place[0]}" if place[0] else "read the input", error)
        else:
            trouble.on_error(error)

    def _check_range(self, place: Place) -> None:
        self.stop(place)  # unless something is lost, the next fetch starts it again
        position = self._partitions[place].position
        with suppress(KafkaException):
            start, end = self._cluster.starts([place])[place], self._cluster.ends([place])[place]
            if not (start <= position <= end or self._is_overtaken(place, position)):
                raise lost_input(place, position, start, end)

    def _is_overtaken(self, place: Place, position: int) -> bool:
        """Whether another worker has read further: this one is replaced, and has yet to hear."""
        with closing(self._cluster.clients.onlooker()) as consumer:
            committed = read_committed(consumer, [place], REQUEST_SECONDS).get(place)
        return bool(committed and committed.pointer and committed.offset > position)
