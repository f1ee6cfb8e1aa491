# cython: nonecheck=False
"""An event's keys, and the id by which `dedupe` knows it."""

from __future__ import annotations

from hashlib import blake2b
from typing import Any, Final, final

import cython
import msgspec
from cython import bint
from cython import longlong as i64

from worker.base.errors import Rejected
from worker.base.hints import computed_as
from worker.base.hints import spelled as in_an_expression
from worker.base.values import Unusable
from worker.engine.plan.plan import Plan
from worker.engine.records import NULL_SIZE, Record
from worker.pipeline.checks.names import misread_names
from worker.pipeline.model import RECORD_KEY, Pipeline
from worker.words.array import Words
from worker.words.json_text import JsonText
from worker.words.texts import spelled
from worker.words.word import (
    Block,
    Word,
    is_text,
    put,
    share,
    text_size,
    text_word,
    value_of,
    word_of,
)

MAX_KEY_BYTES: Final = 4096
LONGEST_ID: Final = 100  # characters; a longer one is remembered by its digest
LAST_MAGIC: Final = 1  # a key that starts with a higher byte names no schema

# The words that a reader owns.
KEY: Final = 0
ID: Final = 1
PART: Final = 2  # the key's field in hand


def too_long(key: str) -> bool:
    return len(key.encode()) > MAX_KEY_BYTES


def why_missing(pipeline: Pipeline, name: str) -> str:
    if name in misread_names(pipeline):
        return f"{name} is missing. It is read as a field's name: compute it under fields"
    if name in pipeline.fields:
        fix = f'put coalesce(..., "unknown") around fields.{name}'
        return f"{name} is null. To count such events, {fix}"
    own = name.lstrip("$").replace(".", "_") if name.startswith("$") else name
    fix = computed_as(own, f'coalesce({in_an_expression(name)}, "unknown")')
    problem = "the record has no key" if name == RECORD_KEY else f"{name} is missing"
    return f"{problem}. To count such events, {fix}" + (f" and key by {own}" if own != name else "")


@cython.cclass
class KeyMaker:
    made: Words  # KEY, ID and PART
    array: JsonText

    def __init__(self) -> None:
        self.made, self.array = Words(PART + 1, True), JsonText()
        self.made.fill([""])

    @final
    @cython.cfunc
    def add_to_array(self, index: i64, text: Word) -> None:
        if not index:
            self.array.size = 0
        self.array.add_byte(ord(",") if index else ord("["))
        self.array.add(text)

    @final
    @cython.cfunc
    def end_array(self) -> Word:
        self.array.add_byte(ord("]"))
        return self.array.take_word()

    @final
    @cython.cfunc
    def keep(self, place: i64, word: Word) -> Word:
        put(self.made.at, place, word)
        return word

    @final
    @cython.cfunc
    def is_too_long(self, key: Word) -> bint:
        return text_size(key) > MAX_KEY_BYTES if is_text(key) else too_long(value_of(key))


@cython.final
@cython.cclass
class OtherKeyReader(KeyMaker):
    """An aggregate's own key is spelled as the pipeline's would be, but an event may lack it."""

    names: list[str]  # of the aggregates
    positions: Words
    at: i64  # among an event's values

    def __init__(self, plan: Plan, key: Any) -> None:
        super().__init__()
        names = list(plan.pipeline.aggregates)
        self.names, self.at, self.positions = (
            [names[x] for x in key.columns],
            key.slot.value_at,
            Words(),
        )
        for name in key.fields:
            self.positions.append(plan.shape.position(name))

    @cython.cfunc
    def read(self, fields: Block) -> Word:
        """Makes the word, which is null if a part is. Raises Unusable."""
        key = self.made.at[KEY]
        for index in range(self.positions.size):
            value = fields[self.positions.at[index]]
            if not value:
                return 0
            key = value if is_text(value) else self.keep(PART, spelled(value))
            if self.positions.size > 1:
                self.add_to_array(index, key)
        if self.positions.size > 1:
            key = self.keep(KEY, self.end_array())
        if self.is_too_long(key):
            raise Unusable(f"a key is longer than {MAX_KEY_BYTES} bytes")
        return share(key)


