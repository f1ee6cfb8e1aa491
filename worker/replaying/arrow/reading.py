# cython: nonecheck=False
"""An Arrow array's values as words, exactly as they are stored.

A time or a decimal is its integer, bytes are text if they can be, and a struct is a list. So they
can be written back unchanged. `meanings` says what they stand for.
"""

from __future__ import annotations

import struct
from typing import Any, Final

import cython
from cython import bint, p_const_uchar
from cython import longlong as i64

from worker.base.errors import TwostackError
from worker.replaying.arrow.nesting import column_of, structs_of
from worker.replaying.arrow.types import LISTS
from worker.words.array import Words
from worker.words.word import (
    Word,
    bits_float,
    bool_word,
    float_word,
    int_of,
    int_word,
    put,
    share,
    text_word,
    word_of,
)

VIEW_BYTES: Final = 16
INLINE_BYTES: Final = 12  # a view holds so many itself


@cython.cfunc
@cython.inline
def number_at(data: p_const_uchar, at: i64, size: i64) -> i64:
    """Of up to 8 bytes, signed, with the lowest first."""
    number: i64 = data[at + size - 1]
    number -= 2 * (number & 128)
    for index in range(size - 2, -1, -1):
        number = 256 * number + data[at + index]
    return number


@cython.cfunc
def bytes_word(data: bytes, start: i64, end: i64) -> Word:
    require(0 <= start <= end <= len(data))
    return text_word(data, start, end) or word_of(data[start:end])


@cython.cfunc
@cython.inline
def require(is_sound: bint) -> None:
    if not is_sound:
        raise TwostackError("A table's Arrow data is damaged: it points outside its buffers.")


