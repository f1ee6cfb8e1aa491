# cython: nonecheck=False
"""A row's words as bytes: a JSON object for the sink, or packed words on their way to a table."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import cython
import msgspec
from cython import longlong as i64

from worker.words.array import Words
from worker.words.json_text import JsonText, lay_out
from worker.words.packer import Packer
from worker.words.word import Block, float_of, is_bool, is_number, is_text, value_of

to_json: Any = cython.declare(object, msgspec.json.Encoder().encode)


@cython.cclass
class RowFormat:
    @cython.cfunc
    def write(self, row: Block, text: JsonText) -> None:
        raise NotImplementedError


@cython.cclass
class PackedRow(RowFormat):
    """A MessagePack array of the row's first words, with the values that its JSON would have."""

    count: i64
    packer: Packer

    def __init__(self, count: int) -> None:
        self.count, self.packer = count, Packer()

    @cython.cfunc
    def write(self, row: Block, text: JsonText) -> None:
        packer = self.packer
        packer.size = 0
        packer.array(self.count)
        for index in range(self.count):
            word = row[index]
            if not word or is_text(word) or is_bool(word):
                packer.word(word)
            elif is_number(word):
                packer.word(word if float_of(word) - float_of(word) == 0 else 0)
            else:
                packer.value(msgspec.json.decode(to_json(value_of(word))))
        text.copy_span(packer._start, packer.size)


@cython.cclass
class RowJson(RowFormat):
    """Byte for byte as msgspec would write the values."""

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
