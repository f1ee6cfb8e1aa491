"""JSON behind a schema id. The producer has checked it against the schema; this only reads it."""

from collections.abc import Sequence
from typing import Any

from worker.events.json.decoder import JsonDecoder
from worker.events.paths import WHOLE
from worker.events.registry.client import RegisteredSchema
from worker.events.scanning.steps import PlanStep
from worker.pipeline.model import Time


class JsonReader:
    def __init__(self, registered: RegisteredSchema | None, fields: Sequence[str]) -> None:
        self._decoder, self._whole = JsonDecoder(fields), JsonDecoder([WHOLE])

    def whole(self, record: bytes, start: int) -> Any:
        return self._whole.tree(record[start:])

    def fields(self, record: bytes, start: int) -> tuple[Any, ...]:
        return self._decoder.decode(record[start:])

    def plan(self, prefix: bytes, start: int, time: Time) -> PlanStep:
        return PlanStep()  # the scanner of JSON needs none

    def tree(self, record: bytes, start: int) -> Any:
        return self._decoder.tree(record[start:])