@cython.final
@cython.cclass
class ArrowColumn:
    kind: Any
    view: Any  # nanoarrow's
    children: list[Any]
    entries: Words | None  # of a dictionary, once they have been read
    bytes_read: i64  # since this was last cleared

    def __init__(self, kind: Any, view: Any) -> None:
        self.kind, self.view, self.entries, self.bytes_read = kind, view, None, 0
        views = [view] if kind.is_implied else view.children
        self.children = [ArrowColumn(own[1], x) for own, x in zip(kind.fields, views, strict=True)]

    def take_bytes_read(self) -> int:
        size, self.bytes_read = self.bytes_read, 0
        for child in self.children:
            size += child.take_bytes_read()
        return size

    @cython.ccall
    def stored(self, start: i64, count: i64) -> Words:
        kind, first = self.kind, self.view.offset + start
        if kind.family == "n" or not count:
            return Words(count, True)
        if kind.family == "+s":
            inner = self.child_start(start)
            words = structs_of([each.stored(inner, count) for each in self.children], count)
        elif kind.family in LISTS:
            words = self.lists(first, count)
        elif kind.integer_bytes:
            words = self.integers(first, count, kind.integer_bytes, kind.format.isupper())
        elif kind.family == "b":
            words = self.booleans(first, count)
        elif kind.family in ("e", "f", "g"):
            words = self.floats(first, count)
        elif kind.family in ("vu", "vz"):
            words = self.viewed_bytes(first, count)
        else:
            words = self.spans(first, count)
        self.clear_nulls(words, start)
        return words if kind.values is None else self.looked_up(words)

    @cython.ccall
    def child_start(self, start: i64) -> i64:
        """Of a struct: where its fields have that row."""
        offset: i64 = 0 if self.kind.is_implied else self.view.offset
        return start + offset

    @cython.ccall
    def clear_nulls(self, words: Words, start: i64) -> None:
        if self.view.null_count and not self.kind.is_implied:
            first: i64 = self.view.offset + start
            bits = self.piece(0, first >> 3, first + words.size + 7 >> 3)
            for index in range(words.size):
                if not bits[(first & 7) + index >> 3] >> (first + index & 7) & 1:
                    put(words.at, index, 0)

    @cython.cfunc
    def piece(self, buffer: i64, start: i64, end: i64) -> bytes:
        data = bytes(memoryview(self.view.buffer(buffer)).cast("B")[start:end])
        require(start >= 0 and len(data) == end - start)
        self.bytes_read += len(data)
        return data

    @cython.cfunc
    def integers(self, first: i64, count: i64, size: i64, is_unsigned: bint) -> Words:
        words, held = Words(count, True), self.piece(1, first * size, (first + count) * size)
        data: p_const_uchar = held  # type: ignore[assignment]
        for index in range(count):
            at = index * size
            number = number_at(data, at, min(size, 8))
            is_whole: bint = number >= 0 or not is_unsigned
            for upper in range(at + 8, at + size, 8):
                is_whole = is_whole and number_at(data, upper, 8) == number >> 63
            if is_whole:
                words.at[index] = int_word(number)
            else:
                exact = int.from_bytes(held[at : at + size], "little", signed=not is_unsigned)
                words.at[index] = word_of(exact)
        return words

    @cython.cfunc
    def booleans(self, first: i64, count: i64) -> Words:
        words, bits = Words(count, True), self.piece(1, first >> 3, first + count + 7 >> 3)
        for index in range(count):
            words.at[index] = bool_word(bits[(first & 7) + index >> 3] >> (first + index & 7) & 1)
        return words

    @cython.cfunc
    def floats(self, first: i64, count: i64) -> Words:
        size: i64 = {"e": 2, "f": 4, "g": 8}[self.kind.format]
        words, held = Words(count, True), self.piece(1, first * size, (first + count) * size)
        if size < 8:
            words.fill(struct.unpack(f"<{count}{self.kind.format}", held))
            return words
        data: p_const_uchar = held  # type: ignore[assignment]
        for index in range(count):
            words.at[index] = float_word(bits_float(number_at(data, 8 * index, 8)))
        return words

    @cython.cfunc
    def offsets(self, first: i64, count: i64) -> Words:
        """Where each value starts, and where the last ends."""
        offsets, family = Words(count + 1), self.kind.family
        if family in ("w", "+w"):
            each: i64 = int(self.kind.parameters[0])
            for index in range(count + 1):
                offsets.at[index] = (first + index) * each
            return offsets
        size: i64 = 8 if family.isupper() else 4
        held = self.piece(1, first * size, (first + count + 1) * size)
        data: p_const_uchar = held  # type: ignore[assignment]
        for index in range(count + 1):
            offsets.at[index] = number_at(data, index * size, size)
        return offsets

    @cython.cfunc
    def spans(self, first: i64, count: i64) -> Words:
        words, offsets = Words(count, True), self.offsets(first, count)
        start, at = offsets.at[0], offsets.at
        data = self.piece(1 if self.kind.family == "w" else 2, start, at[count])
        for index in range(count):
            words.at[index] = bytes_word(data, at[index] - start, at[index + 1] - start)
        return words

    @cython.cfunc
    def viewed_bytes(self, first: i64, count: i64) -> Words:
        words = Words(count, True)
        for index in range(count):
            words.at[index] = bool_word(True)
        self.clear_nulls(words, first - self.view.offset)  # the view of a null may hold anything
        held = self.piece(1, first * VIEW_BYTES, (first + count) * VIEW_BYTES)
        data: p_const_uchar = held  # type: ignore[assignment]
        buffers: dict[Any, Any] = {}
        for index in range(count):
            at = index * VIEW_BYTES
            size = number_at(data, at, 4)
            if words.at[index] and size <= INLINE_BYTES:
                words.at[index] = bytes_word(held, at + 4, at + 4 + size)
            elif words.at[index]:
                number, start = 2 + number_at(data, at + 8, 4), number_at(data, at + 12, 4)
                if number not in buffers:
                    buffers[number] = memoryview(self.view.buffer(number)).cast("B")
                words.at[index] = bytes_word(
                    buffers[number][start : start + size].tobytes(), 0, size
                )
                self.bytes_read += size
        return words

    @cython.cfunc
    def lists(self, first: i64, count: i64) -> Words:
        offsets = self.offsets(first, count)
        start = offsets.at[0]
        require(0 <= start <= offsets.at[count] <= self.children[0].view.length)
        items, lists = self.children[0].stored(start, offsets.at[count] - start).listed(), []
        for index in range(count):
            lists.append(items[offsets.at[index] - start : offsets.at[index + 1] - start])
        return column_of(lists)

    @cython.cfunc
    def looked_up(self, words: Words) -> Words:
        if self.entries is None:
            view = self.view.dictionary
            self.entries = ArrowColumn(self.kind.values, view).stored(0, view.length)
        for index in range(words.size):
            if words.at[index]:
                entry = int_of(words.at[index])
                require(0 <= entry < self.entries.size)
                put(words.at, index, share(self.entries.at[entry]))
        return words
