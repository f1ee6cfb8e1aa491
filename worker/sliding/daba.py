# cython: nonecheck=False
"""DABA Lite (Tangwongsan, Hirzel and Schneider, arXiv:2009.13768): a queue with worst-case O(1).

It is the two-stack queue with the pour begun early and spread over later operations. Needs only
associativity. A push takes at most three combines, a pop two and a total one. Memory is O(items).
"""

from __future__ import annotations

from typing import Final, final

import cython
from cython import longlong as i64

from worker.sliding.queue import CELLS, END, FIRST, OWN, ROOM, TOTALS, UNKNOWN, Queue
from worker.words.word import Block, as_block, as_word, clear, move, new_block, zero

# Each item has a cell. From FIRST on, the cells hold totals up to BACK, and then:
LEFT: Final = OWN  # the old front stack: totals only up to RIGHT
RIGHT: Final = OWN + 1  # the old back stack: single items, still to be poured
POURED: Final = OWN + 2  # totals up to BACK
BACK: Final = OWN + 3  # single items


@cython.cclass
class SpreadStacks(Queue):
    """Between operations the left and the right are equally long, and the cells before them are one
    more than the back, unless there are none. So a pour always ends before its results are needed.

    The row after TOTALS is the total that the old back stack had.
    """

    @cython.cfunc
    def push(self, cache: Block, ring: Block, item: i64) -> None:
        if cache[END] - cache[FIRST] == cache[ROOM]:
            self.resize(cache, max(8, 2 * cache[ROOM]))
        self.add(self.stacked, cache, TOTALS, ring, item)
        self.add(self.stacked, as_block(cache[CELLS]), self.cell(cache, cache[END]), ring, item)
        cache[END] += 1
        self.pour_one(cache)

    @cython.cfunc
    def pop(self, cache: Block) -> None:
        clear(as_block(cache[CELLS]), self.cell(cache, cache[FIRST]), self.stack_width)
        cache[FIRST] += 1
        self.pour_one(cache)
        if cache[ROOM] > 8 * (cache[END] - cache[FIRST] + 1):
            self.resize(cache, cache[ROOM] >> 1)

    @cython.cfunc
    def oldest_cell(self, cache: Block, ring: Block) -> i64:
        return self.cell(cache, cache[FIRST])

    @cython.cfunc
    def known_cell(self, cache: Block, number: i64) -> i64:
        is_known = number < cache[LEFT] or cache[POURED] <= number < cache[BACK]
        return self.cell(cache, number) if is_known else UNKNOWN

    @final
    @cython.cfunc
    def pour_one(self, cache: Block) -> None:
        cells, old_back, width = as_block(cache[CELLS]), TOTALS + self.width, self.stack_width
        if cache[FIRST] == cache[BACK]:
            cache[LEFT] = cache[RIGHT] = cache[POURED] = cache[BACK] = cache[END]
            clear(cache, TOTALS, width)
            return
        if cache[LEFT] == cache[BACK]:
            cache[LEFT], cache[POURED], cache[BACK] = cache[FIRST], cache[END], cache[END]
            clear(cache, old_back, width)
            move(cache, old_back, cache, TOTALS, width)
            zero(cache, TOTALS, width)
        if cache[LEFT] == cache[RIGHT]:
            cache[RIGHT] += 1
            cache[POURED] += 1
        else:
            self.join(cells, self.cell(cache, cache[LEFT]), cache, old_back)
            if cache[POURED] < cache[BACK]:
                newer = self.cell(cache, cache[POURED])
                self.join(cells, self.cell(cache, cache[POURED] - 1), cells, newer)
            cache[POURED] -= 1
        cache[LEFT] += 1

    @final
    @cython.cfunc
    def cell(self, cache: Block, number: i64) -> i64:
        return (number & (cache[ROOM] - 1)) * self.stack_width

    @final
    @cython.cfunc
    def resize(self, cache: Block, room: i64) -> None:
        width = self.stack_width
        cells = new_block(room * width + 1)
        for number in range(cache[FIRST], cache[END]):
            old = self.cell(cache, number)
            move(cells, (number & (room - 1)) * width, as_block(cache[CELLS]), old, width)
            zero(as_block(cache[CELLS]), old, width)
        self.replace_cells(cache, as_word(cells), room)
