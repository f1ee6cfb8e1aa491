# cython: nonecheck=False
"""MessagePack as words, with no object for a number or a text. It checks every bound."""

from __future__ import annotations

from typing import Any

import cython
from cython import bint, p_const_uchar
from cython import longlong as i64

from worker.base.errors import StateError
from worker.base.message_pack import unpack
from worker.words.packer import (
    ARRAY_16,
    BYTES_8,
    EXTENSION_8,
    FIXED_EXTENSION,
    FLOAT_32,
    FLOAT_64,
    MAP_16,
    NIL,
    SHORT_ARRAY,
    SHORT_MAP,
    SHORT_NEGATIVE,
    SHORT_TEXT,
    SIGNED_8,
    TEXT_8,
    UNSIGNED_8,
)
from worker.words.word import (
    Word,
    bits_float,
    float_word,
    int_of,
    int_word,
    is_int,
    let_go,
    text_word,
    word_of,
)


@cython.final
@cython.cclass
class Unpacker:
    _held: bytes
    _data: p_const_uchar
    at: i64  # of the next value. It may be set back to an earlier one.
    _end: i64

    def __init__(self, data: bytes) -> None:
        self._held, self.at, self._end = data, 0, len(data)
        self._data = data  # type: ignore[assignment]

    @cython.cfunc
    def finish(self) -> None:
        self.require(self.at == self._end)

    @cython.cfunc
    def skip_null(self) -> bint:
        """Gives whether one came next."""
        is_null: bint = self.first() == NIL
        self.at += is_null
        return is_null

    @cython.cfunc
    def has_array(self) -> bint:
        first = self.first()
        return SHORT_ARRAY <= first < SHORT_TEXT or ARRAY_16 <= first < MAP_16

    @cython.cfunc
    def array(self) -> i64:
        """Enters one, and gives its length."""
        self.require(self.has_array())
        return self.length()

    @cython.cfunc
    def has_map(self) -> bint:
        first = self.first()
        return SHORT_MAP <= first < SHORT_ARRAY or MAP_16 <= first < SHORT_NEGATIVE

    @cython.cfunc
    def map(self) -> i64:
        self.require(self.has_map())
        return self.length()

    @cython.cfunc
    def length(self) -> i64:
        first = self.number(1)
        count = first & 15 if first < SHORT_TEXT else self.number(2 << (first & 1))
        self.require(count <= self._end - self.at)
        return count

    @cython.cfunc
    def integer(self) -> i64:
        """Of 63 bits at most."""
        word = self.word()
        if not is_int(word):
            let_go(word)
            raise StateError("a stored number is no integer, or is out of range")
        return int_of(word)

    @cython.cfunc
    def word(self) -> Word:
        """It makes the word."""
        start, first = self.at, self.number(1)
        if first < SHORT_MAP or first >= SHORT_NEGATIVE:
            return int_word(first if first < SHORT_MAP else first - 256)
        if UNSIGNED_8 <= first < FIXED_EXTENSION:
            size: i64 = 1 << (first & 3)
            number = self.number(size)
            if first >= SIGNED_8 and size < 8:
                number -= number >> 8 * size - 1 << 8 * size
            if number >= 0 or first >= SIGNED_8:
                return int_word(number)
        elif SHORT_TEXT <= first < NIL or TEXT_8 <= first < ARRAY_16:
            size = first & 31 if first < NIL else self.number(1 << first - TEXT_8)
            self.pass_over(size)
            text = text_word(self._data, self.at - size, self.at)
            self.require(text != 0)
            return text
        elif first == FLOAT_64:
            return float_word(bits_float(self.number(8)))
        elif first == NIL:
            return 0
        self.at = start
        return word_of(self.value())

    @cython.cfunc
    def value(self) -> Any:
        """As an object."""
        start, first = self.at, self.first()
        self.skip()
        if BYTES_8 <= first < EXTENSION_8:
            return self._held[start + 1 + (1 << first - BYTES_8) : self.at]
        return unpack(self._held[start : self.at])

    @cython.cfunc
    def skip(self) -> None:
        left: i64 = 1
        while left:
            first = self.number(1)
            left -= 1
            if SHORT_MAP <= first < SHORT_TEXT:
                left += (first & 15) << (first < SHORT_ARRAY)
            elif ARRAY_16 <= first < SHORT_NEGATIVE:
                left += self.number(2 << (first & 1)) << (first >= MAP_16)
            else:
                self.pass_over(self.size_after(first))

    @cython.cfunc
    def size_after(self, first: i64) -> i64:
        """Of a value that is no array or map, after any length that it states."""
        if first < BYTES_8 or first >= SHORT_NEGATIVE:
            return first & 31 if SHORT_TEXT <= first < NIL else 0
        if first < EXTENSION_8:
            return self.number(1 << first - BYTES_8)
        if first < FLOAT_32:
            return 1 + self.number(1 << first - EXTENSION_8)
        if first < FIXED_EXTENSION:
            return 1 << (first & 3)
        if first < TEXT_8:
            return 1 + (1 << first - FIXED_EXTENSION)
        return self.number(1 << first - TEXT_8)

    @cython.cfunc
    def first(self) -> i64:
        self.require(0 <= self.at < self._end)
        return self._data[self.at]

    @cython.cfunc
    def number(self, size: i64) -> i64:
        """So many bytes, the highest first. Eight of them are signed."""
        self.pass_over(size)
        number: i64 = self._data[self.at - size]
        if size == 8 and number >> 7:
            number -= 256
        for at in range(self.at - size + 1, self.at):
            number = 256 * number + self._data[at]
        return number

    @cython.cfunc
    def pass_over(self, size: i64) -> None:
        self.require(self.at >= 0 and size <= self._end - self.at)
        self.at += size

    @cython.cfunc
    def require(self, is_sound: bint) -> None:
        if not is_sound:
            raise StateError("a record is damaged: it does not have the stored form")
