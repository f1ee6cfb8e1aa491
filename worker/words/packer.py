# cython: nonecheck=False
"""Words as MessagePack, byte for byte as msgspec packs their values. Interpreted, it does."""

from __future__ import annotations

from typing import Any, Final

import cython
from cython import longlong as i64
from cython import p_const_uchar

from worker.base.message_pack import pack
from worker.words.buffer import Buffer
from worker.words.word import (
    Word,
    float_bits,
    float_of,
    int_of,
    is_bool,
    is_float,
    is_int,
    is_text,
    is_true_word,
    text_size,
    value_of,
)

# The first byte of a value. Those of 16, 32 and 64 bits follow the one of 8.
SHORT_MAP: Final = 0x80
SHORT_ARRAY: Final = 0x90
SHORT_TEXT: Final = 0xA0
NIL: Final = 0xC0
BYTES_8: Final = 0xC4
EXTENSION_8: Final = 0xC7
FLOAT_32: Final = 0xCA
FLOAT_64: Final = 0xCB
UNSIGNED_8: Final = 0xCC
SIGNED_8: Final = 0xD0
FIXED_EXTENSION: Final = 0xD4
TEXT_8: Final = 0xD9
ARRAY_16: Final = 0xDC
MAP_16: Final = 0xDE
SHORT_NEGATIVE: Final = 0xE0


@cython.final
@cython.no_gc
@cython.cclass
class Packer(Buffer):
    @cython.cfunc
    def array(self, count: i64) -> None:
        """Begins one of so many values."""
        self.begin(SHORT_ARRAY, ARRAY_16, count)

    @cython.cfunc
    def map(self, count: i64) -> None:
        """Begins one of so many keys, each followed by its value."""
        self.begin(SHORT_MAP, MAP_16, count)

    @cython.cfunc
    def begin(self, few: i64, many: i64, count: i64) -> None:
        if count < 16:
            self.add_byte(few + count)
        else:
            self.write(many + (count >> 16 > 0), count, 4 if count >> 16 else 2)

    @cython.cfunc
    def blob(self, data: p_const_uchar, size: i64) -> None:
        wider: i64 = 2 if size >> 16 else 1 if size >> 8 else 0
        self.write(BYTES_8 + wider, size, 1 << wider)
        self.copy_span(data, size)

    @cython.cfunc
    def integer(self, number: i64) -> None:
        wider: i64  # how often 8 bits are doubled
        if not cython.compiled:
            self.value(number)
        elif -32 <= number < 128:
            self.add_byte(number & 255)
        elif number > 0:
            wider = 3 if number >> 32 else 2 if number >> 16 else 1 if number >> 8 else 0
            self.write(UNSIGNED_8 + wider, number, 1 << wider)
        else:
            wider = 3 if ~number >> 31 else 2 if ~number >> 15 else 1 if ~number >> 7 else 0
            self.write(SIGNED_8 + wider, number, 1 << wider)

    @cython.cfunc
    def word(self, word: Word) -> None:
        if not cython.compiled:
            self.value(value_of(word))
        elif is_int(word):
            self.integer(int_of(word))
        elif is_text(word):
            size = text_size(word)
            if size < 32:
                self.add_byte(SHORT_TEXT + size)
            else:
                self.write(TEXT_8 + (size > 255), size, 1 + (size > 255))
            self.copy_word(word)
        elif is_float(word):
            self.write(FLOAT_64, float_bits(float_of(word)), 8)
        elif not word or is_bool(word):
            self.add_byte(NIL + 2 + is_true_word(word) if word else NIL)
        else:
            self.value(value_of(word))

    @cython.cfunc
    def value(self, value: Any) -> None:
        self.copy(pack(value))

    @cython.cfunc
    def write(self, first: i64, number: i64, count: i64) -> None:
        """One byte, and then the number's last `count`, the highest first."""
        if not cython.compiled:
            self.copy(bytes([first]) + number.to_bytes(count))
            return
        out = self.room_for(1 + count)
        out[0] = first
        for index in range(count):
            out[count - index] = number >> 8 * index & 255
        self.size += 1 + count
