# cython: nonecheck=False
"""Words as an Arrow array. They must be stored values of its type, as `reading` gives them."""

from __future__ import annotations

import struct
from typing import Any

import cython
import nanoarrow
from cython import bint
from cython import longlong as i64

from worker.replaying.arrow.nesting import column_of, items_in, member_in
from worker.replaying.arrow.types import LISTS
from worker.words.array import Words
from worker.words.buffer import Buffer
from worker.words.word import (
    float_bits,
    int_of,
    is_int,
    is_text,
    is_true_word,
    real_of,
    value_of,
)


def batch_of(kind: Any, columns: list[Any], count: int) -> Any:
    """`kind` is the struct of the columns."""
    arrays = [array_of(own[1], words) for own, words in zip(kind.fields, columns, strict=True)]
    return nanoarrow.c_array_from_buffers(kind.schema(), count, [None], children=arrays)


def array_of(kind: Any, words: Words, required: int = 0) -> Any:
    family, children = kind.family, []
    buffers = [] if family == "n" else [bits_of(words, False)]
    if family == "+s":
        children = [
            array_of(inner, member_in(words, at), 0 if at else max(0, required - 1))
            for at, (_, inner) in enumerate(kind.fields)
        ]
    elif family == "+w":
        nothing = [None] * int(kind.parameters[0])
        lists = column_of([each or nothing for each in words.listed()])
        children = [array_of(kind.item, items_in(lists))]
    elif family in LISTS:
        buffers.append(offsets_of(words, 8 if family == "+L" else 4))
        children = [array_of(kind.item, items_in(words), 2 * (family == "+m"))]
    elif kind.integer_bytes:
        buffers.append(integers_of(words, kind.integer_bytes))
    elif family == "b":
        buffers.append(bits_of(words, True))
    elif family in ("e", "f"):
        buffers.append(struct.pack(f"<{words.size}{family}", *[x or 0 for x in words.listed()]))
    elif family == "g":
        buffers.append(doubles_of(words))
    elif family == "w":
        empty = bytes(int(kind.parameters[0]))
        buffers.append(spans_of(column_of([each or empty for each in words.listed()]), 4)[1])
    elif family != "n":
        buffers += spans_of(words, 8 if family.isupper() else 4)
    schema, nulls = kind.schema("", required), words.size if family == "n" else -1
    return nanoarrow.c_array_from_buffers(schema, words.size, buffers, nulls, children=children)


@cython.cfunc
def add_number(out: Buffer, number: i64, size: i64) -> None:
    for index in range(size):
        out.add_byte(number >> 8 * min(index, 7) >> 8 * (index > 7) & 255)


@cython.cfunc
def bits_of(words: Words, of_truth: bint) -> bytes:
    """Set where it has a value, or where that is true."""
    out = Buffer()
    for first in range(0, words.size, 8):
        byte: i64 = 0
        for index in range(first, min(first + 8, words.size)):
            is_set: bint = is_true_word(words.at[index]) if of_truth else words.at[index] != 0
            byte |= is_set << index - first
        out.add_byte(byte)
    return out.take()


@cython.cfunc
def integers_of(words: Words, size: i64) -> bytes:
    out = Buffer()
    for index in range(words.size):
        word = words.at[index]
        if is_int(word) or not word:
            add_number(out, int_of(word), size)
        else:
            out.copy(value_of(word).to_bytes(size, "little", signed=value_of(word) < 0))
    return out.take()


@cython.cfunc
def doubles_of(words: Words) -> bytes:
    out = Buffer()
    for index in range(words.size):
        add_number(out, float_bits(real_of(words.at[index])), 8)
    return out.take()


@cython.cfunc
def spans_of(words: Words, size: i64) -> list[bytes]:
    """The offsets, and the bytes."""
    offsets, data = Buffer(), Buffer()
    add_number(offsets, 0, size)
    for index in range(words.size):
        word = words.at[index]
        if is_text(word):
            data.copy_word(word)
        elif word:
            value = value_of(word)
            data.copy(value.encode() if type(value) is str else value)
        add_number(offsets, data.size, size)
    return [offsets.take(), data.take()]


@cython.cfunc
def offsets_of(lists: Words, size: i64) -> bytes:
    out = Buffer()
    end: i64 = 0
    add_number(out, 0, size)
    for index in range(lists.size):
        end += len(value_of(lists.at[index]) or ())
        add_number(out, end, size)
    return out.take()
