# cython: nonecheck=False
"""A row's words as a JSON object, byte for byte as msgspec would write their values."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Final

import cython
import msgspec
from cython import longlong as i64

from worker.words.array import Words
from worker.words.json_text import JsonText
from worker.words.word import Block, value_of

if cython.compiled:
    from cython.cimports.libc.string import memcpy

to_json: Any = cython.declare(object, msgspec.json.Encoder().encode)

CHUNK: Final = 16  # bytes


@cython.final
@cython.cclass
class RowJson:
    columns: Any
    # What comes before each value, and last a spare CHUNK: a copy of a fixed size needs no call.
    _leads: bytes
    _lead_sizes: Words
    _positions: Words

    def __init__(self, columns: Mapping[str, int]) -> None:
        """With their positions in a row. There must be at least one."""
        self.columns, self._lead_sizes, self._positions = columns, Words(), Words()
        leads = b""
        for name, position in columns.items():
            lead = (b"," if leads else b"{") + to_json(name) + b":"
            leads += lead
            self._lead_sizes.append(len(lead))
            self._positions.append(position)
        self._leads = leads + bytes(CHUNK)

    @cython.cfunc
    def write(self, row: Block, text: JsonText) -> None:
        if not cython.compiled:
            text.copy(to_json({name: value_of(row[at]) for name, at in self.columns.items()}))
            return
        lead: cython.p_const_char = self._leads  # type: ignore[assignment]
        for index in range(self._lead_sizes.size):
            size = self._lead_sizes.at[index]
            out = text.room_for(size + CHUNK)
            done: i64 = 0
            while done < size:
                memcpy(out + done, lead + done, CHUNK)  # type: ignore[operator]
                done += CHUNK
            text.size += size
            lead += size  # type: ignore[operator, assignment]
            text.add(row[self._positions.at[index]])
        text.add_byte(ord("}"))

    def encode(self, values: list[Any]) -> bytes:
        """For objects, which must have every position."""
        row, text = Words(len(values), True), JsonText()
        row.fill(values)
        self.write(row.at, text)
        return text.take()
