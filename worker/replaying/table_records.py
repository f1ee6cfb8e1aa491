"""What a record of a table's topic gives: the key that `lookup` finds it by, and its entry."""

from typing import Any

from worker.base.errors import Rejected
from worker.base.hints import quoted
from worker.base.values import pick
from worker.events.json.decoder import JsonDecoder
from worker.events.paths import WHOLE
from worker.expressions.operators import text_of
from worker.pipeline.model import LookupTable

_CONNECT_WRAPPER = {"schema", "payload"}


class TableRecords:
    """For a topic, and for the file that stands in for it. Its methods raise Rejected."""

    def __init__(self, table: LookupTable) -> None:
        self._key = table.key if table.topic else None  # a file's names one of its own columns
        self._value = table.value
        self._parse = JsonDecoder([WHOLE]).tree

    def key(self, key: Any) -> str:
        """A key that is itself a record may come as its JSON text."""
        if self._key is not None:
            key = self._only_field(key, self._key)
        if (text := text_of(key)) is None:
            fix = "Give each record a key, and name its field in the table's key if it has fields."
            raise Rejected("no_key", f"its key is no text or number. {fix}")
        return text

    def entry(self, value: Any) -> Any:
        """None deletes the key."""
        if self._value is None or value is None:
            return value
        return pick(*_unwrapped(value, self._value, "value"))

    def _only_field(self, key: Any, path: str) -> Any:
        if type(key) is str and key.lstrip().startswith("{"):
            try:
                key = self._parse(key.encode())
            except Rejected:
                raise Rejected("no_key", "its key is not valid JSON.") from None
        fields, path = _unwrapped(key, path, "key")
        if len(fields) > 1:
            problem = f"its key has {len(fields)} fields, so {quoted(path)} may not be unique."
            raise Rejected("no_key", f"{problem} Remove the table's key, and look up all of it.")
        return pick(fields, path)


def _unwrapped(part: Any, path: str, name: str) -> tuple[dict[str, Any], str]:
    """A key or value, and the path in it, without any schema that Kafka Connect put around it."""
    if type(part) is dict and part.keys() == _CONNECT_WRAPPER:
        part, path = part["payload"], path.removeprefix("payload.")
    if type(part) is not dict or not any(f"{path}.".startswith(f"{first}.") for first in part):
        fix = f"Correct or remove the table's {name}."
        raise Rejected("undecodable", f"its {name} has no field {quoted(path)}. {fix}")
    return part, path
