"""Protobuf, read into message classes that are built from the registry's descriptors."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from worker.events.as_json import misfit
from worker.events.paths import wanted_for
from worker.events.protobuf.descriptors import descriptors, file_of_messages
from worker.events.protobuf.indexes import message_indexes, messages_at
from worker.events.protobuf.plan import ProtobufPlanner
from worker.events.protobuf.values import Getter, getter_of_all, message_value, tree_getter
from worker.events.registry.client import RegisteredSchema
from worker.events.scanning.steps import PlanStep
from worker.pipeline.model import Time


class _Kind(NamedTuple):
    """What reads one type of message."""

    parse: Getter
    fields: Getter
    tree: Getter


class ProtobufReader:
    def __init__(self, registered: RegisteredSchema, fields: Sequence[str]) -> None:
        self._pool = descriptor_pool.DescriptorPool()
        files = descriptors(registered)
        for file in files:
            self._pool.AddSerializedFile(file.SerializeToString())
        self._root = file_of_messages(files)
        self._fields = fields
        # By the indexes after the schema id: what they may name, the likeliest first.
        self._messages: dict[tuple[int, ...], list[_Kind]] = {}

    def whole(self, record: bytes, start: int) -> Any:
        return message_value(self._parse(record, start)[0])

    def fields(self, record: bytes, start: int) -> tuple[Any, ...]:
        message, kind = self._parse(record, start)
        found: tuple[Any, ...] = kind.fields(message)
        return found

    def tree(self, record: bytes, start: int) -> Any:
        message, kind = self._parse(record, start)
        return kind.tree(message)

    def plan(self, prefix: bytes, start: int, time: Time) -> PlanStep:
        message, _ = self._parse(prefix, start)
        if len(self._messages[message_indexes(prefix, start)[0]]) > 1:
            return PlanStep()  # each record's own bytes decide
        return ProtobufPlanner(self._fields, time).plan(message.DESCRIPTOR)

    def _parse(self, record: bytes, start: int) -> tuple[Any, _Kind]:
        indexes, start = message_indexes(record, start)
        kinds = self._messages.get(indexes) or self._prepare(indexes)
        payload = record[start:]
        kind = kinds[0] if len(kinds) == 1 else _fitting(kinds, payload)
        try:
            return kind.parse(payload), kind
        except (DecodeError, UnicodeDecodeError):
            raise misfit("Protobuf", "it is damaged, or nested over 100 levels deep") from None

    def _prepare(self, indexes: tuple[int, ...]) -> list[_Kind]:
        names = messages_at(self._root, indexes)
        if not names:
            raise misfit("Protobuf", "its message index names no message")
        self._messages[indexes] = [
            _Kind(
                message_factory.GetMessageClass(kind).FromString,
                getter_of_all(kind, self._fields),
                tree_getter(kind, wanted_for(self._fields)),
            )
            for kind in map(self._pool.FindMessageTypeByName, names)
        ]
        return self._messages[indexes]


def _fitting(kinds: list[_Kind], payload: bytes) -> _Kind:
    """The first that knows every field of the payload, or else the first."""
    for kind in kinds:
        with suppress(DecodeError, UnicodeDecodeError):
            message = kind.parse(payload)
            whole = message.SerializePartialToString()
            message.DiscardUnknownFields()
            if len(message.SerializePartialToString()) == len(whole):
                return kind
    return kinds[0]
