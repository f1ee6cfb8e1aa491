"""A record that did not come from a broker, and the safe way to any record's headers."""

from operator import methodcaller
from typing import Any

from worker.events.decoder import Headers

_call_headers = methodcaller("headers")


def headers_of(record: Any) -> Headers:
    """None also if a header's name is not UTF-8.

    confluent-kafka then sets an exception, yet returns and keeps a list that crashes the process
    when it is read. A direct call may skip the check that turns this into a SystemError.
    """
    try:
        headers: Headers = _call_headers(record)
    except (SystemError, UnicodeDecodeError):
        record.set_headers([])
        return None
    return headers


class PlainRecord:
    __slots__ = ("_headers", "_key", "_offset", "_timestamp", "_value")

    def __init__(
        self,
        value: bytes | None,
        key: bytes | None = None,
        timestamp: int | None = None,
        offset: int = 0,
        headers: Headers = None,
    ) -> None:
        self._value, self._key, self._timestamp, self._offset = value, key, timestamp, offset
        self._headers = headers

    def key(self) -> bytes | None:
        return self._key

    def value(self) -> bytes | None:
        return self._value

    def headers(self) -> Headers:
        return self._headers

    def offset(self) -> int:
        return self._offset

    def timestamp(self) -> tuple[int, int]:
        return (0, -1) if self._timestamp is None else (1, self._timestamp)
