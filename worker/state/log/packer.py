# cython: nonecheck=False
"""Words as a MessagePack array, byte for byte as msgspec would pack their values.

Compiled, that needs no Python object for each of them.
"""

from __future__ import annotations

from typing import Any, Final

import cython
from cython import bint
from cython import longlong as i64
from msgspec import Raw

from worker.words.buffer import Buffer
from worker.words.word import (
    Word,
    float_bits,
    float_of,
    int_of,
    is_float,
    is_int,
    is_text,
    text_size,
)

# The first byte of a value. Those of 16, 32 and 64 bits follow the one of 8.
SHORT_ARRAY: Final = 0x90
SHORT_TEXT: Final = 0xA0
NIL: Final = 0xC0
FLOAT_64: Final = 0xCB
UNSIGNED_8: Final = 0xCC
SIGNED_8: Final = 0xD0
TEXT_8: Final = 0xD9
ARRAY_16: Final = 0xDC


@cython.final
@cython.cclass
class Packer(Buffer):
    """Interpreted, it lists the values and leaves them to msgspec."""

    listed: list[Any]

    @cython.cfunc
    def begin(self, count: i64) -> None:
        self.size, self.listed = 0, []
        if not cython.compiled:
            return
        if count < 16:
            self.write(SHORT_ARRAY + count, 0, 0)
        else:
            self.write(ARRAY_16 + (count >> 16 > 0), count, 4 if count >> 16 else 2)

    @cython.cfunc
    def end(self) -> Any:
        """Something that `pack` writes as the array."""
        return Raw(self.take()) if cython.compiled else self.listed

    @cython.cfunc
    def add_integer(self, number: i64) -> None:
        wider: i64  # how often 8 bits are doubled
        if not cython.compiled:
            self.listed.append(number)
        elif -32 <= number < 128:
            self.write(number & 255, 0, 0)
        elif number > 0:
            wider = 3 if number >> 32 else 2 if number >> 16 else 1 if number >> 8 else 0
            self.write(UNSIGNED_8 + wider, number, 1 << wider)
        else:
            wider = 3 if ~number >> 31 else 2 if ~number >> 15 else 1 if ~number >> 7 else 0
            self.write(SIGNED_8 + wider, number, 1 << wider)

    @cython.cfunc
    def add_word(self, word: Word) -> bint:
        """False unless it is empty, a number of 64 bits or a text. Then it adds nothing."""
        if not cython.compiled:
            return False
        if is_int(word):
            self.add_integer(int_of(word))
        elif is_text(word):
            length = text_size(word)
            if length < 32:
                self.write(SHORT_TEXT + length, 0, 0)
            else:
                self.write(TEXT_8 + (length > 255), length, 1 + (length > 255))
            self.copy_word(word)
        elif is_float(word):
            self.write(FLOAT_64, float_bits(float_of(word)), 8)
        elif not word:
            self.write(NIL, 0, 0)
        else:
            return False
        return True

    @cython.cfunc
    def write(self, first: i64, number: i64, count: i64) -> None:
        """One byte, and then the number's last `count`, the highest first."""
        out = self.room_for(1 + count)
        out[0] = first
        for index in range(count):
            out[count - index] = number >> 8 * index & 255
        self.size += 1 + count
