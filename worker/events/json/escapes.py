# cython: nonecheck=False
"""A JSON string that has escapes, as the UTF-8 that it stands for."""

from __future__ import annotations

from typing import Final

import cython
from cython import bint, p_const_uchar
from cython import longlong as i64

from worker.words.buffer import Buffer
from worker.words.word import is_utf8

# A character past 16 bits is escaped as a high surrogate, and then a low one.
HIGH_SURROGATES: Final = 0xD800
LOW_SURROGATES: Final = 0xDC00
SURROGATE_BITS: Final = 10
UNIT_LENGTH: Final = 6  # of an escape such as \u00e9


@cython.final
@cython.no_gc
@cython.cclass
class Unescaper(Buffer):
    @cython.cfunc
    def read(self, data: p_const_uchar, at: i64, end: i64) -> bint:
        """What lies between its quotes, with well-formed escapes. False unless it is Unicode."""
        self.size = 0
        while at < end:
            if data[at] != ord("\\"):
                self.add_byte(data[at])
                at += 1
            elif data[at + 1] != ord("u"):
                self.add_byte(self.meaning(data[at + 1]))
                at += 2
            else:
                code, at = self.unit(data, at, end), at + UNIT_LENGTH
                high, low = code - HIGH_SURROGATES, self.unit(data, at, end) - LOW_SURROGATES
                if not (high | low) >> SURROGATE_BITS:
                    code, at = 0x10000 + (high << SURROGATE_BITS | low), at + UNIT_LENGTH
                self.add_character(code)
        return is_utf8(self._start, 0, self.size)

    @cython.cfunc
    def meaning(self, letter: i64) -> i64:
        letters: p_const_uchar = b"bfnrt"  # type: ignore[assignment]
        meanings: p_const_uchar = b"\b\f\n\r\t"  # type: ignore[assignment]
        for index in range(5):
            if letters[index] == letter:
                return meanings[index]
        return letter

    @cython.cfunc
    def unit(self, data: p_const_uchar, at: i64, end: i64) -> i64:
        """The 16 bits of the escape at that place; 0 if there is none."""
        if at + UNIT_LENGTH > end or data[at] != ord("\\") or data[at + 1] != ord("u"):
            return 0
        code: i64 = 0
        for place in range(at + 2, at + UNIT_LENGTH):
            code = 16 * code + (data[place] & 15) + 9 * (data[place] > ord("9"))
        return code

    @cython.cfunc
    def add_character(self, code: i64) -> None:
        more: i64 = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)  # bytes after the first
        self.add_byte((0xFF80 >> more & 0xFF if more else 0) | code >> 6 * more)
        while more:
            more -= 1
            self.add_byte(0x80 | code >> 6 * more & 0x3F)
