"""JSON behind a schema id. The producer has checked it against the schema; this only reads it."""

from collections.abc import Sequence
from typing import Any

from worker.events.framed.registry import RegisteredSchema
from worker.events.json_fast import JsonDecoder


class JsonReader:
    def __init__(self, registered: RegisteredSchema, fields: Sequence[str]) -> None:
        self._decode = JsonDecoder(fields).decode
        self._decode_any = JsonDecoder(["value"]).decode

    def whole(self, record: bytes, start: int) -> Any:
        return self._decode_any(b'{"value":%s}' % record[start:])[0]

    def fields(self, record: bytes, start: int) -> tuple[Any, ...]:
        return self._decode(record[start:])
