"""Reads the schema id in front of a record, and hands the rest to that schema's reader."""

import time
from collections.abc import Callable, Sequence
from typing import Any, Protocol
from uuid import UUID

import msgspec

from worker.errors import Rejected
from worker.events.decoder import MAX_RECORD_BYTES, key_text, too_long
from worker.events.framed.registry import EXTRAS, Registry, SchemaId, need
from worker.events.framed.values import AS_THEY_ARE, Instant, in_unit, plain
from worker.events.json_fast import JsonDecoder
from worker.events.paths import paths_in
from worker.pipeline.model import Pipeline
from worker.values import Unusable, as_text, shown

_MODULES = {"AVRO": "avro", "PROTOBUF": "protobuf", "JSON": "json_schema"}
# By a record's first byte: a 4-byte id follows, or a GUID.
_FRAME_BYTES = {b"\0": 5, b"\1": 17}
# An unknown id is asked for again after this long, in case the registry was only behind.
_REFUSAL_SECONDS = 5.0
_MOST_REFUSALS = 10_000


class Schema(Protocol):
    """The payload begins at `start`. Values may hold bytes and Instants, besides JSON's kinds."""

    def whole(self, record: bytes, start: int) -> Any: ...
    def fields(self, record: bytes, start: int) -> tuple[Any, ...]: ...


class FramedDecoder:
    def __init__(
        self, pipeline: Pipeline, fields: Sequence[str], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._kind = pipeline.source.format.upper()
        need(f"{__package__}.{_MODULES[self._kind]}", self._kind)
        self._registry = Registry(pipeline.schema_registry, self._kind, clock)
        self._clock = clock
        self._fields = tuple(fields)
        self._time = pipeline.time
        self._unframed = JsonDecoder(fields) if self._kind == "JSON" else None
        # All by frame.
        self._schemas: dict[bytes, tuple[str, Schema]] = {}
        self._refusals: dict[bytes, tuple[float, str]] = {}
        self._readers: dict[bytes, Callable[[bytes, int], tuple[Any, ...]]] = {}

    def decode(self, value: bytes) -> tuple[Any, ...]:
        if len(value) > MAX_RECORD_BYTES:
            raise too_long()
        frame = value[:5]
        read = self._readers.get(frame)
        if read is None:
            frame = _frame_of(value)
            if not frame and self._unframed is not None:
                return self._unframed.decode(value)
            read = self._readers[frame] = self._value_schema(frame, value).fields
        found = read(value, len(frame))
        if AS_THEY_ARE.issuperset(map(type, found)):
            return found
        return tuple(map(self._as_json, self._fields, found))

    def _as_json(self, field: str, value: Any) -> Any:
        if type(value) is Instant and field == self._time.field:
            return in_unit(value, self._time)
        return plain(value)

    def key(self, key: bytes) -> str:
        """A key that only looks framed, such as a big-endian number, is taken as it is."""
        frame = _frame_of(key)
        if not frame:
            return key_text(key)
        try:
            value = plain(self._schema(frame)[1].whole(key, len(frame)))
        except Rejected:
            return key_text(key)
        try:
            return as_text(value)
        except Unusable:
            return msgspec.json.encode(value).decode()

    def paths(self, value: bytes) -> list[str]:
        frame = _frame_of(value)
        if not frame and self._unframed is not None:
            return self._unframed.paths(value)
        try:
            whole = self._schemas[frame][1].whole(value, len(frame))
        except (KeyError, Rejected):
            return []
        return paths_in(whole) if type(whole) is dict else []

    def _value_schema(self, frame: bytes, value: bytes) -> Schema:
        if not frame:
            detail = "the record does not start with a Schema Registry id"
            if value[:16].lstrip().startswith(b"{"):
                detail += ". It looks like JSON: set source.format: json"
            raise Rejected("undecodable", detail)
        kind, schema = self._schema(frame)
        if kind != self._kind:
            problem = f"schema id {_id_in(frame)} is {EXTRAS[kind]}"
            raise Rejected("undecodable", f"{problem}. Set source.format: {kind.lower()}")
        return schema

    def _schema(self, frame: bytes) -> tuple[str, Schema]:
        if frame not in self._schemas:
            until, detail = self._refusals.get(frame, (0.0, ""))
            if detail and self._clock() < until:
                raise Rejected("undecodable", detail)
            try:
                self._schemas[frame] = self._load(_id_in(frame))
            except Rejected as refusal:
                if len(self._refusals) >= _MOST_REFUSALS:
                    self._refusals.clear()
                self._refusals[frame] = self._clock() + _REFUSAL_SECONDS, refusal.detail
                raise
        return self._schemas[frame]

    def _load(self, schema_id: SchemaId) -> tuple[str, Schema]:
        can_exist = isinstance(schema_id, UUID) or schema_id > 0
        definition = self._registry.definition(schema_id) if can_exist else None
        if definition is None:
            raise Rejected("undecodable", f"schema id {schema_id} is unknown to Schema Registry")
        if definition.kind not in _MODULES:
            kind = shown(definition.kind)
            raise Rejected("undecodable", f"schema id {schema_id} is of the unknown type {kind}")
        module = need(f"{__package__}.{_MODULES[definition.kind]}", definition.kind)
        try:
            return definition.kind, module.Schema(definition, self._fields)
        except Exception as error:  # the libraries raise many kinds for a schema that they refuse
            problem = f"schema id {schema_id} can't be used: {shown(str(error), 200)}"
            raise Rejected("undecodable", problem) from None


def _frame_of(record: bytes) -> bytes:
    """The magic byte and the schema's id; empty if the record has none."""
    length = _FRAME_BYTES.get(record[:1], 0)
    return record[:length] if len(record) >= length else b""


def _id_in(frame: bytes) -> SchemaId:
    return UUID(bytes=frame[1:]) if frame[0] else int.from_bytes(frame[1:], signed=True)
