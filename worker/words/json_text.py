# cython: nonecheck=False, cdivision=True
# mypy: allow-untyped-calls
"""Words as JSON, byte for byte as msgspec writes their values. Interpreted, msgspec does it."""

from __future__ import annotations

from typing import Any, Final, final

import cython
import msgspec
from cython import longlong as i64
from cython import p_uchar
from cython import ulonglong as u64

from worker.words.buffer import Buffer
from worker.words.shortest import Shortest
from worker.words.word import (
    Word,
    copy_text,
    float_bits,
    float_of,
    int_of,
    is_float,
    is_int,
    is_text,
    text_size,
    value_of,
)

if cython.compiled:
    from cython.cimports.libc.string import memcpy, memmove

to_json: Any = cython.declare(object, msgspec.json.Encoder().encode)
SHORTEST = cython.declare(Shortest, Shortest() if cython.compiled else None)
PAIRS = cython.declare(bytes, "".join([f"{pair:02}" for pair in range(100)]).encode())

LONGEST_NUMBER: Final = 24  # characters
LEAST_OF_13_DIGITS: Final = 10**12
MOST_DIGITS: Final = 19
# A float has no exponent if so many digits, at most, come before its point, or zeros after it.
MOST_WHOLE_DIGITS: Final = 16
MOST_LEADING_ZEROS: Final = 4


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def count_digits(number: u64) -> i64:
    count: i64 = 13 if number >= LEAST_OF_13_DIGITS else 1  # every row has two times
    bound: u64 = 10 * LEAST_OF_13_DIGITS if count > 1 else 10
    while count < MOST_DIGITS and number >= bound:
        count, bound = count + 1, bound * 10
    return count


@cython.no_gc
@cython.cclass
class JsonText(Buffer):
    @final
    @cython.cfunc
    def add(self, word: Word) -> None:
        if not cython.compiled:
            self.copy(to_json(value_of(word)))
        elif is_int(word):
            self.add_integer(int_of(word))
        elif is_text(word):
            self.add_text(word)
        elif is_float(word):
            self.add_float(float_of(word))
        elif word:
            self.add_other(value_of(word))
        else:
            self.copy(b"null")

    @final
    @cython.cfunc
    def add_other(self, value: Any) -> None:
        self.copy(b"true" if value is True else b"false" if value is False else to_json(value))

    @final
    @cython.cfunc
    def add_integer(self, number: i64) -> None:
        if number < 0:
            self.add_byte(ord("-"))
        self.add_digits(abs(number), count_digits(abs(number)))

    @final
    @cython.cfunc
    def add_digits(self, number: u64, count: i64) -> None:
        """Its last `count`."""
        out = self.room_for(LONGEST_NUMBER)
        pairs: cython.p_const_char = PAIRS  # type: ignore[assignment]
        self.size += count
        while count > 1:
            count -= 2
            memcpy(out + count, pairs + 2 * (number % 100), 2)  # type: ignore[operator]
            number //= 100
        if count:
            out[0] = ord("0") + number

    @final
    @cython.cfunc
    def add_float(self, number: float) -> None:
        if number - number != 0:
            self.copy(b"null")
            return
        if float_bits(number) < 0:
            self.add_byte(ord("-"))
        if number == 0:
            self.copy(b"0.0")
            return
        SHORTEST.find(number)
        digits, count = SHORTEST.digits, count_digits(SHORTEST.digits)
        whole = count + SHORTEST.exponent  # how many digits come before the point
        if count <= whole <= MOST_WHOLE_DIGITS:
            self.add_digits(digits, count)
            self.add_digits(0, whole - count)
            self.copy(b".0")
        elif -MOST_LEADING_ZEROS <= whole <= 0:
            self.add_with_point(digits, count - whole + 1, 1)
        elif 0 < whole <= MOST_WHOLE_DIGITS:
            self.add_with_point(digits, count, whole)
        else:
            self.add_with_point(digits, count, 1)
            self.add_byte(ord("e"))
            self.add_integer(whole - 1)

    @final
    @cython.cfunc
    def add_with_point(self, digits: i64, count: i64, whole: i64) -> None:
        self.add_digits(digits, count)
        if count > whole:
            point: p_uchar = self.room_for(1) - (count - whole)  # type: ignore[operator, assignment]
            memmove(point + 1, point, count - whole)  # type: ignore[operator]
            point[0] = ord(".")
            self.size += 1

    @final
    @cython.cfunc
    def add_text(self, text: Word) -> None:
        size = text_size(text)
        out = self.room_for(size + 10)
        copy_text(out + 1, text)  # type: ignore[operator]
        escapes: cython.uchar = 0
        for at in range(1, size + 1):
            escapes |= (out[at] < ord(" ")) | (out[at] == ord('"')) | (out[at] == ord("\\"))
        if escapes:
            self.add_other(value_of(text))
        else:
            out[0] = out[size + 1] = ord('"')
            self.size += size + 2
