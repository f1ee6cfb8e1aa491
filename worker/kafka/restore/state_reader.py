"""Reads a partition of the state topic."""

from collections.abc import Callable
from dataclasses import dataclass

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from worker.engine.messages import Place
from worker.engine.tasks import is_head
from worker.kafka.client.cluster import REQUEST_SECONDS, Cluster
from worker.kafka.client.stall_watch import StallWatch
from worker.kafka.restore.pointers import Committed, read_committed

_BATCH = 100
_WAIT_SECONDS = 0.02

# Hears how many offsets are left, and whether state has just been added. It may raise to give up.
Progress = Callable[[int, bool], None]


@dataclass
class Scan:
    live: dict[bytes, bytes]  # the last committed value of each key
    end: int
    read: int = 0


class StateReader:
    """A consumer for state, and for the offsets that go with it. For one thread at a time."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.consumer = self._new_consumer()

    def committed(self, place: Place) -> Committed | None:
        """Waits for a transaction of the last owner's that is still open."""
        return read_committed(self.consumer, [place]).get(place)

    def read(
        self, place: Place, start: int, progress: Progress, wanted: Callable[[bytes], bool]
    ) -> Scan:
        # The true end: another task's open transaction holds the stable one below committed data.
        end = self._cluster.ends([place])[place]
        position = max(start, self._cluster.starts([place])[place])
        scan = Scan({}, end)
        if position >= end:
            return scan
        # Without this, the first fetch can wait a second for the partition's leader to be known.
        self.consumer.list_topics(place[0], REQUEST_SECONDS)
        self.consumer.assign([TopicPartition(*place, position)])
        stalls, grown = StallWatch(self._cluster), False
        try:
            while position < end:
                progress(end - position, grown)
                grown = False
                batch = self.consumer.consume(_BATCH, _WAIT_SECONDS)
                if not batch:
                    stalls.waited += _WAIT_SECONDS
                    if stalls.discard_if_stalled(self.consumer, {place: position}):
                        self.consumer = self._new_consumer()
                        self.consumer.assign([TopicPartition(*place, position)])
                for record in batch:
                    offset = record.offset() or 0
                    if error := record.error():
                        if error.code() != KafkaError._PARTITION_EOF:
                            raise KafkaException(error)
                        position = offset
                        continue
                    position = offset + 1
                    scan.read += 1
                    key, value = record.key() or b"", record.value()
                    if value is None:
                        scan.live.pop(key, None)
                    elif wanted(key):
                        scan.live[key] = value
                        grown = grown or not is_head(key)
        finally:
            self.consumer.unassign()
        return scan

    def keys(self, place: Place) -> tuple[list[bytes], int]:
        """Every live key of a partition, and its end."""
        scan = self.read(place, 0, lambda *_: None, lambda _: True)
        return list(scan.live), scan.end

    def close(self) -> None:
        self.consumer.close()

    def _new_consumer(self) -> Consumer:
        # The end is only reported once a fetch has come back empty.
        quick = {"enable.partition.eof": True, "fetch.wait.max.ms": 10}
        # Several restores run at once, and what they fetch ahead counts against the memory limit.
        return self._cluster.clients.reader(**quick, **{"queued.max.messages.kbytes": 2048})
