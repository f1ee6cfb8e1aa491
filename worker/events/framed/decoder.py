"""Finds a record's schema id, and hands the payload to that schema's reader."""

import copy
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import msgspec

from worker.base.errors import Rejected
from worker.base.values import Unusable, as_text
from worker.events.as_json import AS_THEY_ARE, as_json, plain, with_time_in_unit
from worker.events.decoder import Headers, key_text
from worker.events.framed.frames import (
    KEY_HEADER,
    VALUE_HEADER,
    frame_of,
    header_frame,
    id_in,
    unframed,
)
from worker.events.framed.json_schema import JsonReader
from worker.events.framed.scanner import FramedScanner
from worker.events.json.careful import json_paths
from worker.events.limits import MAX_RECORD_BYTES, too_long
from worker.events.paths import paths_in
from worker.events.registry.client import Registry
from worker.events.registry.loading import PayloadReader, Subject
from worker.events.registry.schemas import Schemas
from worker.events.scanning.steps import PlanStep
from worker.pipeline.model import Pipeline
from worker.words.array import Words


class FramedDecoder:
    """Reads the source's first topic. `for_partition` gives a decoder for any of them."""

    def __init__(
        self, pipeline: Pipeline, fields: Sequence[str], clock: Callable[[], float] = time.monotonic
    ) -> None:
        kind = self._kind = pipeline.source.format.upper()
        self._fields = tuple(fields)
        self._schemas = Schemas(Registry(pipeline.schema_registry, kind), kind, self._fields, clock)
        self.turn = self._schemas.turn
        self._time = pipeline.time
        self._time_path = None if pipeline.source.transform else pipeline.time.field
        self._json = JsonReader(None, fields) if kind == "JSON" else None
        # JSON is read the same whatever schema a header names.
        self.needs_value_headers = self._json is None
        self._plans: dict[tuple[PayloadReader, bytes], PlanStep] = {}  # shared, as the schemas are
        self._begin(pipeline.source.topics[0])

    def _begin(self, topic: str) -> None:
        self._keys, self._values = Subject(topic, is_key=True), Subject(topic, is_key=False)
        # Both by frame.
        self._key_schemas: dict[bytes, PayloadReader] = {}
        self._value_schemas: dict[bytes, PayloadReader] = {}
        # A turn by which the records to come were all in hand. One answer of the registry then
        # serves them all, and no older answer makes a dead letter of any.
        self.since: int | None = None

    def for_partition(self, topic: str) -> "FramedDecoder":
        """It shares this one's schemas and its allowance of requests."""
        decoder = copy.copy(self)
        decoder._begin(topic)
        return decoder

    def names_schema(self, headers: Headers) -> bool:
        """If so, a value that is empty or all spaces is still an event."""
        return self.needs_value_headers and bool(header_frame(headers, VALUE_HEADER))

    def with_frame(self, value: bytes, headers: Headers) -> bytes:
        """The record as a scanner takes it: after the frame that a header holds, if one does."""
        return header_frame(headers, VALUE_HEADER) + value

    def scanner(self, fields: Words) -> FramedScanner:
        """It reads a schema's records once `decode` has had one of them."""
        return FramedScanner(self._kind, self._fields, fields, self._plan)

    def _plan(self, prefix: bytes) -> PlanStep | None:
        frame = frame_of(prefix)
        if (schema := self._value_schemas.get(frame)) is None:
            return None
        if (schema, prefix) not in self._plans:
            try:
                plan = schema.plan(prefix, len(frame), self._time)
            except Rejected:
                return None
            except (RecursionError, OverflowError):  # the schema is too deep, or a size too large
                plan = PlanStep()
            has_twins = len(set(self._fields)) < len(self._fields)
            self._plans[schema, prefix] = PlanStep() if has_twins else plan
        return self._plans[schema, prefix]

    def decode(self, value: bytes, headers: Headers = None) -> tuple[Any, ...]:
        schema, value, start = self._payload(value, headers)
        found = schema.fields(value, start)
        if AS_THEY_ARE.issuperset(map(type, found)):
            return found
        return tuple(map(partial(as_json, self._time), self._fields, found))

    def tree(self, value: bytes, headers: Headers = None) -> Any:
        schema, value, start = self._payload(value, headers)
        tree = schema.tree(value, start)
        if self._json is not None:
            return tree
        if self._time_path:
            tree = with_time_in_unit(tree, self._time_path, self._time)
        return plain(tree)

    def _payload(self, value: bytes, headers: Headers) -> tuple[PayloadReader, bytes, int]:
        """Its reader, the bytes that it is in, and where it starts."""
        if self._json is not None and value >= b"\2":  # no frame starts that high
            return self._json, value, 0
        if len(value) > MAX_RECORD_BYTES:
            raise too_long()
        if headers:
            value = self.with_frame(value, headers)
        if schema := self._value_schemas.get(value[:5]):
            return schema, value, 5
        if frame := frame_of(value):
            return self._schema(frame, self._values, self._value_schemas), value, len(frame)
        if self._json is None:
            raise unframed(value, headers)
        return self._json, value, 0

    def key(self, key: bytes, headers: Headers = None) -> str:
        """A key that only looks framed, such as a big-endian number, is taken as it is."""
        named = header_frame(headers, KEY_HEADER) if headers else b""
        if not named and key >= b"\2":
            return key_text(key)
        framed = named + key
        frame = frame_of(framed)
        if not frame:
            return key_text(key)
        try:
            schema = self._schema(frame, self._keys, self._key_schemas, is_certain=bool(named))
            value = plain(schema.whole(framed, len(frame)))
        except Rejected as rejection:
            if named:
                raise Rejected(rejection.reason, f"its key: {rejection.detail}") from None
            return key_text(key)
        try:
            return as_text(value)
        except Unusable:
            return msgspec.json.encode(value).decode()

    def paths(self, value: bytes, headers: Headers = None) -> list[str]:
        try:
            if self.needs_value_headers:
                value = self.with_frame(value, headers)
            frame = frame_of(value)
            if not frame and self._json is not None:
                return json_paths(value)
            whole = self._value_schemas[frame].whole(value, len(frame))
        except (KeyError, Rejected):
            return []
        return paths_in(whole)

    def _schema(
        self,
        frame: bytes,
        subject: Subject,
        known: dict[bytes, PayloadReader],
        is_certain: bool = True,
    ) -> PayloadReader:
        if frame not in known:
            since = self.turn() if self.since is None else self.since
            # Plain keys that look framed are normal input, and must not cost requests all the time.
            strict = is_certain and self.since is not None
            known[frame] = self._schemas.get(id_in(frame), subject, since, strict=strict)
        return known[frame]
