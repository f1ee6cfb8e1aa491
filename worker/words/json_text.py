# cython: nonecheck=False, cdivision=True
"""Words as JSON, byte for byte as msgspec writes their values. Interpreted, msgspec does it."""

from __future__ import annotations

from typing import Any, Final, final

import cython
import msgspec
from cython import longlong as i64
from cython import p_uchar

from worker.words.array import Words
from worker.words.buffer import Buffer
from worker.words.shortest import Shortest
from worker.words.spelling import spell_digits, spell_plain
from worker.words.word import (
    Block,
    Word,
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
    from cython.cimports.libc.string import memcpy, memmove, memset

to_json: Any = cython.declare(object, msgspec.json.Encoder().encode)
SHORTEST = cython.declare(Shortest, Shortest() if cython.compiled else None)

LONGEST_NUMBER: Final = 48  # characters, with what spelling may write past them
# A float has no exponent if so many digits, at most, come before its point, or zeros after it.
MOST_WHOLE_DIGITS: Final = 16
MOST_LEADING_ZEROS: Final = 4


# A *layout* has these words for each member of an object, and then its lead: all before its value.
POSITION: Final = 0  # of its value
LEAD_SIZE: Final = 1  # in bytes
LEAD: Final = 2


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
    def add_members(self, layout: Words, values: Block) -> None:
        """Only for compiled code, as are those below."""
        member, end = layout.at, layout.at + layout.size  # type: ignore[operator]
        while member < end:
            size, word = member[LEAD_SIZE], values[member[POSITION]]
            out, count = self.room_for(size + LONGEST_NUMBER), size + 7 >> 3
            memcpy(out, member + LEAD, 16)  # type: ignore[operator]
            for index in range(2, count):
                memcpy(out + 8 * index, member + LEAD + index, 8)  # type: ignore[operator]
            member += LEAD + max(2, count)  # type: ignore[arg-type]
            if is_int(word) and word > 0:
                self.size += size + spell_digits(out + size, int_of(word))  # type: ignore[operator]
            else:
                self.size += size
                self.add(word)

    @final
    @cython.cfunc
    def add_integer(self, number: i64) -> None:
        if number < 0:
            self.add_byte(ord("-"))
        count = spell_digits(self.room_for(LONGEST_NUMBER), abs(number))
        self.size += count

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
        out = self.room_for(LONGEST_NUMBER)
        count = spell_digits(out, SHORTEST.digits)
        whole = count + SHORTEST.exponent  # how many digits come before the point
        if not -MOST_LEADING_ZEROS <= whole <= MOST_WHOLE_DIGITS:
            self.add_point(out, count, 1)
            self.add_byte(ord("e"))
            self.add_integer(whole - 1)
        elif whole <= 0:
            memmove(out + 1 - whole, out, count)  # type: ignore[operator]
            memset(out, ord("0"), 1 - whole)
            self.add_point(out, count + 1 - whole, 1)
        else:
            memset(out + count, ord("0"), MOST_WHOLE_DIGITS)  # type: ignore[operator]
            self.add_point(out, max(count, whole + 1), whole)

    @final
    @cython.cfunc
    def add_point(self, digits: p_uchar, count: i64, whole: i64) -> None:
        """Takes the digits that lie after its end, with a point if any follow the whole ones."""
        if count > whole:
            memmove(digits + whole + 1, digits + whole, count - whole)  # type: ignore[operator]
            digits[whole] = ord(".")
        self.size += count + (count > whole)

    @final
    @cython.cfunc
    def add_text(self, text: Word) -> None:
        size = text_size(text)
        out = self.room_for(size + 10)
        if spell_plain(out + 1, text):  # type: ignore[operator]
            out[0] = out[size + 1] = ord('"')
            self.size += size + 2
        else:
            self.add_other(value_of(text))


@cython.cfunc
def lay_out(layout: Words, lead: bytes, position: i64) -> None:
    """Adds a member. Its lead takes two words at least, since a copy of a fixed size is quick."""
    at = layout.extend(LEAD + max(2, len(lead) + 7 >> 3))
    layout.at[at + POSITION], layout.at[at + LEAD_SIZE] = position, len(lead)
    if cython.compiled:
        source: cython.p_const_char = lead  # type: ignore[assignment]
        memcpy(layout.at + at + LEAD, source, len(lead))  # type: ignore[operator]
