# cython: nonecheck=False
"""Between columns of words and packed rows.

A row is a MessagePack array. After an answer's comes its label's note: an array in which each value
follows the number of its column.
"""

from __future__ import annotations

from typing import Any

import cython
from cython import longlong as i64

from worker.engine.rows.row_formats import RowJson
from worker.words.array import Words
from worker.words.json_text import JsonText
from worker.words.packer import Packer
from worker.words.unpacker import Unpacker
from worker.words.word import put, share


def pack_notes(numbers: list[int], columns: list[Words], count: i64) -> list[bytes]:
    out, notes, places = Packer(), [], Words()
    for number in numbers:
        places.append(number)
    for row in range(count):
        out.array(2 * places.size)
        for index in range(places.size):
            out.integer(places.at[index])
            out.word(columns[index].at[row])
        notes.append(out.take())
    return notes


def unpack_columns(rows: bytes, width: i64, label_columns: Any) -> list[Words]:
    """`label_columns` is how many follow the row's own, or None if there are no notes."""
    source = Unpacker(rows)
    columns: list[Words] = [Words(0, True) for _ in range(width + (label_columns or 0))]
    count: i64 = 0
    while source.at < len(rows):
        source.require(source.array() == width)
        for index in range(len(columns)):
            columns[index].append(source.word() if index < width else 0)
        for _ in range(0 if label_columns is None else source.array() >> 1):
            column = columns[width + source.integer()]
            put(column.at, count, source.word())
        count += 1
    return columns


@cython.ccall
def row_count(columns: list[Words]) -> i64:
    return columns[0].size


def first_values(columns: list[Words]) -> Words:
    """In each row, the first that is not null. It uses the first column up."""
    first = columns[0]
    for number in range(1, len(columns)):
        for row in range(first.size):
            first.at[row] = first.at[row] or share(columns[number].at[row])
    return first


def json_lines(names: list[str], columns: list[Words]) -> bytes:
    layout = RowJson({name: at for at, name in enumerate(names)})
    text, row = JsonText(), Words(len(columns))  # which only borrows its values
    for number in range(columns[0].size):
        for index in range(row.size):
            row.at[index] = columns[index].at[number]
        layout.write(row.at, text)
        text.add_byte(ord("\n"))
    return text.take()
