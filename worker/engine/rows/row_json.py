# cython: nonecheck=False
"""A row's words as a JSON object, byte for byte as msgspec would write their values."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import cython
import msgspec

from worker.words.array import Words
from worker.words.json_text import JsonText, lay_out
from worker.words.word import Block, value_of

to_json: Any = cython.declare(object, msgspec.json.Encoder().encode)


@cython.final
@cython.cclass
class RowJson:
    columns: Any
    layout: Words

    def __init__(self, columns: Mapping[str, int], fixed: Mapping[str, Any] | None = None) -> None:
        """With their positions in a row. The `fixed` ones never change, and are not the last."""
        self.columns, self.layout = columns, Words()
        lead = b"{"
        for name, position in columns.items():
            lead += to_json(name) + b":"
            if fixed and name in fixed:
                lead += to_json(fixed[name]) + b","
            else:
                lay_out(self.layout, lead, position)
                lead = b","

    @cython.cfunc
    def write(self, row: Block, text: JsonText) -> None:
        if cython.compiled:
            text.add_members(self.layout, row)
            text.add_byte(ord("}"))
        else:
            text.copy(to_json({name: value_of(row[at]) for name, at in self.columns.items()}))

    def encode(self, values: list[Any]) -> bytes:
        """For objects, which must have every position."""
        row, text = Words(len(values), True), JsonText()
        row.fill(values)
        self.write(row.at, text)
        return text.take()
