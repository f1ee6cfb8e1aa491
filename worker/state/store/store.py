# cython: nonecheck=False
"""Each key's items, in one block of words, and the queues that run over them.

A key's ring holds its closed items, in order of time, and then those that wait: no row has yet
included them. Queues see only closed items. The store decides nothing about time: its windows say
when an item closes and when it goes.
"""

from __future__ import annotations

from typing import Any, Final, final

import cython
from cython import bint
from cython import longlong as i64

from worker.sliding.items import CAPACITY, COUNT, HEAD, RING_WORDS, Items
from worker.sliding.memos import KeyMemo
from worker.sliding.queue import Queue
from worker.state.log.codec import Codec
from worker.state.store.cold_keys import ColdKeys
from worker.state.store.keys import ENTRY_WORDS, LINE_WORDS, RING
from worker.words.array import Words
from worker.words.packer import Packer
from worker.words.unpacker import Unpacker
from worker.words.word import (
    Block,
    Word,
    as_block,
    as_word,
    clear,
    free_block,
    is_block,
    move,
    new_block,
    prefetch,
    share,
)

CLOSED: Final = RING_WORDS  # how many items are
CACHES: Final = RING_WORDS + 1  # a word for each queue; then value words for the store's windows


@cython.cclass
class Store(ColdKeys):
    items: Items
    codec: Codec
    queues: list[Queue]
    notes: i64  # where those value words begin
    held: i64  # items
    waiting: i64
    memos: dict[Any, Any]  # by id, those of each busy key that has been asked for

    def __init__(self, items: Items, queues: list[Queue], notes: int) -> None:
        self.items, self.queues, self.notes = items, queues, CACHES + len(queues)
        super().__init__(self.notes + notes, items.width)
        items.lie_from(self.first_item)
        self.held = self.waiting = 0
        self.memos, self.codec = {}, Codec(items)

    def __del__(self) -> None:
        self.abandon_cold()
        if cython.compiled:
            for id in range(self.entries.size // ENTRY_WORDS):
                if self.is_live(id) and not self.is_cold(id):
                    self.free_ring(self.ring(id))

    @cython.cfunc
    def add(self, id: i64, block: Block, source: i64) -> None:
        """Takes an item's values, to wait."""
        raise NotImplementedError

    @final
    @cython.cfunc
    def warm_ends(self, id: i64) -> None:
        """Fetches what the key's next row will read. Its ring's first words should be at hand."""
        if id >= 0 and self.is_live(id) and is_block(self.entries.at[ENTRY_WORDS * id + RING]):
            ring, items = self.ring(id), self.items
            for line in range(1 + (2 * items.width >> 3)):
                prefetch(ring, items.place(ring, 0) + line * LINE_WORDS)
                prefetch(ring, items.place(ring, max(0, ring[CLOSED] - 1)) + line * LINE_WORDS)
            for word in range(CACHES, self.notes):
                for line in range(3):
                    prefetch(as_block(ring[word]), line * LINE_WORDS)

    @final
    @cython.cfunc
    def copy_item(self, id: i64, ring: Block, index: i64, closed: bint) -> i64:
        """Appends an item of another store's ring, which no change of ours then reaches.

        Gives its place.
        """
        items, last = self.items, self.ring(id)[COUNT]
        own = self.insert_item(id, last, closed)
        item, source = items.place(own, last), items.place(ring, index)
        move(own, item, ring, source, items.plain)
        if items.folded:
            items.merge(own, item, ring, source)
        for word in range(items.width if items.folded else items.plain, items.width):
            own[item + word] = share(ring[source + word])
        return item

    @final
    @cython.cfunc
    def will_change(self, id: i64, first: i64) -> None:
        """Tells a key's memos that its items from index `first` on are about to change or move."""
        memo: KeyMemo
        if id in self.memos:
            for memo in self.memos[id].values():
                memo.will_change(self.ring(id), first)

    @final
    @cython.cfunc
    def will_leave(self, id: i64, count: i64, are_dropped: bint) -> None:
        """Tells them that no answer will hold its oldest items any more."""
        memo: KeyMemo
        if id in self.memos:
            for memo in self.memos[id].values():
                memo.leave(self.ring(id), count, are_dropped)

    @final
    @cython.cfunc
    def drop(self, id: i64, count: i64) -> None:
        """Drops a key's oldest closed items."""
        if count:
            ring = self.ring(id)
            for queue in self.queues:
                queue.will_drop(ring, count)
            if self.memos:
                self.will_leave(id, count, True)
            for _ in range(count):
                self.remove_item(ring, 0)
            self.set_ring(id, self.items.trimmed(ring))

    @final
    @cython.cfunc
    def forget(self, id: i64) -> None:
        if self.memos:
            self.memos.pop(id, None)
        ring = self.ring(id)
        self.held -= ring[COUNT]
        self.waiting -= ring[COUNT] - ring[CLOSED]
        self.free_ring(ring)
        self.remove(id)

    @cython.cfunc
    def free_ring(self, ring: Block) -> None:
        self.drop_caches(ring)
        for index in range(ring[COUNT]):
            self.items.release(ring, self.items.place(ring, index))
        clear(ring, self.notes, self.first_item - self.notes)
        free_block(ring)

    @final
    @cython.cfunc
    def drop_caches(self, ring: Block) -> None:
        for queue in self.queues:
            queue.drop_cache(ring)

    @final
    @cython.cfunc
    def insert_item(self, id: i64, index: i64, closed: bint) -> Block:
        """Opens a zeroed item, and gives the ring, which may have moved."""
        ring = self.items.with_room(self.ring(id))
        self.set_ring(id, ring)
        self.items.insert(ring, index)
        ring[CLOSED] += closed
        self.held += 1
        self.waiting += not closed
        return ring

    @final
    @cython.cfunc
    def remove_item(self, ring: Block, index: i64) -> None:
        self.items.remove(ring, index)
        self.held -= 1
        if index < ring[CLOSED]:
            ring[CLOSED] -= 1
        else:
            self.waiting -= 1

    @final
    @cython.cfunc
    @cython.inline
    def close_next(self, ring: Block) -> None:
        ring[CLOSED] += 1
        self.waiting -= 1

    # On the shelf, a ring is its counts, its notes and its items' columns. Caches are made again.

    @cython.cfunc
    def write_ring(self, ring: Block, out: Packer) -> None:
        width, count = self.items.width, ring[COUNT]
        out.check_fits(count * width)
        out.integer(count)
        out.integer(ring[CLOSED])
        for word in range(self.notes, self.first_item):
            out.word(ring[word])
        in_line, unwrapped = Words(count * width), min(count, ring[CAPACITY] - ring[HEAD]) * width
        move(in_line.at, 0, ring, self.items.place(ring, 0), unwrapped)
        move(in_line.at, unwrapped, ring, self.first_item, in_line.size - unwrapped)
        self.codec.write_items(out, in_line.at, count)

    @cython.cfunc
    def ring_from(self, data: bytes) -> Word:
        items, source = self.items, Unpacker(data)
        count = source.integer()
        ring = new_block(self.first_item + (count + 1) * items.width)  # most come back to grow
        ring[CAPACITY], ring[COUNT], ring[CLOSED] = count + 1, count, source.integer()
        for word in range(self.notes, self.first_item):
            ring[word] = source.word()
        self.codec.read_items(source, ring, self.first_item, count)
        for index in range(ring[CLOSED] if items.panes else 0):
            items.seal(ring, items.place(ring, index), False)
        return as_word(ring)

    @cython.cfunc
    def went_cold(self, id: i64, ring: Block) -> None:
        if self.memos:
            self.memos.pop(id, None)
