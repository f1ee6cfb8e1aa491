# cython: nonecheck=False
"""What the scanners of all formats offer the engine.

Invariant: a scanner accepts only records that its format's decoder accepts, and finds the same
values in them. It gives up on the rest, so it never has to say what is wrong with a record.
"""

from __future__ import annotations

from typing import final

import cython
from cython import bint, p_const_uchar
from cython import longlong as i64

from worker.events.limits import MAX_RECORD_BYTES
from worker.words.array import Words
from worker.words.word import Word, put, text_word


@cython.cclass
class Scanner:
    """Interpreted, it works but is far slower than the decoders."""

    fields: Words  # starts with the wanted values of the last record that was accepted
    longest: i64
    serial: i64  # of the record in hand, to mark what has been seen in it

    def __init__(self, fields: Words, count: int) -> None:
        if fields.size < count or not fields.holds_values:
            raise ValueError("the wanted values have no place")
        self.fields, self.longest, self.serial = fields, MAX_RECORD_BYTES, 0

    @cython.cfunc
    def scan(self, data: p_const_uchar, size: i64) -> bint:
        """Fills `fields`. If it gives False they mean nothing, and the decoder must be asked.

        It reads only the `size` bytes at `data`, and keeps no pointer to them.
        """
        return False

    @cython.ccall
    def scan_bytes(self, record: bytes) -> bint:
        data: p_const_uchar = record  # type: ignore[assignment]
        return self.scan(data, len(record))

    @final
    @cython.cfunc
    @cython.inline
    def set(self, field: i64, word: Word) -> None:
        put(self.fields.at, field, word)

    @final
    @cython.cfunc
    def put_text(self, field: i64, data: p_const_uchar, at: i64, end: i64) -> bint:
        """False unless it is UTF-8."""
        self.set(field, text_word(data, at, end))
        return self.fields.at[field] != 0
