# cython: nonecheck=False
"""Finds each key's ring, with no Python object for the key."""

from __future__ import annotations

from typing import Final, final

import cython
from cython import bint
from cython import longlong as i64

from worker.sliding.items import CAPACITY, START
from worker.words.array import Order, Words
from worker.words.table import PAYLOAD, Table
from worker.words.word import (
    Block,
    as_block,
    as_word,
    free_block,
    is_key,
    key_at,
    key_precedes,
    key_size,
    new_block,
    prefetch,
    put_key,
)

KEYS_AT_ONCE: Final = 16
LINE_WORDS: Final = 8  # of the processor's cache
WARM_LINES: Final = 6
CACHED_KEYS: Final = 1000  # so few stay in the processor's cache


@cython.cclass
class Keys(Order):
    """A ring moves as it grows, so others name it by an id, which a later key may get again."""

    count: i64
    key_word: i64  # where the key lies in its ring: after the owner's words, before the items
    item_width: i64
    table: Table  # the payload is one more than the id
    rings: Words  # by id, or 0
    free: Words  # ids

    def __init__(self, key_word: int, item_width: int) -> None:
        self.count, self.key_word, self.item_width = 0, key_word, item_width
        self.table, self.rings, self.free = Table(), Words(), Words()

    @cython.cfunc
    def precedes(self, a: i64, b: i64) -> bint:
        return key_precedes(self.ring(a), self.ring(b), self.key_word)

    @final
    @cython.cfunc
    @cython.inline
    def is_live(self, id: i64) -> bint:
        return id < self.rings.size and self.rings.at[id] != 0

    @final
    @cython.cfunc
    @cython.inline
    def ring(self, id: i64) -> Block:
        return as_block(self.rings.at[id])

    @final
    @cython.cfunc
    def key(self, id: i64) -> str:
        return key_at(self.ring(id), self.key_word)

    @final
    @cython.cfunc
    def find(self, key: str) -> i64:
        """The key's id, or -1."""
        return (self.table.slots.at[self.slot(key)] & PAYLOAD) - 1

    def listed(self, start: int, count: int) -> tuple[list[str], int | None]:
        """The keys among `count` ids from `start`, and the next id, if there is one."""
        end: i64 = min(start + count, self.rings.size)
        keys = [self.key(id) for id in range(start, end) if self.is_live(id)]
        return keys, end if end < self.rings.size else None

    def first_held(self, keys: list[str]) -> str | None:
        for key in keys:
            if self.find(key) >= 0:
                return key
        return None

    @final
    @cython.cfunc
    def find_or_add(self, key: str) -> i64:
        id = self.find(key)
        if id >= 0:
            return id
        if self.free.size:
            id = self.free.at[self.free.size - 1]
            self.free.cut(self.free.size - 1, 1)
        else:
            id = self.rings.extend(1)
        start = self.key_word + key_size(key)
        ring = new_block(start + self.item_width)
        ring[CAPACITY], ring[START] = 1, start
        put_key(ring, self.key_word, key)
        self.rings.at[id] = as_word(ring)
        self.table.add(self.hashed(key) << 32 | id + 1)
        self.count += 1
        return id

    @final
    @cython.cfunc
    def remove(self, id: i64) -> None:
        """Its ring must own nothing more."""
        self.table.vacate(self.slot(self.key(id)))
        free_block(self.ring(id))
        self.rings.at[id] = 0
        self.free.append(id)
        self.count -= 1
        if not self.count and self.rings.size > 1000:
            self.table, self.rings, self.free = Table(), Words(), Words()

    @final
    @cython.cfunc
    def warm(self, keys: list[str], start: i64) -> None:
        """Call it before each of the keys is used. Now and then it fetches what the next few need.

        Done a step at a time for all of them, their cache misses overlap.
        """
        if start % KEYS_AT_ONCE or self.count < CACHED_KEYS:
            return
        end = min(start + KEYS_AT_ONCE, len(keys))
        table, slots, rings = self.table, self.table.slots.at, self.rings.at
        for step in range(3):
            for index in range(start, end):
                hashed = self.hashed(keys[index])
                slot = table.home(hashed << 32)
                if step == 0:
                    prefetch(slots, slot)
                    continue
                while slots[slot] and slots[slot] >> 32 != hashed:
                    slot = (slot + 1) & table.mask
                if slots[slot] and step == 1:
                    prefetch(rings, (slots[slot] & PAYLOAD) - 1)
                elif slots[slot]:
                    self.warm_ring((slots[slot] & PAYLOAD) - 1)

    @final
    @cython.cfunc
    def warm_ids(self, soon: i64, later: i64) -> None:
        """Fetches one key's ring, and the address of another's. Either may be gone, or -1."""
        if self.count >= CACHED_KEYS:
            prefetch(self.rings.at, later)
            if soon >= 0 and self.is_live(soon):
                self.warm_ring(soon)

    @final
    @cython.cfunc
    def warm_ring(self, id: i64) -> None:
        """All of a small one. To read its size first would be to wait for it."""
        for line in range(WARM_LINES):
            prefetch(self.ring(id), line * LINE_WORDS)

    @final
    @cython.cfunc
    def hashed(self, key: str) -> i64:
        return hash(key) & 0x7FFFFFFF

    @final
    @cython.cfunc
    def slot(self, key: str) -> i64:
        """The key's slot in the table, or the free one where the search for it ends."""
        slots, hashed = self.table.slots.at, self.hashed(key)
        slot = self.table.home(hashed << 32)
        while slots[slot]:
            id = (slots[slot] & PAYLOAD) - 1
            if slots[slot] >> 32 == hashed and is_key(self.ring(id), self.key_word, key):
                break
            slot = (slot + 1) & self.table.mask
        return slot
