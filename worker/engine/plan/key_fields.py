# cython: nonecheck=False
"""The fields of a key that is a JSON array of texts and nulls."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, final

import cython
import msgspec
from cython import bint
from cython import longlong as i64

from worker.base.errors import StateError
from worker.words.array import Words, held
from worker.words.json_text import JsonText
from worker.words.word import Word, is_text, put, text_bytes, text_size, text_word, value_of

decode: Any = cython.declare(object, msgspec.json.Decoder(list[str | None]).decode)


@cython.cclass
class KeyFields:
    fields: Words  # of the key that was last split
    spare: Words

    def __init__(self, count: int) -> None:
        self.fields, self.spare = Words(count, True), Words(1)

    @final
    @cython.cfunc
    def split(self, key: Word) -> None:
        if is_text(key) and self.split_plain(key):
            return
        try:
            fields = decode(value_of(key))
        except msgspec.DecodeError:
            fields = []
        if len(fields) != self.fields.size:
            raise StateError("a stored key does not have the pipeline's key fields")
        self.fields.fill(fields)

    @final
    @cython.cfunc
    def split_plain(self, key: Word) -> bint:
        """It gives up on an escape, and on anything but a key as it is made."""
        data, end = text_bytes(key, self.spare.at), text_size(key) - 1
        at: i64 = 0
        for index in range(self.fields.size):
            if not (at + 2 < end and data[at] == (ord(",") if index else ord("["))):
                return False
            start = at = at + 2
            if data[start - 1] == ord("n"):
                put(self.fields.at, index, 0)
                at += len("ull")
                continue
            while at < end and data[at] != ord('"') and data[at] != ord("\\"):
                at += 1
            if not (data[start - 1] == data[at] == ord('"')):
                return False
            put(self.fields.at, index, text_word(data, start, at))
            at += 1
        return bool(at == end and data[end] == ord("]"))


@cython.final
@cython.cclass
class KeyPart(KeyFields):
    """Makes a key into a JSON array with null for the fields that are not kept."""

    keeps: list[Any]
    array: JsonText
    made: Words

    def __init__(self, key: Sequence[str], kept: Sequence[str]) -> None:
        super().__init__(len(key))
        self.keeps = [name in kept for name in key]
        self.array, self.made = JsonText(), Words(1, True)

    @cython.cfunc
    def of(self, key: Word) -> Word:
        """Lent, until the next call."""
        if True in self.keeps:
            self.split(key)
        self.array.size = 0
        self.array.add_byte(ord("["))
        for index in range(self.fields.size):
            if index:
                self.array.add_byte(ord(","))
            self.array.add(self.fields.at[index] if self.keeps[index] else 0)
        self.array.add_byte(ord("]"))
        put(self.made.at, 0, self.array.take_word())
        return self.made.at[0]

    def __call__(self, key: str) -> str:
        """Any thread may call this one."""
        own, given = KeyPart((), ()), held(key)
        own.keeps, own.fields = self.keeps, Words(self.fields.size, True)
        part: str = value_of(own.of(given.at[0]))
        return part
