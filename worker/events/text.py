"""Records that are plain text, such as the lines of a log."""

from typing import Any

from worker.events.decoder import key_text
from worker.events.limits import MAX_RECORD_BYTES, too_long
from worker.words.array import Words


class TextDecoder:
    def __init__(self, fields: int) -> None:
        self._none = (None,) * fields

    def decode(self, value: bytes) -> tuple[Any, ...]:
        return self._none

    def tree(self, value: bytes) -> str:
        """Logs hold whatever bytes a client sent, and the rest of such a line is still good."""
        if len(value) > MAX_RECORD_BYTES:
            raise too_long()
        return value.decode("utf-8-sig", "backslashreplace").rstrip("\r\n")

    def scanner(self, fields: Words) -> None:
        return None

    def key(self, key: bytes) -> str:
        return key_text(key)

    def paths(self, value: bytes) -> list[str]:
        return []
