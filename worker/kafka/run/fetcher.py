"""Fetches the records of the partitions that are ready for them."""

import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from functools import partial

from confluent_kafka import KafkaError, KafkaException

from worker.engine.messages import Place
from worker.kafka.client.batches import Portion
from worker.kafka.client.cluster import Cluster
from worker.kafka.client.errors import is_denied
from worker.kafka.client.stall_watch import StallWatch
from worker.kafka.client.transport import OF_THE_POSITION, Run
from worker.kafka.restore.pointers import read_committed
from worker.kafka.restore.refusals import lost_input
from worker.kafka.run.idleness import Sighting
from worker.kafka.run.partition import Partition
from worker.kafka.run.table_gate import TableGate

_UNREADABLE = (KafkaError._BAD_COMPRESSION, KafkaError._BAD_MSG, KafkaError._NOT_IMPLEMENTED)


class Fetcher:
    """Has a consumer apart from the group's, so no rebalance can cut into a batch.

    To pause is to stop, and to resume is to start at the partition's own position.
    """

    def __init__(
        self,
        cluster: Cluster,
        partitions: Mapping[Place, Partition],
        gate: TableGate | None = None,
        memory_limit: int = sys.maxsize,
    ) -> None:
        self._cluster = cluster
        self._partitions = partitions
        self._gate = gate  # if the pipeline has topic tables
        self._fetching: set[Place] = set()
        self._portion = Portion()
        self._stalls = StallWatch(cluster)
        self._connect = partial(cluster.clients.record_reader, memory_limit)
        self._consumer = self._connect()

    def fetch(
        self,
        seconds: float,
        busy: dict[Place, Partition],
        waiting: Callable[[], AbstractContextManager[None]] = nullcontext,
    ) -> bool:
        """Fill the inboxes with a batch, waiting up to `seconds`. Gives whether it was full.

        The partitions that get anything are added to `busy`. `waiting` goes around the wait.
        """
        if len(self._fetching) < len(self._partitions):
            self._start()
        count, gate = self._portion.count, self._gate
        if gate is None:
            runs, is_full = self._read(count, seconds, waiting)
        else:
            if gate.has_room:
                gate.hold(*self._read(count, seconds if gate.is_empty else 0, waiting))
            runs = gate.release(count, seconds > 0, waiting)
            is_full = gate.has_backlog
        for run in runs:
            if run.place in self._fetching:  # an earlier run may have stopped it
                partition = busy[run.place] = self._partitions[run.place]
                self._deliver(partition, run)
        return is_full

    @property
    def obstacle(self) -> str | None:
        """Why records that have been fetched are not delivered."""
        return self._gate.obstacle if self._gate else None

    def watch(self, sightings: Mapping[Place, Sighting]) -> None:
        """Replace the consumer if records that have been sighted do not come."""
        positions = {place: self._partitions[place].position for place in self._fetching}
        behind = {
            place: position
            for place, position in positions.items()
            if place in sightings and position < sightings[place].end
        }
        if self._stalls.discard_if_stalled(self._consumer, behind):
            self._consumer = self._connect()
            if self._gate:
                self._gate.drop(self._fetching)
            self._fetching.clear()

    def stop(self, place: Place) -> None:
        if place in self._fetching:
            self._fetching.remove(place)
            if self._gate:
                self._gate.drop({place})
            self._consumer.stop(place)

    def close(self) -> None:
        self._consumer.close()

    def _read(
        self, count: int, seconds: float, waiting: Callable[[], AbstractContextManager[None]]
    ) -> tuple[list[Run], bool]:
        """The runs that are for a partition, and whether the batch was full."""
        with waiting():
            runs = self._consumer.read(count, seconds)
        if size := max((run.records.largest() for run in runs), default=0):
            self._portion.saw(size)
        wanted = []
        for run in runs:
            if run.error and run.error.code() not in OF_THE_POSITION:
                self._hear(run.place, run.error)
            elif run.place in self._fetching:
                wanted.append(run)
        is_full = sum(len(run.records) or 1 for run in runs) >= count
        if not is_full:
            self._stalls.waited += seconds
        return wanted, is_full

    def _start(self) -> None:
        for place, partition in self._partitions.items():
            if place not in self._fetching and not partition.crowded and partition.loss.may_ask:
                self._consumer.start(place, partition.position, partition.epoch)
                self._fetching.add(place)

    def _deliver(self, partition: Partition, run: Run) -> None:
        error = run.error
        if error and error.code() != KafkaError._PARTITION_EOF:
            self._doubt(partition, truncated="truncation" in error.str())
            return
        partition.loss.clear()
        partition.is_at_end = bool(error)
        if not error:
            partition.receive(run)
        elif run.offset > partition.position:
            partition.reach(run.offset, run.epoch)
        if partition.crowded:
            self.stop(partition.place)

    def _hear(self, place: Place, error: KafkaError) -> None:
        errors = self._cluster.clients.errors
        if error.fatal() or is_denied(error) or error.code() in _UNREADABLE:
            # An error of the whole client has no topic.
            raise errors.failure(f"read topic {place[0]}" if place[0] else "read the input", error)
        errors.on_error(error)

    def _doubt(self, partition: Partition, truncated: bool) -> None:
        """The log does not hold the position, says its leader. It is asked again in a moment."""
        place, position = partition.place, partition.position
        self.stop(place)
        if not partition.loss.confirms():
            return
        with suppress(KafkaException):
            start, end = self._cluster.starts([place])[place], self._cluster.ends([place])[place]
            lost = truncated or not start <= position <= end
            if lost and not self._is_overtaken(place, position):
                raise lost_input(place, position, start, end)

    def _is_overtaken(self, place: Place, position: int) -> bool:
        """Whether another worker has read further: this one is replaced, and has yet to hear."""
        with closing(self._cluster.clients.onlooker()) as consumer:
            committed = read_committed(consumer, [place]).get(place)
        return bool(committed and committed.pointer and committed.offset > position)
