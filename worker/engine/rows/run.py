# cython: nonecheck=False
"""What the engine gives out: runs of rows, each run in one buffer."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Final

import cython
from cython import longlong as i64

from worker.engine.records import NULL_SIZE
from worker.words.array import Words
from worker.words.buffer import Buffer
from worker.words.json_text import JsonText

# A row's words. Its record's key lies first, from where the row before it ends, and then its value.
ROW_KEY_SIZE: Final = 0
ROW_END: Final = 1
ROW_WORDS: Final = 2


@cython.final
@cython.no_gc
@cython.cclass
class Rows(JsonText):
    """To Python, a row is the record's key and its value."""

    _spans: Words
    largest: i64  # in bytes, with the key

    def __init__(self, rows: Iterable[tuple[str | None, bytes]] = ()) -> None:
        JsonText.__init__(self)
        self._spans, self.largest = Words(), 0
        for key, value in rows:
            data = b"" if key is None else key.encode()
            self.copy(data + value)
            self.end_row(NULL_SIZE if key is None else len(data))

    @cython.cfunc
    def end_row(self, key_size: i64) -> None:
        """Makes one of what has been written since the last."""
        at = self._spans.extend(ROW_WORDS)
        self._spans.at[at + ROW_KEY_SIZE], self._spans.at[at + ROW_END] = key_size, self.size
        self.largest = max(self.largest, self.size - self.start_of(at // ROW_WORDS))

    @cython.cfunc
    @cython.inline
    def word(self, index: i64, which: i64) -> i64:
        return self._spans.at[index * ROW_WORDS + which]

    @cython.cfunc
    @cython.inline
    def start_of(self, index: i64) -> i64:
        return self.word(index - 1, ROW_END) if index else 0

    def __len__(self) -> int:
        return self._spans.size // ROW_WORDS

    def __iter__(self) -> Iterator[tuple[str | None, bytes]]:
        return zip(self.keys(), self.values(), strict=True)

    def keys(self) -> list[str | None]:
        keys: list[str | None] = []
        for index in range(self._spans.size // ROW_WORDS):
            start, size = self.start_of(index), self.word(index, ROW_KEY_SIZE)
            keys.append(None if size == NULL_SIZE else self.piece(start, start + size).decode())
        return keys

    def values(self) -> list[bytes]:
        values = []
        for index in range(self._spans.size // ROW_WORDS):
            start = self.start_of(index) + max(0, self.word(index, ROW_KEY_SIZE))
            values.append(self.piece(start, self.word(index, ROW_END)))
        return values

    def in_one(self, end: bytes) -> bytes:
        """The values, each followed by `end`."""
        if not cython.compiled:
            return end.join([*self.values(), b""]) if self._spans.size else b""
        whole = Buffer()
        for index in range(self._spans.size // ROW_WORDS):
            start = self.start_of(index) + max(0, self.word(index, ROW_KEY_SIZE))
            size = self.word(index, ROW_END) - start
            whole.copy_span(self._start + start, size)  # type: ignore[operator, arg-type]
            whole.copy(end)
        return whole.take()

    def joined(self, later: Rows) -> Rows:
        """Both are used up."""
        if not self._spans.size:
            return later
        before = self.size
        self.copy_span(later._start, later.size)
        for index in range(later._spans.size // ROW_WORDS):
            self._spans.append(later.word(index, ROW_KEY_SIZE))
            self._spans.append(before + later.word(index, ROW_END))
        self.largest = max(self.largest, later.largest)
        return self