@cython.final
@cython.cclass
class KeyReader(KeyMaker):
    names: tuple[str, ...]
    positions: Words  # -1 for the record's key
    only: i64  # the position, if the key is one field; or else -1
    missing: list[str]  # a dead letter's detail for each
    id_positions: Words
    decode: Any
    is_framed: bint

    def __init__(self, plan: Plan, decoder: Any, is_framed: bool) -> None:
        super().__init__()
        pipeline, position = plan.pipeline, plan.shape.position
        self.names, self.decode, self.is_framed = pipeline.key, decoder.key, is_framed
        self.positions, self.id_positions = Words(), Words()
        for name in pipeline.key:
            self.positions.append(-1 if name == RECORD_KEY else position(name))
        for name in pipeline.source.dedupe.by if pipeline.source.dedupe else ():
            self.id_positions.append(position(name))
        self.only = self.positions.at[0] if self.positions.size == 1 else -1
        self.missing = [why_missing(pipeline, name) for name in pipeline.key]

    @cython.cfunc
    def key_fact(self, record: Record) -> Word:
        """Null for a key that can't be read. Raises Unavailable while its schema can't be had."""
        try:
            return self.record_key(record)
        except Rejected:
            return 0

    @cython.cfunc
    def record_key(self, record: Record) -> Word:
        """It makes the word."""
        if record._key_size == NULL_SIZE:
            return 0
        data: cython.p_const_uchar = record._buffer  # type: ignore[assignment]
        start, end = record._key_start, record._key_start + record._key_size
        if self.is_framed and (record.headers() or (start < end and data[start] <= LAST_MAGIC)):
            return word_of(self.decode(record.key(), record.headers()))
        return text_word(data, start, end) or word_of(self.decode(record.key()))

    @cython.cfunc
    @cython.inline
    def read(self, record: Record, fields: Block) -> Word:
        """Lent. Several fields make a JSON array, and the global key is the empty text."""
        key = fields[self.only] if self.only >= 0 else 0
        if is_text(key) and text_size(key) <= MAX_KEY_BYTES:
            return key
        return self.make(record, fields)

    @cython.cfunc
    def make(self, record: Record, fields: Block) -> Word:
        key = self.made.at[KEY]
        if self.positions.size == 1:
            key = self.part(record, fields, 0)
        elif self.positions.size:
            for index in range(self.positions.size):
                self.add_to_array(index, self.part(record, fields, index))
            key = self.keep(KEY, self.end_array())
        if self.is_too_long(key):
            raise Rejected("too_large", f"its key is longer than {MAX_KEY_BYTES} bytes")
        return key

    @cython.cfunc
    def part(self, record: Record, fields: Block, index: i64) -> Word:
        position = self.positions.at[index]
        value = self.keep(PART, self.record_key(record)) if position < 0 else fields[position]
        if is_text(value):
            return value
        if not value:
            raise Rejected("no_key", self.missing[index])
        try:
            return self.keep(PART, spelled(value))
        except Unusable as problem:
            name = self.names[index]
            fix = f". For an event from each element, set source.explode: {name}"
            detail = f"{name}: {problem}{fix if type(value_of(value)) is list else ''}"
            raise Rejected("no_key", detail) from None

    @cython.cfunc
    def read_id(self, fields: Block) -> Word:
        """Lent. Null if any part is missing or empty, as an id that Protobuf has left unset is."""
        id: Word = 0
        for index in range(self.id_positions.size):
            value = fields[self.id_positions.at[index]]
            if not value or (is_text(value) and not text_size(value)):
                return 0
            try:
                id = self.keep(ID, spelled(value))
            except Unusable:
                whole = msgspec.json.encode(value_of(value), order="sorted")
                id = self.keep(ID, word_of(whole.decode()))
            if self.id_positions.size > 1:
                self.add_to_array(index, id)
        if self.id_positions.size > 1:
            id = self.keep(ID, self.end_array())
        if not id or (is_text(id) and text_size(id) <= LONGEST_ID):
            return id
        text: str = value_of(id)
        if len(text) > LONGEST_ID:
            id = self.keep(ID, word_of(blake2b(text.encode(), digest_size=16).hexdigest()))
        return id
