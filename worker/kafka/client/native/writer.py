"""The native `RecordWriter`."""

import ctypes
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicPartition

from worker.engine.rows.run import Rows
from worker.kafka.client.native import loops
from worker.kafka.client.native.handle import Handle
from worker.kafka.client.native.library import (
    milliseconds,
    partition_list,
    raise_any,
    raise_code,
    rd,
    take_error,
)
from worker.kafka.client.transport import ANY_PARTITION, RecordHeaders, Settings

_PURGE_ALL_AT_ONCE = 0b111  # what is queued, what is in flight, and without waiting


class NativeWriter:
    def __init__(self, settings: Settings) -> None:
        self._handle = Handle(settings)
        self._topics: dict[str, int] = {}

    def write_rows(self, topic: str, rows: Rows, start: int, partitions: int) -> int:
        handle = self._handle
        stopped, code = loops.produce_rows(self._topic(handle, topic), rows, start, partitions)
        if code != KafkaError._QUEUE_FULL:
            raise_code(code)
        return stopped

    def write(
        self,
        topic: str,
        key: bytes | None,
        value: bytes | None,
        partition: int = ANY_PARTITION,
        headers: RecordHeaders | None = None,
        marks_end: bool = False,
    ) -> bool:
        handle, end_at = self._handle, 0
        if marks_end:
            end_at = ctypes.addressof(handle.ends.setdefault(partition, ctypes.c_int64()))
        encoded = [
            (name.encode(), data.encode() if isinstance(data, str) else data)
            for name, data in headers or ()
        ]
        into = self._topic(handle, topic)
        refusal = loops.produce(handle.address, into, partition, key, value, encoded, end_at)
        if refusal and (error := take_error(refusal)).code() != KafkaError._QUEUE_FULL:
            raise KafkaException(error)
        return not refusal

    def take_ends(self) -> dict[int, int]:
        ends = {}
        for partition, end in self._handle.ends.items():
            if end.value:
                ends[partition], end.value = end.value, 0
        return ends

    def discard(self) -> None:
        rd.purge(self._handle, _PURGE_ALL_AT_ONCE)
        self.poll(0)
        del self._handle

    def init_transactions(self, timeout: float) -> None:
        raise_any(rd.init_transactions(self._handle, milliseconds(timeout)))

    def begin_transaction(self) -> None:
        raise_any(rd.begin_transaction(self._handle))

    def send_offsets_to_transaction(
        self, positions: list[TopicPartition], group_metadata: Any, timeout: float
    ) -> None:
        handle, group, wait = self._handle, ctypes.c_void_p(), milliseconds(timeout)
        raise_any(
            rd.consumer_group_metadata_read(
                ctypes.byref(group), group_metadata, len(group_metadata)
            )
        )
        try:
            with partition_list(positions) as listed:
                raise_any(rd.send_offsets_to_transaction(handle, listed, group, wait))
        finally:
            rd.consumer_group_metadata_destroy(group)

    def commit_transaction(self, timeout: float) -> None:
        raise_any(rd.commit_transaction(self._handle, milliseconds(timeout)))

    def abort_transaction(self, timeout: float) -> None:
        raise_any(rd.abort_transaction(self._handle, milliseconds(timeout)))

    def poll(self, timeout: float) -> int:
        return int(rd.poll(self._handle, milliseconds(timeout)))

    def __len__(self) -> int:
        return int(rd.outq_len(self._handle))

    def _topic(self, handle: Handle, name: str) -> int:
        if name not in self._topics:
            if not (topic := rd.topic_new(handle, name.encode(), None)):
                raise KafkaException(KafkaError(KafkaError._INVALID_ARG, f"bad topic name {name}"))
            handle.cleanup.callback(rd.topic_destroy, topic)
            self._topics[name] = topic
        return self._topics[name]
