# cython: nonecheck=False
"""A queue whose total is, for each slot, just the newest item that has a value there.

An item that leaves is not taken out of the total, so the store may thin out the items that have
left, as long as it keeps those newest ones. O(1) for each item, in time, and in all, in memory.
"""

from __future__ import annotations

import cython
from cython import bint
from cython import longlong as i64

from worker.sliding.queue import END, FIRST, GONE, TOTALS, Queue
from worker.words.word import Block, as_block, clear


@cython.cclass
class Latest(Queue):
    """With no cache it totals its few items, as any queue does. So read only a total's end."""

    @cython.cfunc
    def push(self, cache: Block, ring: Block, item: i64) -> None:
        for part in self.stacked:
            if ring[item + part.source] and self.sees(ring, item):
                clear(cache, TOTALS + part.at, part.monoid.width)
        self.add(self.stacked, cache, TOTALS, ring, item)
        cache[END] += 1

    @cython.cfunc
    def pop(self, cache: Block) -> None:
        cache[FIRST] += 1

    @cython.cfunc
    def oldest_cell(self, cache: Block, ring: Block) -> i64:
        return -1

    @cython.cfunc
    def amend(self, cache: Block, ring: Block, number: i64, extra: i64, is_new: bint) -> bint:
        return extra < 0 or not self.has_value(ring, extra)

    @cython.cfunc
    def take_straggler(self, ring: Block, index: i64) -> None:
        if not ring[self.word]:
            return
        cache = as_block(ring[self.word])
        if index + cache[GONE] >= cache[END]:
            return
        if self.has_value(ring, self.items.place(ring, index)):
            self.drop_cache(ring)
        elif index + cache[GONE] < cache[FIRST]:
            cache[GONE] -= 1
        else:
            cache[END] += 1

    @cython.cfunc
    def has_value(self, ring: Block, item: i64) -> bint:
        found = False
        for part in self.stacked:
            found = found or ring[item + part.source] != 0
        return found
