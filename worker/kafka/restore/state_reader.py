"""Reads a partition of the state topic."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from worker.engine.entry import is_head
from worker.engine.messages import Place
from worker.kafka.client.cluster import REQUEST_SECONDS, Cluster
from worker.kafka.client.stall_watch import StallWatch
from worker.kafka.restore.pointers import Committed, read_committed
from worker.state.overflow import Blob

_BATCH = 100
_WAIT_SECONDS = 0.02

# Hears how many offsets are left, and whether state has just been added. It may raise to give up.
Progress = Callable[[int, bool], None]


@dataclass
class Scan:
    live: dict[bytes, Blob]  # the last committed value of each key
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
        self,
        place: Place,
        start: int,
        progress: Progress,
        wanted: Callable[[bytes], bool],
        keep: Callable[[bytes], Blob] = bytes,
    ) -> Scan:
        """Every head, and the other records that are wanted."""
        # The true end: another task's open transaction holds the stable one below committed data.
        scan, grown = Scan({}, self._cluster.ends([place])[place]), False
        with closing(self._batches(place, start, scan.end)) as batches:
            for position, batch in batches:
                progress(scan.end - position, grown)
                grown = False
                scan.read += len(batch)
                for record in batch:
                    key, value = record.key() or b"", record.value()
                    if value is None:
                        scan.live.pop(key, None)
                    elif is_head(key):
                        scan.live[key] = value
                    elif wanted(key):
                        scan.live[key] = keep(value)
                        grown = grown or scan.live[key] is value
        return scan

    def records(self, place: Place, start: int, most: int | None = None) -> Iterator[Message]:
        """Of any partition, up to its present end."""
        batches = self._batches(place, start, self._cluster.ends([place])[place])
        with closing(batches):
            yield from islice((record for _, batch in batches for record in batch), most)

    def _batches(
        self, place: Place, start: int, end: int
    ) -> Generator[tuple[int, list[Message]], None, None]:
        """Each with the offset at which it begins. While it waits, they are empty."""
        position = max(start, self._cluster.starts([place])[place])
        if position >= end:
            return
        # Without this, the first fetch can wait a second for the partition's leader to be known.
        self.consumer.list_topics(place[0], REQUEST_SECONDS)
        self.consumer.assign([TopicPartition(*place, position)])
        stalls = StallWatch(self._cluster)
        try:
            while position < end:
                began, batch = position, self.consumer.consume(_BATCH, _WAIT_SECONDS)
                if not batch:
                    stalls.waited += _WAIT_SECONDS
                    if stalls.discard_if_stalled(self.consumer, {place: position}):
                        self.consumer = self._new_consumer()
                        self.consumer.assign([TopicPartition(*place, position)])
                for record in batch:
                    if (error := record.error()) and error.code() != KafkaError._PARTITION_EOF:
                        raise KafkaException(error)
                    position = (record.offset() or 0) + (not error)
                yield began, [record for record in batch if not record.error()]
        finally:
            self.consumer.unassign()

    def close(self) -> None:
        self.consumer.close()

    def _new_consumer(self) -> Consumer:
        # The end is only reported once a fetch has come back empty.
        quick = {"enable.partition.eof": True, "fetch.wait.max.ms": 10}
        # Several restores run at once, and what they fetch ahead counts against the memory limit.
        return self._cluster.clients.reader(**quick, **{"queued.max.messages.kbytes": 2048})
