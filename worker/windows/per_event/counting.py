# cython: nonecheck=False
"""`every: N events`: how many events each key has had since its window was last empty."""

from __future__ import annotations

import cython
from cython import bint
from cython import longlong as i64

from worker.sliding.items import ARRIVAL, TIME
from worker.windows.dedupe import RememberedIds
from worker.windows.view import View
from worker.words.word import Word


@cython.final
@cython.cclass
class Counting(RememberedIds):
    """A key is remembered until its window empties. Its item's ARRIVAL is the count."""

    every: i64
    size: i64

    def __init__(self, view: View, every: int, size: int) -> None:
        super().__init__(view)
        self.every, self.size = every, size

    @cython.cfunc
    def count(self, key: Word, time: i64, end: i64) -> bint:
        """Of an event whose row would end then. Gives whether it has that row."""
        id, until = self.store.find(key), time + self.size
        count: i64 = 1
        if id >= 0:
            ring = self.store.ring(id)
            item = self.store.items.place(ring, 0)
            if ring[item + TIME] > end:
                count, until = ring[item + ARRIVAL] + 1, max(until, ring[item + TIME])
        self.keep_with(key, until, count)
        return count % self.every == 0
