# cython: nonecheck=False
"""A queue made of two stacks, which gives the total of its items in amortised O(1).

The back stack is the items from SPLIT on, and only their total is kept. The front stack is the
older ones, with the total from each of them up to SPLIT. When the front is empty and an item must
leave, the back becomes the front.

Needs only associativity. Each item takes part in at most two combines, and a total takes one.
Memory is O(items). Nothing is subtracted, so an item that has left can't affect a total.
"""

from __future__ import annotations

from typing import Final

import cython
from cython import bint
from cython import longlong as i64

from worker.sliding.queue import CELLS, END, FIRST, GONE, NO_CELL, OWN, ROOM, TOTALS, UNKNOWN, Queue
from worker.words.word import Block, as_block, as_word, clear, new_block

SPLIT: Final = OWN
POURED: Final = OWN + 1  # how many cells are worked out. Cell n totals the front's newest n + 1.


@cython.cclass
class Stacks(Queue):
    @cython.cfunc
    def push(self, cache: Block, ring: Block, item: i64) -> None:
        self.add(self.stacked, cache, TOTALS, ring, item)
        cache[END] += 1

    @cython.cfunc
    def pop(self, cache: Block) -> None:
        if cache[FIRST] == cache[SPLIT]:
            cache[SPLIT] = cache[END]
            clear(cache, TOTALS, self.stack_width)
        cache[FIRST] += 1
        if cache[POURED] > cache[SPLIT] - cache[FIRST]:
            cache[POURED] -= 1
            clear(as_block(cache[CELLS]), cache[POURED] * self.stack_width, self.stack_width)

    @cython.cfunc
    def oldest_cell(self, cache: Block, ring: Block) -> i64:
        front, width = cache[SPLIT] - cache[FIRST], self.stack_width
        if front > cache[POURED] and not front <= cache[ROOM] <= 4 * front:
            self.replace_cells(cache, as_word(new_block(front * width)), front)
            cache[POURED] = 0
        while cache[POURED] < front:
            cells, cell = as_block(cache[CELLS]), cache[POURED] * width
            item = self.items.place(ring, cache[SPLIT] - 1 - cache[POURED] - cache[GONE])
            clear(cells, cell, width)
            self.add(self.stacked, cells, cell, ring, item)
            if cell:
                self.join(cells, cell, cells, cell - width)
            cache[POURED] += 1
        return (front - 1) * width if front else -1

    @cython.cfunc
    def known_cell(self, cache: Block, number: i64) -> i64:
        front = cache[SPLIT] - number
        if not 0 <= front <= cache[POURED]:
            return UNKNOWN
        return (front - 1) * self.stack_width if front else NO_CELL

    @cython.cfunc
    def amend(self, cache: Block, ring: Block, number: i64, extra: i64, is_new: bint) -> bint:
        """O(1) in the back. In the front it costs a pour, but recent items are seldom there."""
        if number < cache[SPLIT]:
            cache[SPLIT] += is_new
            cache[POURED] = min(cache[POURED], cache[SPLIT] - 1 - number)
        elif extra >= 0:
            for part in self.stacked:
                if not part.monoid.commutative and number < cache[END] - 1:
                    return False
            self.add(self.stacked, cache, TOTALS, ring, extra)
        return True
