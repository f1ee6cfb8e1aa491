"""A batch as bytes: MessagePack of `[keys, plain columns, slot columns]`.

A plain column has one of the items' plain words, each as the step from the item before. The last
one has their counts of events. A slot's column has each item's partial, or the words of its value.
If some events came behind the watermark, a fourth part pairs their indexes with their turns.
"""

from __future__ import annotations

from typing import Any, Final

import cython
from cython import bint
from cython import longlong as i64

from worker.aggregates.packing import pack, unpack
from worker.base.errors import StateError
from worker.sliding.items import DUE, FIRST_ROW, TIME, UNTIL, Items, Slot
from worker.state.batch import Batch
from worker.state.log.packer import Packer
from worker.words.word import Block, put, value_of, word_of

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

    @cython.ccall
    def encode(self, batch: Batch) -> bytes:
        items, words, count = self.items, batch.words.at, len(batch.keys)
        plain = [self.steps(words, word, items.width, count) for word in range(items.plain)]
        plain.append(self.steps(batch.events.at, 0, 1, count if items.panes else 0))
        columns = {slot.id: self.column(batch, slot) for slot in items.slots}
        parts: list[Any] = [batch.keys, plain, [columns.get(id) for id in self.among or columns]]
        if batch.turns:
            parts.append(list(batch.turns.items()))
        return pack(parts)

    @cython.ccall
    def decode(self, data: bytes, stored_slots: list[str]) -> Batch:
        """Slots that were not stored come back empty."""
        items, batch = self.items, Batch(self.items)
        keys, plain, columns, *turns = unpack(data)
        for key in keys:
            if type(key) is not str:
                raise StateError("a stored item has no key")
            batch.add(key, 1)
        count = len(batch.keys)
        for word in range(items.plain):
            steps = plain[self.stored_word(word, len(plain) - 1)]
            self.read_steps(steps, batch.words.at, word, items.width, count)
        if items.panes:
            self.read_steps(plain[len(plain) - 1], batch.events.at, 0, 1, count)
        for slot in items.slots:
            if slot.id in stored_slots and columns[stored_slots.index(slot.id)] is not None:
                self.read_column(columns[stored_slots.index(slot.id)], batch, slot)
        if turns:
            self.read_turns(turns[0], batch)
        return batch

    @cython.cfunc
    def read_turns(self, turns: list[Any], batch: Batch) -> None:
        for index, turn in turns:
            is_event = type(index) is int and 0 <= index < len(batch.keys)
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
    def steps(self, words: Block, first: i64, stride: i64, count: i64) -> Any:
        self.packer.begin(count)
        before: i64 = 0
        for index in range(count):
            number = words[first + index * stride]
            self.packer.add_integer(number - before)
            before = number
        return self.packer.end()

    @cython.cfunc
    def read_steps(
        self, steps: list[Any], words: Block, first: i64, stride: i64, count: i64
    ) -> None:
        number: i64 = 0
        for index in range(count):
            if type(steps[index]) is not int:
                raise StateError("a stored number is no integer")
            step: i64 = steps[index]
            number += step
            if not -LIMIT < number < LIMIT:
                raise StateError("a stored number is out of range")
            words[first + index * stride] = number

    @cython.cfunc
    def pack_values(self, batch: Batch, slot: Slot) -> bint:
        """False unless all are numbers or texts, which as values are stored as they are."""
        width = 1 if self.items.folded else slot.arity
        self.packer.begin(len(batch.keys) * width)
        for index in range(len(batch.keys)):
            at = index * self.items.width + self.items.offset(slot)
            for word in range(at, at + width):
                if not self.packer.add_word(batch.words.at[word]):
                    return False
        return True

    @cython.cfunc
    def column(self, batch: Batch, slot: Slot) -> Any:
        items, monoid, words = self.items, slot.monoid, batch.words.at
        if (monoid.stores_values() or not items.folded) and self.pack_values(batch, slot):
            return self.packer.end()
        column: list[Any] = []
        at, is_partial = items.offset(slot), items.folded or (slot.arity and monoid.stores_values())
        for _ in range(len(batch.keys)):
            if is_partial:
                column.append(monoid.save(words, at))
            else:
                for word in range(at, at + slot.arity):
                    column.append(value_of(words[word]))
            at += items.width
        return column

    @cython.cfunc
    def read_column(self, column: list[Any], batch: Batch, slot: Slot) -> None:
        items, monoid, words = self.items, slot.monoid, batch.words.at
        at = items.offset(slot)
        for index in range(len(batch.keys)):
            if items.folded:
                monoid.load(column[index], words, at)
            elif slot.arity and column[index * slot.arity] is not None:
                for word in range(slot.arity):
                    value = monoid.checked_value(column[index * slot.arity + word], word)
                    put(words, at + word, word_of(value))
            at += items.width
