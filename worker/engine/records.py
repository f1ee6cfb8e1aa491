# cython: nonecheck=False
"""What the engine takes in: batches of records, each a span of bytes."""

from __future__ import annotations

from typing import Any, Final

import cython
from cython import longlong as i64

from worker.events.decoder import Headers

NULL_SIZE: Final = -1  # of a key or a value that is null, and not merely empty
UNSTAMPED: Final = -(1 << 62)


@cython.cclass
class LazyHeaders:
    """The headers of some fetched records. Few are ever asked for, and parsing them is dear."""

    @cython.ccall
    def of(self, index: i64) -> Any:
        raise NotImplementedError


@cython.final
@cython.no_gc
@cython.cclass
class Record:
    """Its value lies in `buffer` at `start`, and its key right after. A batch may share one buffer.

    The spans are private, because compiled decoders read them without a check.
    """

    offset: i64
    _headers: Any
    _index: i64  # which of those are its own, while they are lazy
    _timestamp: i64
    _buffer: bytes
    _start: i64
    _value_size: i64
    _key_size: i64

    def __init__(
        self,
        value: bytes | None,
        key: bytes | None = None,
        timestamp: int | None = None,
        offset: int = 0,
        headers: Headers | LazyHeaders = None,
        index: int = 0,
    ) -> None:
        self.offset, self._headers, self._index = offset, headers, index
        self._timestamp = UNSTAMPED if timestamp is None else timestamp
        self._buffer, self._start = (value or b"") + key if key else value or b"", 0
        self._value_size = NULL_SIZE if value is None else len(value)
        self._key_size = NULL_SIZE if key is None else len(key)

    @cython.ccall
    def size(self) -> i64:
        """Of the value."""
        return max(0, self._value_size)

    @cython.ccall
    def value(self) -> bytes | None:
        if self._value_size == NULL_SIZE:
            return None
        return self._buffer[self._start : self._start + self._value_size]

    @cython.ccall
    def key(self) -> bytes | None:
        if self._key_size == NULL_SIZE:
            return None
        start = self._start + self.size()
        return self._buffer[start : start + self._key_size]

    @cython.ccall
    def headers(self) -> Any:
        """As `Headers`."""
        if isinstance(self._headers, LazyHeaders):
            lazy: LazyHeaders = self._headers
            self._headers = lazy.of(self._index)
        return self._headers

    def timestamp(self) -> int | None:
        return None if self._timestamp == UNSTAMPED else self._timestamp
