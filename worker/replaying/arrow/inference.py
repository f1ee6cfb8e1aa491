# cython: nonecheck=False
"""The Arrow type that holds all of a column's JSON values, and those values as it stores them."""

from __future__ import annotations

from typing import Any, Final

import cython
from cython import longlong as i64

from worker.replaying.arrow.nesting import column_of, items_in, member_in, structs_of, with_items
from worker.replaying.arrow.types import ArrowType
from worker.words.array import Words
from worker.words.json_text import JsonText
from worker.words.word import is_bool, is_exact, is_int, is_text, put, value_of

MOST_FIELDS: Final = 500  # of a struct. Past that, its names are data
MOST_LEVELS: Final = 16

# The kinds of value, as bits.
BOOLEAN: Final = 1
SHORT: Final = 2  # an integer that a float holds exactly
LONG: Final = 4  # one of 64 bits
WIDE: Final = 8  # one of 38 digits
FLOAT: Final = 16
TEXT: Final = 32  # or a longer integer
LIST: Final = 64
OBJECT: Final = 128


@cython.final
@cython.auto_pickle(True)  # type: ignore[no-untyped-call]
@cython.cclass
class ColumnType:
    """Widens as it sees values."""

    level: i64
    kinds: i64
    items: ColumnType | None
    fields: dict[str, Any]
    otherwise: Any  # a value of the type that it has if it sees none

    def __init__(self, otherwise: Any = "", level: int = 0) -> None:
        self.level, self.kinds, self.items, self.fields = level, 0, None, {}
        self.otherwise = otherwise

    def add_value(self, value: Any) -> None:
        self.add(column_of([value]))

    @cython.ccall
    def add(self, words: Words) -> None:
        kinds: i64 = 0
        for index in range(words.size):
            word = words.at[index]
            if is_exact(word):
                kinds |= SHORT if is_int(word) else FLOAT
            elif is_text(word):
                kinds |= TEXT
            elif word:
                kinds |= BOOLEAN if is_bool(word) else kind_of(value_of(word))
        self.kinds |= kinds
        if self.level < MOST_LEVELS and self.kinds == LIST:
            self.item_type().add(items_in(words))
        elif self.level < MOST_LEVELS and self.kinds == OBJECT:
            for name in dict.fromkeys([name for own in words.listed() for name in own or ()]):
                if len(self.fields) <= MOST_FIELDS:
                    self.field_type(name).add(member_in(words, name))

    def merge(self, other: ColumnType) -> None:
        self.kinds |= other.kinds
        if other.items is not None:
            self.item_type().merge(other.items)
        for name, inner in other.fields.items():
            self.field_type(name).merge(inner)

    @cython.cfunc
    def item_type(self) -> ColumnType:
        if self.items is None:
            otherwise = self.otherwise[0] if type(self.otherwise) is list else ""
            self.items = ColumnType(otherwise, self.level + 1)
        return self.items

    @cython.cfunc
    def field_type(self, name: str) -> ColumnType:
        inner: ColumnType | None = self.fields.get(name)
        if inner is None:
            inner = self.fields[name] = ColumnType("", self.level + 1)
        return inner

    def arrow(self) -> Any:
        """Once it has seen all."""
        if not self.kinds:
            self.add_value(self.otherwise)
        kinds = self.kinds
        if kinds == BOOLEAN:
            return ArrowType("b")
        if not kinds & ~(SHORT | LONG | WIDE):
            return ArrowType("d:38,0" if kinds & WIDE else "l")
        if not kinds & ~(SHORT | FLOAT):
            return ArrowType("g")
        if kinds == LIST and self.items is not None:
            return ArrowType("+l", (("item", self.items.arrow()),))
        names = {name.lower() for name in self.fields if name and name.isprintable()}
        if kinds == OBJECT and 0 < len(names) == len(self.fields) <= MOST_FIELDS:
            return ArrowType("+s", tuple([(name, x.arrow()) for name, x in self.fields.items()]))
        return ArrowType("u").as_json() if kinds & (LIST | OBJECT) else ArrowType("u")


@cython.cfunc
def kind_of(value: Any) -> i64:
    if type(value) is int:
        return LONG if value.bit_length() < 64 else WIDE if len(str(abs(value))) <= 38 else TEXT
    return LIST if type(value) is list else OBJECT if type(value) is dict else TEXT


def as_stored(kind: Any, words: Words) -> Words:
    """For a type that a `ColumnType` gave. It uses the words up."""
    if kind.format == "+l":
        return with_items(words, as_stored(kind.item, items_in(words)))
    if kind.format == "+s":
        members = [as_stored(inner, member_in(words, name)) for name, inner in kind.fields]
        structs = structs_of(members, words.size)
        for index in range(words.size):
            if not words.at[index]:
                put(structs.at, index, 0)
        return structs
    if kind.format == "u":
        text, is_json = JsonText(), bool(kind.extension)
        for index in range(words.size):
            word = words.at[index]
            if word and (is_json or not (is_text(word) or type(value_of(word)) is str)):
                text.add(word)
                put(words.at, index, text.take_word())
    return words
