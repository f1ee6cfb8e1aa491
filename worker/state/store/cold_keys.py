# cython: nonecheck=False
"""Keys whose rings move to the shelf when they go unused, and come back when they are asked for.

A hand goes round the ids. It marks each ring as *idle*, which any use undoes, and shelves one that
it finds still idle. That key is then *cold*: its entry has the address in place of the ring.
"""

from __future__ import annotations

from array import array
from typing import Any, final

import cython
from cython import bint
from cython import longlong as i64

from worker.state.shelf import Shelf
from worker.state.store.keys import ENTRY_WORDS, RING, Keys
from worker.words.packer import Packer
from worker.words.word import (
    Block,
    Word,
    as_block,
    idle,
    int_of,
    int_word,
    is_block,
    is_int,
    unidle,
)


@cython.cclass
class ColdKeys(Keys):
    """Asking for a cold key's ring may shelve any other of this store, so hold one at a time."""

    cold: i64
    overflow: Any
    shelf: Shelf
    hand: float
    glanced: Word  # the copy of a cold ring that was last lent, or 0

    def __init__(self, first_item: int, item_width: int) -> None:
        super().__init__(first_item, item_width)
        self.cold = self.glanced = 0
        self.overflow, self.hand = None, 0.0

    @cython.cfunc
    def write_ring(self, ring: Block, out: Packer) -> None:
        raise NotImplementedError

    @cython.cfunc
    def ring_from(self, data: bytes) -> Word:
        """Makes the ring, as a word."""
        raise NotImplementedError

    @cython.cfunc
    def free_ring(self, ring: Block) -> None:
        """With all that it owns."""
        raise NotImplementedError

    @cython.cfunc
    def went_cold(self, id: i64, ring: Block) -> None:
        """Just before the ring is freed."""

    @final
    @cython.cfunc
    @cython.inline
    def is_cold(self, id: i64) -> bint:
        return is_int(self.entries.at[ENTRY_WORDS * id + RING])

    @cython.cfunc
    def wake(self, id: i64) -> Block:
        at = ENTRY_WORDS * id + RING
        if not self.is_cold(id):
            self.entries.at[at] = unidle(self.entries.at[at])
            return as_block(self.entries.at[at])
        overflow = self.overflow
        if overflow.credit <= 0:
            overflow.make_room(False, self)
        address = int_of(self.entries.at[at])
        data = self.shelf.get(address)
        self.entries.at[at] = self.ring_from(data)
        self.shelf.drop(address)
        self.cold -= 1
        overflow.reads += 1
        overflow.credit -= len(data)
        return as_block(self.entries.at[at])

    @cython.cfunc
    def expect_cold(self, id: i64) -> None:
        self.shelf.expect(int_of(self.entries.at[ENTRY_WORDS * id + RING]))

    @final
    @cython.cfunc
    def glance(self, id: i64) -> Block:
        """The ring, to be read until the next glance. That counts as no use of the key."""
        word = self.entries.at[ENTRY_WORDS * id + RING]
        if not is_int(word):
            return as_block(unidle(word))
        self.end_glance()
        self.glanced = self.ring_from(self.shelf.get(int_of(word)))
        return as_block(self.glanced)

    @final
    @cython.cfunc
    def end_glance(self) -> None:
        if self.glanced:
            self.free_ring(as_block(self.glanced))
            self.glanced = 0

    def turn_hand(self, overflow: Any, laps: float) -> None:
        self.overflow, self.shelf = overflow, overflow.shelf
        self.end_glance()
        ids = self.index.ids
        if ids:
            first: i64 = int(self.hand)
            self.hand += laps * ids
            end: i64 = int(self.hand)
            for step in range(first, end):
                if self.key(step % ids):
                    self.pass_over(step % ids)
            self.hand %= ids

    @final
    @cython.cfunc
    def pass_over(self, id: i64) -> None:
        at = ENTRY_WORDS * id + RING
        word = self.entries.at[at]
        if is_int(word):
            self.entries.at[at] = int_word(self.shelf.tidied(int_of(word)))
        elif is_block(word):
            self.entries.at[at] = idle(word)
        else:
            self.shelve(id, self.ring(id), self.overflow.packer)

    @final
    @cython.cfunc
    def shelve(self, id: i64, ring: Block, out: Packer) -> None:
        out.size = 0
        try:
            self.write_ring(ring, out)
        except BufferError:  # there might be no room for it to come back
            return
        self.entries.at[ENTRY_WORDS * id + RING] = int_word(self.shelf.put(out.take()))
        self.cold += 1
        self.went_cold(id, ring)
        self.free_ring(ring)

    @final
    @cython.cfunc
    def abandon_cold(self) -> None:
        """For a store that is being freed, which any thread may do at any moment."""
        self.end_glance()
        if self.cold:
            addresses = array("q")
            for id in range(self.entries.size // ENTRY_WORDS):
                if self.is_cold(id) and self.key(id):
                    addresses.append(int_of(self.entries.at[ENTRY_WORDS * id + RING]))
            self.shelf.abandoned.append(addresses)
