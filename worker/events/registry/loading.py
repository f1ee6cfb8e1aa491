"""Fetches one schema and makes its reader, or finds whose fault it is that there is none."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol
from uuid import UUID

from worker.base.values import literal
from worker.events.registry.client import EXTRAS, RegisteredSchema, Registry, SchemaId, need
from worker.events.scanning.steps import PlanStep
from worker.pipeline.model import Time

# The module and the class for each type of schema.
_READERS = {
    "AVRO": ("worker.events.avro.reader", "AvroReader"),
    "PROTOBUF": ("worker.events.protobuf.reader", "ProtobufReader"),
    "JSON": ("worker.events.framed.json_schema", "JsonReader"),
}


class PayloadReader(Protocol):
    """The payload begins at `start`. Values may hold bytes and Instants, besides JSON's kinds."""

    def whole(self, record: bytes, start: int) -> Any: ...
    def fields(self, record: bytes, start: int) -> tuple[Any, ...]: ...
    def tree(self, record: bytes, start: int) -> Any: ...
    def plan(self, prefix: bytes, start: int, time: Time) -> PlanStep:
        """How a scanner reads the records that start with `prefix`."""


@dataclass(frozen=True)
class Subject:
    """A topic's keys or its values. The same id may be another schema in another subject."""

    topic: str
    is_key: bool

    @property
    def name(self) -> str:
        return f"{self.topic}-{'key' if self.is_key else 'value'}"


@dataclass(frozen=True)
class Unknown:
    """The registry has no such schema, or does not show it."""


@dataclass(frozen=True)
class Misplaced:
    """The schema is not one for these records, so they are at fault."""

    detail: str


@dataclass(frozen=True)
class Broken:
    """The records may be fine, but their schema can't be used."""

    problem: str


class Loader:
    def __init__(self, registry: Registry, kind: str, fields: Sequence[str]) -> None:
        _reader_class(kind)  # a missing extra is reported at the start
        self._registry, self._kind, self._fields = registry, kind, fields

    def load(
        self, schema_id: SchemaId, subject: Subject
    ) -> PayloadReader | Unknown | Misplaced | Broken:
        """Makes requests, and raises what they raise."""
        registered = self._registry.fetch(schema_id, subject.name)
        if registered is None:
            return Unknown()
        kind = registered.kind
        if not subject.is_key and kind != self._kind and kind in EXTRAS:
            problem = f"schema id {schema_id} is {EXTRAS[kind]}"
            return Misplaced(f"{problem}. Set source.format: {kind.lower()}")
        loaded = self._build(schema_id, registered)
        # Bytes can spell a four-byte id by chance, and a GUID only on purpose.
        if isinstance(schema_id, UUID) or not (subject.is_key or isinstance(loaded, Broken)):
            return loaded
        owners = self._registry.subjects_of(schema_id, subject.name)
        if self._is_by_chance(subject, owners, isinstance(loaded, Broken)):
            others = literal(", ".join(owners), 200) if owners else "another subject"
            return Misplaced(f"schema id {schema_id} belongs to {others}, not to {subject.name}")
        return loaded

    def _build(self, schema_id: SchemaId, registered: RegisteredSchema) -> PayloadReader | Broken:
        try:
            if registered.kind not in _READERS:
                raise ValueError(f"its type, {registered.kind}, is not supported")
            if registered.missing:
                raise ValueError(f"the registry does not show its reference {registered.missing}")
            reader: PayloadReader = _reader_class(registered.kind)(registered, self._fields)
        except Exception as error:  # the libraries raise many kinds for a schema that they refuse
            return Broken(f"schema id {schema_id} can't be used: {literal(str(error), 300)}")
        return reader

    def _is_by_chance(self, subject: Subject, owners: list[str], is_broken: bool) -> bool:
        """Whether the schema's subjects show that these records only happen to hold its id."""
        if subject.name in owners:
            return False
        if not owners:
            return subject.is_key and is_broken and not self._registry.has_subject(subject.name)
        if subject.is_key:
            # Many plain keys look framed, such as big-endian numbers.
            own_values = Subject(subject.topic, is_key=False).name
            of_values = all(name.endswith("-value") and name != own_values for name in owners)
            return is_broken or of_values
        # A subject may be named after a record type. And a topic that has no subject, such as a
        # mirrored one, uses those of other topics.
        of_topics = all(name.endswith(("-key", "-value")) for name in owners)
        return of_topics and self._registry.has_subject(subject.name)


def _reader_class(kind: str) -> Any:
    module, name = _READERS[kind]
    return getattr(need(module, kind), name)
