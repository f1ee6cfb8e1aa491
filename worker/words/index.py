# cython: nonecheck=False
"""A dict whose keys are words: texts, or integers."""

from __future__ import annotations

from secrets import randbits
from typing import Final, final

import cython
from cython import bint
from cython import longlong as i64

from worker.words.array import Words, held
from worker.words.table import PAYLOAD, Table
from worker.words.word import Word, clear, hash_of, is_same_text, share, zero

SEED = cython.declare(i64, randbits(63))  # so that no producer can choose keys that collide
NEXT_FREE: Final = 1  # in a free entry: one more than the id of another, or 0


@cython.no_gc
@cython.cclass
class Index(Table):
    """Each key has an *id*, and an entry of `width` words: the key, and then the caller's.

    Ids count up in the order of adding, but a removed key's goes to a later one.
    """

    entries: Words  # that of an id starts at `id * width`. A free one starts with 0.
    width: i64
    values: i64  # how many of an entry's first words hold values; the rest are plain
    ids: i64  # every id is below this
    _free: i64  # as NEXT_FREE

    def __init__(self, width: i64 = 2, values: i64 = 1) -> None:
        """`width` is at least 2."""
        Table.__init__(self)
        self.entries, self.width, self.values = Words(), width, values
        self.ids = self._free = 0

    def __dealloc__(self) -> None:
        for id in range(self.ids):
            if self.key(id):
                clear(self.entries.at, id * self.width, self.values)

    @final
    @cython.cfunc
    @cython.inline
    def key(self, id: i64) -> Word:
        """Lent, until it is removed. Empty for a free id."""
        return self.entries.at[id * self.width]

    @final
    @cython.cfunc
    @cython.inline
    def is_live(self, id: i64) -> bint:
        return id < self.ids and self.key(id) != 0

    @final
    @cython.cfunc
    def find(self, key: Word) -> i64:
        """Its id, or -1."""
        return (self.slots.at[self.slot_of(key, self.hashed(key))] & PAYLOAD) - 1

    @final
    @cython.cfunc
    def find_text(self, text: str) -> i64:
        key = held(text)
        return self.find(key.at[0])

    @final
    @cython.cfunc
    def find_or_add(self, key: Word) -> i64:
        """A new entry is zeroed after its key, which must not be empty. `entries.at` may move."""
        hashed = self.hashed(key)
        id: i64 = (self.slots.at[self.slot_of(key, hashed)] & PAYLOAD) - 1
        if id >= 0:
            return id
        if self._free:
            id = self._free - 1
            self._free = self.entries.at[id * self.width + NEXT_FREE]
            self.entries.at[id * self.width + NEXT_FREE] = 0
        else:
            self.entries.extend(self.width)
            id, self.ids = self.ids, self.ids + 1
        self.entries.at[id * self.width] = share(key)
        self.add(hashed << 32 | id + 1)
        return id

    @final
    @cython.cfunc
    def remove(self, id: i64) -> None:
        at, key = id * self.width, self.key(id)
        self.vacate(self.slot_of(key, self.hashed(key)))
        clear(self.entries.at, at, self.values)
        zero(self.entries.at, at, self.width)
        self.entries.at[at + NEXT_FREE], self._free = self._free, id + 1

    @final
    @cython.cfunc
    def hashed(self, key: Word) -> i64:
        return hash_of(key, SEED)

    @final
    @cython.cfunc
    def slot_of(self, key: Word, hashed: i64) -> i64:
        """The key's slot in the table, or the free one where the search for it ends."""
        slots, slot = self.slots.at, self.home(hashed << 32)
        while slots[slot]:
            if slots[slot] >> 32 == hashed and is_same_text(
                self.key((slots[slot] & PAYLOAD) - 1), key
            ):
                break
            slot = (slot + 1) & self.mask
        return slot
