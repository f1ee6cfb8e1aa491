"""An event's key, and the id by which `dedupe` knows it."""

from __future__ import annotations

from hashlib import blake2b
from typing import Any, Final

import cython
import msgspec
from cython import longlong as i64

from worker.base.errors import Rejected
from worker.base.hints import computed_as, spelled
from worker.base.values import Unusable, as_text
from worker.engine.plan.plan import Plan
from worker.engine.records import Record
from worker.pipeline.checks.names import misread_names
from worker.pipeline.model import RECORD_KEY, Pipeline

MAX_KEY_BYTES: Final = 4096
LONGEST_ID: Final = 100  # a longer one is remembered by its digest
to_json: Any = cython.declare(object, msgspec.json.Encoder().encode)


def too_long(key: str) -> bool:
    return len(key.encode()) > MAX_KEY_BYTES


def why_missing(pipeline: Pipeline, name: str) -> str:
    if name in misread_names(pipeline):
        return f"{name} is missing. It is read as a field's name: compute it under fields"
    if name in pipeline.fields:
        fix = f'put coalesce(..., "unknown") around fields.{name}'
        return f"{name} is null. To count such events, {fix}"
    own = name.lstrip("$").replace(".", "_") if name.startswith("$") else name
    fix = computed_as(own, f'coalesce({spelled(name)}, "unknown")')
    problem = "the record has no key" if name == RECORD_KEY else f"{name} is missing"
    return f"{problem}. To count such events, {fix}" + (f" and key by {own}" if own != name else "")


@cython.final
@cython.cclass
class KeyReader:
    names: tuple[str, ...]
    positions: list[Any]  # -1 for the record's key
    only: i64  # the position, if the key is one field; or else -1
    missing: list[str]  # a dead letter's detail for each
    id_positions: list[Any]
    decode: Any
    is_framed: Any

    def __init__(self, plan: Plan, decoder: Any, is_framed: bool) -> None:
        pipeline, position = plan.pipeline, plan.shape.position
        self.names, self.decode, self.is_framed = pipeline.key, decoder.key, is_framed
        self.positions = [-1 if name == RECORD_KEY else position(name) for name in pipeline.key]
        self.only = self.positions[0] if len(self.positions) == 1 else -1
        self.missing = [why_missing(pipeline, name) for name in pipeline.key]
        dedupe = pipeline.source.dedupe
        self.id_positions = [position(name) for name in dedupe.by] if dedupe else []

    def key_fact(self, record: Record) -> str | None:
        """Null for a key that can't be read. Raises Unavailable while its schema can't be had."""
        try:
            return self.record_key(record)
        except Rejected:
            return None

    @cython.cfunc
    def record_key(self, record: Record) -> str | None:
        key = record.key()
        if key is None:
            return None
        text: str = self.decode(key, record.headers()) if self.is_framed else self.decode(key)
        return text

    @cython.cfunc
    def read(self, record: Record, fields: list[Any]) -> str:
        """Several fields make a JSON array, and the global key is the empty text."""
        key: str = ""
        if self.only >= 0 and type(fields[self.only]) is str:
            key = fields[self.only]
        elif len(self.positions) == 1:
            key = self.part(record, fields, 0)
        elif self.positions:
            parts = [self.part(record, fields, index) for index in range(len(self.positions))]
            key = to_json(parts).decode()
        if 4 * len(key) > MAX_KEY_BYTES and too_long(key):
            raise Rejected("too_large", f"its key is longer than {MAX_KEY_BYTES} bytes")
        return key

    @cython.cfunc
    def part(self, record: Record, fields: list[Any], index: i64) -> str:
        position: i64 = self.positions[index]
        value = self.record_key(record) if position < 0 else fields[position]
        if type(value) is str:
            return value
        if type(value) is int:
            return str(value)
        if value is None:
            raise Rejected("no_key", self.missing[index])
        try:
            return as_text(value)
        except Unusable as problem:
            name = self.names[index]
            fix = f". For an event from each element, set source.explode: {name}"
            detail = f"{name}: {problem}{fix if type(value) is list else ''}"
            raise Rejected("no_key", detail) from None

    @cython.cfunc
    def read_id(self, fields: list[Any]) -> str | None:
        """None if any part is missing or empty, as an id that Protobuf has left unset is."""
        if not self.id_positions:
            return None
        parts = []
        for position in self.id_positions:
            value = fields[position]
            if value is None or value == "":
                return None
            try:
                parts.append(value if type(value) is str else as_text(value))
            except Unusable:
                parts.append(msgspec.json.encode(value, order="sorted").decode())
        id: str = parts[0] if len(parts) == 1 else to_json(parts).decode()
        return id if len(id) <= LONGEST_ID else blake2b(id.encode(), digest_size=16).hexdigest()
