"""The native `RecordReader`."""

import ctypes
import weakref
from collections import deque

from confluent_kafka import TopicPartition

from worker.kafka.client.native import loops
from worker.kafka.client.native.handle import CONSUMER, Handle
from worker.kafka.client.native.library import (
    milliseconds,
    partition_list,
    raise_any,
    raise_code,
    rd,
)
from worker.kafka.client.transport import Run, Settings

_NO_TIMEOUT = -1
_SPARED_BYTES = 24 << 20  # more than waits for a table as a rule


class _Holders:
    """Frees messages in the order of reading, once their records are gone.

    Those whose records wait long are freed too, at the cost of parsing their headers.
    """

    def __init__(self) -> None:
        self._kept: deque[tuple[int, loops.RunHeaders]] = deque()
        self._read = 0  # bytes so far. Each that is kept has that count as of its own reading.

    def add(self, holder: loops.RunHeaders, size: int) -> None:
        self._kept.append((self._read, holder))
        self._read += size

    def free(self, spared: int = 0) -> None:
        """The last `spared` bytes that were read may stay, if they are in use."""
        while self._kept:
            read_at = self._kept[0][0]
            if in_use := weakref.ref(self._kept.popleft()[1])():
                if self._read - read_at < spared:
                    self._kept.appendleft((read_at, in_use))
                    return
                in_use.let_go()


class NativeReader:
    def __init__(self, settings: Settings) -> None:
        handle = self._handle = Handle(CONSUMER, settings)
        rd.poll_set_consumer(handle)  # so that reading also serves errors and the log
        self._queue: int = rd.queue_get_consumer(handle)
        handle.cleanup.callback(rd.queue_destroy, self._queue)
        handle.cleanup.callback(rd.consumer_close, handle.address)
        self._holders = _Holders()
        handle.cleanup.callback(self._holders.free)

    def read(self, count: int, seconds: float) -> list[Run]:
        handle, runs = self._handle, []
        self._holders.free(_SPARED_BYTES)
        batch = loops.consume(self._queue, count, milliseconds(seconds), self._holders.add)
        for topic, partition, records, size, offset, epoch, code, text in batch:
            error = handle.error(code, text) if code else None
            runs.append(Run((topic, partition), records, size, offset, _known(epoch), error))
        return runs

    def incremental_assign(self, partitions: list[TopicPartition]) -> None:
        with partition_list(partitions) as listed:
            raise_any(rd.incremental_assign(self._handle, listed))

    def incremental_unassign(self, partitions: list[TopicPartition]) -> None:
        with partition_list(partitions) as listed:
            raise_any(rd.incremental_unassign(self._handle, listed))

    def seek(self, partition: TopicPartition) -> None:
        with partition_list([partition]) as listed:
            raise_any(rd.seek_partitions(self._handle, listed, _NO_TIMEOUT))
            raise_code(listed[0].items[0].error)

    def position(self, partitions: list[TopicPartition]) -> list[TopicPartition]:
        found = []
        with partition_list(partitions) as listed:
            raise_code(rd.position(self._handle, listed))
            for at, item in zip(partitions, listed[0].items, strict=False):
                epoch = rd.topic_partition_get_leader_epoch(ctypes.byref(item))
                found.append(TopicPartition(at.topic, at.partition, item.offset, "", epoch))
        return found

    def close(self) -> None:
        del self._handle


def _known(epoch: int) -> int | None:
    return epoch if epoch >= 0 else None
