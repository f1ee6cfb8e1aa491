# cython: nonecheck=False
"""Finds each key's ring, with no Python object for the key."""

from __future__ import annotations

from typing import Final, final

import cython
from cython import bint
from cython import longlong as i64

from worker.sliding.items import CAPACITY
from worker.words.array import Order, Words, held
from worker.words.index import Index
from worker.words.table import PAYLOAD
from worker.words.word import (
    Block,
    Word,
    as_block,
    as_word,
    is_block,
    is_int,
    is_less,
    new_block,
    prefetch,
    prefetch_value,
    value_of,
)

RING: Final = 1  # in an entry of the index, after the key
ENTRY_WORDS: Final = 2
KEYS_AT_ONCE: Final = 16
LINE_WORDS: Final = 8  # of the processor's cache
WARM_LINES: Final = 6
CACHED_KEYS: Final = 16  # so few stay in the processor's cache


@cython.cclass
class Keys(Order):
    """A ring moves as it grows, so others name it by an id, which a later key may get again."""

    count: i64
    first_item: i64  # where the items start in a ring: after the owner's words
    item_width: i64
    index: Index
    entries: Words  # the index's
    hashes: Words  # of the keys that are being fetched

    def __init__(self, first_item: int, item_width: int) -> None:
        self.count, self.first_item, self.item_width = 0, first_item, item_width
        self.index, self.hashes = Index(ENTRY_WORDS), Words(KEYS_AT_ONCE)
        self.entries = self.index.entries

    @cython.cfunc
    def precedes(self, a: i64, b: i64) -> bint:
        return is_less(self.key(a), self.key(b))

    @cython.cfunc
    def wake(self, id: i64) -> Block:
        """Gives a ring that is not at hand: see `ColdKeys`."""
        raise NotImplementedError

    @cython.cfunc
    def expect_cold(self, id: i64) -> None:
        raise NotImplementedError

    @final
    @cython.cfunc
    @cython.inline
    def is_live(self, id: i64) -> bint:
        return ENTRY_WORDS * id < self.entries.size and self.key(id) != 0

    @final
    @cython.cfunc
    @cython.inline
    def ring(self, id: i64) -> Block:
        if is_block(self.entries.at[ENTRY_WORDS * id + RING]):
            return as_block(self.entries.at[ENTRY_WORDS * id + RING])
        return self.wake(id)

    @final
    @cython.cfunc
    @cython.inline
    def set_ring(self, id: i64, ring: Block) -> None:
        self.entries.at[ENTRY_WORDS * id + RING] = as_word(ring)

    @final
    @cython.cfunc
    @cython.inline
    def key(self, id: i64) -> Word:
        """Lent, until the key is forgotten."""
        return self.entries.at[ENTRY_WORDS * id]

    @final
    @cython.cfunc
    @cython.inline
    def find(self, key: Word) -> i64:
        """The key's id, or -1."""
        return self.index.find(key)

    def listed(self, start: int, count: int) -> tuple[list[str], int | None]:
        """The keys among `count` ids from `start`, and the next id, if there is one."""
        end: i64 = min(start + count, self.index.ids)
        keys = [value_of(self.key(id)) for id in range(start, end) if self.is_live(id)]
        return keys, end if end < self.index.ids else None

    def first_held(self, keys: list[str]) -> str | None:
        for key in keys:
            if self.index.find_text(key) >= 0:
                return key
        return None

    @final
    @cython.cfunc
    def find_or_add(self, key: Word) -> i64:
        id = self.index.find_or_add(key)
        if self.index.used > self.count:
            ring = new_block(self.first_item + self.item_width)
            ring[CAPACITY] = 1
            self.set_ring(id, ring)
            self.count += 1
        return id

    @final
    @cython.cfunc
    def add_text(self, key: str) -> i64:
        """The same, for an object."""
        own = held(key)
        return self.find_or_add(own.at[0])

    @final
    @cython.cfunc
    def remove(self, id: i64) -> None:
        """Its ring must have been freed."""
        self.index.remove(id)
        self.count -= 1
        if not self.count and self.index.ids > 1000:
            self.index = Index(ENTRY_WORDS)
            self.entries = self.index.entries

    @final
    @cython.cfunc
    def warm(self, keys: Words, start: i64) -> None:
        """Call it before each of the keys is used. Now and then it fetches what the next few need.

        Done a step at a time for all of them, their cache misses overlap.
        """
        if start % KEYS_AT_ONCE or self.count < CACHED_KEYS:
            return
        count: i64 = min(KEYS_AT_ONCE, keys.size - start)
        table, slots, found = self.index, self.index.slots.at, self.hashes.at
        for index in range(count):
            found[index] = table.hashed(keys.at[start + index])
            prefetch(slots, table.home(found[index] << 32))
        for index in range(count):
            slot = table.home(found[index] << 32)
            while slots[slot] and slots[slot] >> 32 != found[index]:
                slot = (slot + 1) & table.mask
            found[index] = (slots[slot] & PAYLOAD) - 1
            prefetch(self.entries.at, ENTRY_WORDS * found[index])
        for index in range(count):
            self.warm_ring(found[index])

    @final
    @cython.cfunc
    def warm_ids(self, soon: i64, later: i64) -> None:
        """Fetches one key's ring, and the address of another's. Either may be gone, or -1."""
        if self.count >= CACHED_KEYS:
            prefetch(self.entries.at, ENTRY_WORDS * later)
            self.warm_ring(soon)

    @final
    @cython.cfunc
    def warm_ring(self, id: i64) -> None:
        """All of a small one. To read its size first would be to wait for it."""
        if id >= 0 and self.is_live(id):
            prefetch_value(self.key(id))
            word = self.entries.at[ENTRY_WORDS * id + RING]
            if is_int(word):
                self.expect_cold(id)
            else:
                for line in range(WARM_LINES):
                    prefetch(as_block(word), line * LINE_WORDS)
