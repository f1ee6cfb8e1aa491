# cython: nonecheck=False
"""A batch as bytes: MessagePack of `[keys, plain columns, slot columns]`.

A plain column has one of the items' plain words, each as the step from the item before. The last
one has their counts of events. A slot's column has each item's partial, or the words of its value.
If some events came behind the watermark, a fourth part pairs their indexes with their turns.
"""

from __future__ import annotations

from typing import Any, Final

import cython
from cython import longlong as i64

from worker.base.errors import StateError
from worker.sliding.items import DUE, FIRST_ROW, TIME, UNTIL, Items, Slot
from worker.state.batch import Batch
from worker.words.packer import Packer
from worker.words.unpacker import Unpacker
from worker.words.word import Block, is_text, put, value_of

# Stored times and offsets beyond this are damage, and arithmetic on them could overflow.
LIMIT: Final = 1 << 58


@cython.final
@cython.cclass
class Codec:
    items: Items
    among: list[str] | None  # the ids of all the slots, if the items have only some of them
    packer: Packer

    def __init__(self, items: Items) -> None:
        self.items, self.among, self.packer = items, None, Packer()

    def slot_ids(self) -> list[str]:
        """For `decode`, of what it has encoded itself."""
        return self.among or [slot.id for slot in self.items.slots]

    @cython.ccall
    def encode(self, batch: Batch) -> bytes:
        items, out, count = self.items, self.packer, batch.keys.size
        out.size = 0
        out.array(4 if batch.turns else 3)
        out.array(count)
        for index in range(count):
            out.word(batch.keys.at[index])
        out.array(items.plain + 1)
        for word in range(items.plain):
            self.write_steps(out, batch.words.at, word, items.width, count)
        self.write_steps(out, batch.events.at, 0, 1, count if items.panes else 0)
        slots = {slot.id: slot for slot in items.slots}
        out.array(len(self.among or slots))
        for id in self.among or slots:
            if id in slots:
                self.write_column(out, batch.words.at, count, slots[id])
            else:
                out.word(0)
        if batch.turns:
            out.value(list(batch.turns.items()))
        return out.take()

    @cython.ccall
    def decode(self, data: bytes, stored_slots: list[str]) -> Batch:
        """Slots that were not stored come back empty."""
        batch, source = Batch(self.items), Unpacker(data)
        parts = source.array()
        source.require(3 <= parts <= 4)
        self.read_keys(source, batch)
        self.read_plain(source, batch)
        slots = {slot.id: slot for slot in self.items.slots}
        columns = source.array()
        source.require(slots.keys().isdisjoint(stored_slots[columns:]))
        for column in range(columns):
            id = stored_slots[column] if column < len(stored_slots) else ""
            if id not in slots or not (self.items.folded or slots[id].arity):
                source.skip()
            elif not source.skip_null():
                self.read_column(source, batch.words.at, 0, batch.keys.size, slots[id])
        if parts > 3:
            self.read_turns(source.value(), batch)
        source.finish()
        return batch

    @cython.cfunc
    def write_items(self, out: Packer, words: Block, count: i64) -> None:
        """Just their columns, for `read_items` in this very process."""
        for word in range(self.items.plain):
            self.write_steps(out, words, word, self.items.width, count)
        for slot in self.items.slots:
            self.write_column(out, words, count, slot)

    @cython.cfunc
    def read_items(self, source: Unpacker, words: Block, first: i64, count: i64) -> None:
        for word in range(self.items.plain):
            self.read_steps(source, words, first + word, self.items.width, count)
        for slot in self.items.slots:
            self.read_column(source, words, first, count, slot)

    @cython.cfunc
    def read_turns(self, turns: list[Any], batch: Batch) -> None:
        for index, turn in turns:
            is_event = type(index) is int and 0 <= index < batch.keys.size
            if not (is_event and type(turn) is int and batch.turn(index) <= turn < LIMIT):
                raise StateError("a stored event's turn is out of range")
            batch.turns[index] = turn

    @cython.cfunc
    def stored_word(self, word: i64, stored: i64) -> i64:
        """Which of so many stored plain words gives one of ours."""
        items = self.items
        if items.panes and word == (FIRST_ROW if items.revises else DUE):
            return FIRST_ROW if stored > FIRST_ROW else DUE
        return TIME if word == UNTIL and stored <= UNTIL else word

    @cython.cfunc
    def read_keys(self, source: Unpacker, batch: Batch) -> None:
        for index in range(source.array()):
            batch.add(0, 1)
            key = batch.keys.at[index] = source.word()
            if not (is_text(key) or type(value_of(key)) is str):
                raise StateError("a stored item has no key")

    @cython.cfunc
    def read_plain(self, source: Unpacker, batch: Batch) -> None:
        items, stored, count = self.items, source.array() - 1, batch.keys.size
        filled: i64 = 0
        for column in range(stored):
            start = source.at
            for word in range(items.plain):
                if self.stored_word(word, stored) == column:
                    source.at, filled = start, filled + 1
                    self.read_steps(source, batch.words.at, word, items.width, count)
            if source.at == start:
                source.skip()
        source.require(filled == items.plain)
        if items.panes:
            self.read_steps(source, batch.events.at, 0, 1, count)
        else:
            source.skip()

    @cython.cfunc
    def write_steps(self, out: Packer, words: Block, first: i64, stride: i64, count: i64) -> None:
        out.array(count)
        before: i64 = 0
        for index in range(count):
            number = words[first + index * stride]
            out.integer(number - before)
            before = number

    @cython.cfunc
    def read_steps(
        self, source: Unpacker, words: Block, first: i64, stride: i64, count: i64
    ) -> None:
        source.require(source.array() == count)
        number: i64 = 0
        for index in range(count):
            number += source.integer()
            if not -LIMIT < number < LIMIT:
                raise StateError("a stored number is out of range")
            words[first + index * stride] = number

    @cython.cfunc
    def write_column(self, out: Packer, words: Block, count: i64, slot: Slot) -> None:
        items = self.items
        each: i64 = 1 if items.folded else slot.arity
        out.array(each * count)
        for index in range(count if each else 0):
            at = index * items.width + items.offset(slot)
            if not words[at]:
                out.word(0)
            elif items.folded:
                slot.monoid.write(words, at, out)
            else:
                slot.monoid.write_value(words, at, out)
            if each == 2:
                out.word(words[at + 1])

    @cython.cfunc
    def read_column(
        self, source: Unpacker, words: Block, first: i64, count: i64, slot: Slot
    ) -> None:
        items = self.items
        each: i64 = 1 if items.folded else slot.arity
        source.require(source.array() == each * count)
        for index in range(count if each else 0):
            at = first + index * items.width + items.offset(slot)
            if source.skip_null():
                pass
            elif items.folded:
                slot.monoid.read(words, at, source)
            else:
                slot.monoid.read_value(words, at, source)
            if each == 2:
                put(words, at + 1, source.word())
