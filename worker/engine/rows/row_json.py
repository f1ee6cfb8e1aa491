# cython: nonecheck=False, cdivision=True
"""A row's values as a JSON object, byte for byte as msgspec would write it.

Compiled, the commonest values are written here, which saves building an object for msgspec to walk.
"""

from __future__ import annotations

from typing import Any, Final

import cython
import msgspec
from cython import bint
from cython import longlong as i64

from worker.words.array import Words
from worker.words.buffer import Buffer

if cython.compiled:
    from cython.cimports.libc.string import memcpy

to_json: Any = cython.declare(object, msgspec.json.Encoder().encode)

CHUNK: Final = 16  # bytes
LONGEST_NUMBER: Final = 24  # characters
TOO_LONG: Final = 10**18
LEAST_OF_13_DIGITS: Final = 10**12
DECIMALS: Final = 6
MILLION: Final = 10**DECIMALS
QUOTE: Final = 34
MINUS: Final = 45
POINT: Final = 46
ZERO: Final = 48
BACKSLASH: Final = 92
CLOSING_BRACE: Final = 125


@cython.final
@cython.cclass
class RowJson(Buffer):
    columns: tuple[str, ...]
    # What comes before each value, and last a spare CHUNK: a copy of a fixed size needs no call.
    _leads: bytes
    _lead_sizes: Words

    def __init__(self, columns: tuple[str, ...]) -> None:
        """There must be at least one."""
        super().__init__()
        self.columns, self._lead_sizes = columns, Words()
        leads = [
            (b"," if index else b"{") + to_json(name) + b":" for index, name in enumerate(columns)
        ]
        self._leads = b"".join(leads) + bytes(CHUNK)
        for lead in leads:
            self._lead_sizes.append(len(lead))

    @cython.ccall
    def encode(self, row: list[Any]) -> bytes:
        if not cython.compiled:
            return to_json(dict(zip(self.columns, row, strict=True)))  # type: ignore[no-any-return]
        self.size = 0
        lead: cython.p_const_char = self._leads  # type: ignore[assignment]
        for index in range(self._lead_sizes.size):
            size = self._lead_sizes.at[index]
            out = self.room_for(size + CHUNK)
            done: i64 = 0
            while done < size:
                memcpy(out + done, lead + done, CHUNK)  # type: ignore[operator]
                done += CHUNK
            self.size += size
            lead += size  # type: ignore[operator, assignment]
            value = row[index]
            if value is None:
                self.copy(b"null")
            elif not self.write_common(value):
                self.copy(to_json(value))
        self.room_for(1)[0] = CLOSING_BRACE
        self.size += 1
        return self.take()

    @cython.cfunc
    def write_common(self, value: Any) -> bint:
        """It and those below write nothing if they give False."""
        if type(value) is int:
            try:
                return self.write_integer(value)
            except OverflowError:
                return False
        if type(value) is float:
            return self.write_float(value)
        return type(value) is str and self.write_text(value)

    @cython.cfunc
    def write_integer(self, number: i64) -> bint:
        if not -TOO_LONG < number < TOO_LONG:
            return False
        self.write_digits(abs(number), number < 0, 0)
        return True

    @cython.cfunc
    def write_float(self, number: float) -> bint:
        """Those of a few decimals, such as amounts, in the range that has no exponent.

        No two decimals of 15 digits are the same float. So one that reads back as the number is,
        without its last zeros, the shortest that does.
        """
        if not 0.001 <= abs(number) < 1e9:
            return False
        digits = cython.cast(i64, abs(number) * MILLION + 0.5)
        if cython.cast(cython.double, digits) / MILLION != abs(number):
            return False
        decimals: i64 = DECIMALS
        while decimals > 1 and digits % 10 == 0:
            digits, decimals = digits // 10, decimals - 1
        self.write_digits(digits, number < 0, decimals)
        return True

    @cython.cfunc
    def write_digits(self, digits: i64, is_negative: bint, decimals: i64) -> None:
        """`digits` is from 0 to below TOO_LONG, and its last `decimals` follow a point."""
        out = self.room_for(LONGEST_NUMBER)
        # Every row has two times, which are long.
        count: i64 = 13 if digits >= LEAST_OF_13_DIGITS else 1
        bound: i64 = 10 * LEAST_OF_13_DIGITS if count > 1 else 10
        while digits >= bound:
            count, bound = count + 1, bound * 10
        out[0] = MINUS
        start: i64 = is_negative
        at: i64 = start + (max(count, decimals + 1) + 1 if decimals else count)
        self.size += at
        rest: cython.ulonglong = digits
        if decimals:
            for _ in range(decimals):
                at -= 1
                out[at], rest = ZERO + rest % 10, rest // 10
            at -= 1
            out[at] = POINT
        while at > start + 1:
            pair: cython.uint = rest % 100
            at, rest = at - 2, rest // 100
            out[at], out[at + 1] = ZERO + pair // 10, ZERO + pair % 10
        if at > start:
            out[start] = ZERO + rest

    @cython.cfunc
    def write_text(self, text: str) -> bint:
        """ASCII that needs no escapes."""
        out = self.room_for(len(text) + 2)
        at: i64 = 1
        for character in text:
            code: i64 = ord(character)
            if not 32 <= code < 127 or code in (QUOTE, BACKSLASH):
                return False
            out[at] = code
            at += 1
        out[0] = out[at] = QUOTE
        self.size += at + 1
        return True
