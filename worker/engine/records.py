# cython: nonecheck=False
"""What the engine takes in: runs of records, each run in one buffer."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, Final

import cython
from cython import longlong as i64

from worker.events.decoder import Headers
from worker.words.array import Words

NULL_SIZE: Final = -1  # of a key or a value that is null, and not merely empty
UNSTAMPED: Final = -(1 << 62)

# A record's words in a run.
OFFSET: Final = 0
TIMESTAMP_WORD: Final = 1
VALUE_START: Final = 2
VALUE_SIZE: Final = 3
KEY_START: Final = 4
KEY_SIZE: Final = 5
SPAN_WORDS: Final = 6


@cython.cclass
class LazyHeaders:
    """The headers of some fetched records. Few are ever asked for, and parsing them is dear."""

    @cython.ccall
    def of(self, index: i64) -> Any:
        return None


@cython.final
@cython.no_gc
@cython.cclass
class Record:
    """One record by itself, or a view that moves along a run.

    The spans are private, because compiled decoders read them without a check.
    """

    offset: i64
    index: i64  # in its run as that was made, and so among lazy headers
    _headers: Any
    _parsed: Any  # the lazy headers that were last asked for
    _parsed_at: i64  # their index, or -1
    _timestamp: i64
    _buffer: bytes
    _start: i64
    _value_size: i64
    _key_start: i64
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
        self.offset, self._headers, self.index = offset, headers, index
        self._parsed, self._parsed_at = None, -1
        self._timestamp = UNSTAMPED if timestamp is None else timestamp
        self._buffer, self._start = (value or b"") + key if key else value or b"", 0
        self._value_size = NULL_SIZE if value is None else len(value)
        self._key_start = self.size()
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
        return self._buffer[self._key_start : self._key_start + self._key_size]

    @cython.ccall
    def headers(self) -> Any:
        """As `Headers`."""
        if not isinstance(self._headers, LazyHeaders):
            return self._headers
        if self._parsed_at != self.index:
            lazy: LazyHeaders = self._headers
            self._parsed, self._parsed_at = lazy.of(self.index), self.index
        return self._parsed

    def timestamp(self) -> int | None:
        return None if self._timestamp == UNSTAMPED else self._timestamp


@cython.cclass
class ListedHeaders(LazyHeaders):
    records: list[Record]

    def __init__(self, records: list[Record]) -> None:
        self.records = records

    @cython.ccall
    def of(self, index: i64) -> Any:
        return self.records[index].headers()


@cython.final
@cython.cclass
class Records:
    """A run of one partition's records, with no object for each. Its parts share its memory."""

    _buffer: bytes
    _spans: Words
    _headers: LazyHeaders
    _first: i64
    _count: i64

    def __init__(self, records: Iterable[Record] = ()) -> None:
        listed: list[Record] = list(records)
        pieces: list[bytes] = []
        size: i64 = 0
        self.begin(b"", len(listed), ListedHeaders(listed))
        for index in range(len(listed)):
            record, span = listed[index], index * SPAN_WORDS
            pieces += [record.value() or b"", record.key() or b""]
            spans = self._spans.at
            spans[span + OFFSET], spans[span + TIMESTAMP_WORD] = record.offset, record._timestamp
            spans[span + VALUE_START], spans[span + VALUE_SIZE] = size, record._value_size
            spans[span + KEY_START], spans[span + KEY_SIZE] = size + record.size(), record._key_size
            size += record.size() + max(0, record._key_size)
        self._buffer = b"".join(pieces)

    @cython.cfunc
    def begin(self, buffer: bytes, count: i64, headers: LazyHeaders) -> None:
        """For a reader, which then fills in the spans. They must lie within the buffer."""
        self._buffer, self._spans, self._headers = buffer, Words(count * SPAN_WORDS), headers
        self._first, self._count = 0, count

    @staticmethod
    def of_values(offsets: Any, values: list[bytes]) -> Records:
        """With no key, timestamp or headers."""
        records: Records = Records.__new__(Records)
        records.begin(b"".join(values), len(values), LazyHeaders())
        size: i64 = 0
        at: i64 = 0
        offset: i64
        spans = records._spans.at
        for offset in offsets[: len(values)]:
            length: i64 = len(values[at // SPAN_WORDS])
            spans[at + OFFSET], spans[at + TIMESTAMP_WORD] = offset, UNSTAMPED
            spans[at + VALUE_START], spans[at + VALUE_SIZE] = size, length
            spans[at + KEY_SIZE] = NULL_SIZE
            size, at = size + length, at + SPAN_WORDS
        return records

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Record]:
        return map(self.at, range(self._count))

    def at(self, index: i64) -> Record:
        if not 0 <= index < self._count:
            raise IndexError(index)
        record: Record = Record.__new__(Record)
        record._buffer, record._headers = self._buffer, self._headers
        record._parsed, record._parsed_at = None, -1
        self.show(record, index)
        return record

    @cython.cfunc
    @cython.inline
    def word(self, index: i64, which: i64) -> i64:
        return self._spans.at[(self._first + index) * SPAN_WORDS + which]

    @cython.cfunc
    def show(self, view: Record, index: i64) -> None:
        """Moves a view that `at` has given."""
        view.index = self._first + index
        spans, at = self._spans.at, view.index * SPAN_WORDS
        view.offset, view._timestamp = spans[at + OFFSET], spans[at + TIMESTAMP_WORD]
        view._start, view._value_size = spans[at + VALUE_START], spans[at + VALUE_SIZE]
        view._key_start, view._key_size = spans[at + KEY_START], spans[at + KEY_SIZE]

    def size(self) -> int:
        """Of their values."""
        size: i64 = 0
        for index in range(self._count):
            size += max(0, self.word(index, VALUE_SIZE))
        return size

    def largest(self) -> int:
        size: i64 = 0
        for index in range(self._count):
            size = max(size, self.word(index, VALUE_SIZE))
        return size

    def split_at(self, offset: i64) -> tuple[Records, Records]:
        """Those before that offset, and the rest."""
        count: i64 = 0
        while count < self._count and self.word(count, OFFSET) < offset:
            count += 1
        return self.part(0, count), self.part(count, self._count)

    def split_after(self, size: i64) -> tuple[Records, Records]:
        """Up to the one that takes their values to that size, and the rest."""
        count: i64 = 0
        while count < self._count and (size > 0 or not count):
            size -= max(0, self.word(count, VALUE_SIZE))
            count += 1
        return self.part(0, count), self.part(count, self._count)

    @cython.cfunc
    def part(self, start: i64, end: i64) -> Records:
        part: Records = Records.__new__(Records)
        part._buffer, part._spans, part._headers = self._buffer, self._spans, self._headers
        part._first, part._count = self._first + start, end - start
        return part
