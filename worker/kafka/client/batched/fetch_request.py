"""Version 11 of Fetch. aiokafka's own makes a call for each field, and copies the records."""

import struct
from collections.abc import Mapping
from io import BytesIO
from itertools import groupby
from typing import Any, NamedTuple

from aiokafka.protocol.abstract import AbstractType
from aiokafka.protocol.api import Request
from aiokafka.protocol.fetch import FetchRequest_v11, FetchResponse_v11
from aiokafka.protocol.types import Array, Int16, Int32, Schema, String

from worker.engine.messages import Place
from worker.kafka.client.batched.options import FetchOptions

_UNSET = -1  # a replica's id, a session's epoch, a leader's epoch or a log's start
_NO_SESSION = 0
_READ_COMMITTED = 1
_ASKED = struct.Struct(">iiqqi")  # partition, leader's epoch, offset, log's start, most bytes
_ANSWERED = struct.Struct(">ih8xq8xi")  # partition, error, stable end, aborted transactions
_ABORTED = struct.Struct(">qq")  # producer, first offset
_SIZE = struct.Struct(">4xi")  # of the batches, after the preferred replica


class FetchedPart(NamedTuple):
    partition: int
    error: int
    stable_end: int
    aborted: list[tuple[int, int]]
    response: bytes
    start: int  # of its batches in the response
    stop: int


class _PartitionField(AbstractType[Any]):
    @classmethod
    def encode(cls, value: tuple[int, ...]) -> bytes:
        return _ASKED.pack(*value)

    @classmethod
    def decode(cls, data: BytesIO) -> FetchedPart:
        partition, error, stable_end, count = _ANSWERED.unpack(data.read(_ANSWERED.size))
        aborted = [*_ABORTED.iter_unpack(data.read(count * _ABORTED.size))] if count > 0 else []
        (size,) = _SIZE.unpack(data.read(_SIZE.size))
        start = data.tell()
        stop = data.seek(start + max(0, size))
        return FetchedPart(partition, error, stable_end, aborted, data.getvalue(), start, stop)


_TOPICS = Array(("topic", String()), ("partitions", Array(_PartitionField)))


class _FetchResponse(FetchResponse_v11):
    SCHEMA = Schema(
        ("throttle_time_ms", Int32), ("error", Int16), ("session", Int32), ("topics", _TOPICS)
    )


class _FetchStruct(FetchRequest_v11):
    RESPONSE_TYPE = _FetchResponse
    _FIELDS = zip(FetchRequest_v11.SCHEMA.names, FetchRequest_v11.SCHEMA.fields, strict=True)
    SCHEMA = Schema(*(dict(_FIELDS) | {"topics": _TOPICS}).items())


class CommittedFetch(Request[_FetchStruct]):
    """The broker serves the partitions in their order, until the response is full."""

    API_KEY = _FetchStruct.API_KEY

    def __init__(self, offsets: Mapping[Place, int], options: FetchOptions) -> None:
        self._offsets, self._options = offsets, options

    def build(self, kind: type[_FetchStruct]) -> _FetchStruct:
        options = self._options
        most = options.partition_bytes
        topics = [  # in which a topic may come again
            (topic, [(number, _UNSET, offset, _UNSET, most) for (_, number), offset in asked])
            for topic, asked in groupby(self._offsets.items(), lambda item: item[0][0])
        ]
        limits = options.wait_ms, options.least_bytes, options.most_bytes
        return kind(_UNSET, *limits, _READ_COMMITTED, _NO_SESSION, _UNSET, topics, [], "")
