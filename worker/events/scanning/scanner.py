# cython: nonecheck=False
"""What the scanners of all formats offer the engine.

Invariant: a scanner accepts only records that its format's decoder accepts, and finds the same
values in them. It gives up on the rest, so it never has to say what is wrong with a record.
"""

from __future__ import annotations

from typing import Any, Final, final

import cython
from cython import bint, p_const_uchar
from cython import longlong as i64

from worker.events.limits import MAX_RECORD_BYTES
from worker.events.scanning.spans import recent_text_at, text_at

KEY_SLOTS: Final = 4096


@cython.cclass
class Scanner:
    """Interpreted, it works but is far slower than the decoders."""

    fields: list[Any]  # starts with the wanted values of the last record that was accepted
    key_field: i64  # or -1
    _keys: list[Any]  # recent ones. A text that is used again is found in dicts faster.
    longest: i64
    serial: i64  # of the record in hand, to mark what has been seen in it

    def __init__(self, fields: list[Any], key_field: int) -> None:
        self.fields, self.key_field = fields, key_field
        self.longest, self.serial = MAX_RECORD_BYTES, 0
        self.forget_keys()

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

    def forget_keys(self) -> None:
        self._keys = [None] * (KEY_SLOTS if self.key_field >= 0 else 0)

    @final
    @cython.cfunc
    def put_text(self, field: i64, data: p_const_uchar, at: i64, end: i64) -> bint:
        """False unless it is UTF-8."""
        if field == self.key_field:
            text = recent_text_at(data, at, end, self._keys)
        else:
            text = text_at(data, at, end)
        self.fields[field] = text
        return text is not None
