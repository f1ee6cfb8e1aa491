# cython: nonecheck=False
"""A priority queue of a few plain words each, in which entries that come in order cost O(1)."""

from __future__ import annotations

from typing import Any

import cython
from cython import bint
from cython import longlong as i64

from worker.base.errors import StateError
from worker.base.time_bounds import FOREVER
from worker.words.array import Words
from worker.words.word import Block


@cython.final
@cython.no_gc
@cython.cclass
class Agenda:
    """An entry is words that order it, the first being a time, and last a key's id."""

    width: i64
    run: Words  # sorted, from `head` on
    head: i64
    heap: Words  # the others
    entry: Words  # what `push` adds, and where `pop` leaves the first
    first_time: i64  # FOREVER if there is none

    def __init__(self, width: int) -> None:
        self.width, self.head, self.first_time = width, 0, FOREVER
        self.run, self.heap, self.entry = Words(), Words(), Words(width)

    @cython.cfunc
    @cython.inline
    def has_due(self, time: i64) -> bint:
        return self.first_time <= time and self.first_time != FOREVER

    @cython.cfunc
    def push(self) -> None:
        run, entry, width = self.run, self.entry.at, self.width
        self.first_time = min(self.first_time, entry[0])
        if run.size == self.head or not self.precedes(entry, 0, run.at, run.size - width):
            hole = run.extend(width)
            self.copy(run.at, hole, entry, 0)
        else:
            self.sift_up(self.heap.extend(width) // width, entry, 0)

    @cython.cfunc
    def pop(self) -> i64:
        """Gives the first entry's id."""
        run, heap, width = self.run, self.heap, self.width
        if not (run.size or heap.size):  # only a watermark past FOREVER makes that seem due
            raise StateError("a stored time is out of range")
        if self.heap_is_first():
            self.copy(self.entry.at, 0, heap.at, 0)
            self.fill_root()
        else:
            self.copy(self.entry.at, 0, run.at, self.head)
            self.head += width
            if 4 * self.head >= run.size:
                run.cut(0, self.head)
                self.head = 0
        if self.heap_is_first():
            self.first_time = heap.at[0]
        else:
            self.first_time = run.at[self.head] if run.size else FOREVER
        return self.entry.at[width - 1]

    @cython.cfunc
    @cython.inline
    def upcoming(self, ahead: i64) -> i64:
        """A guess at the id that comes after so many others, or -1."""
        end = self.head + (ahead + 1) * self.width
        return self.run.at[end - 1] if end <= self.run.size else -1

    @cython.cfunc
    def first_id(self) -> i64:
        """That which `pop` would give. There must be one."""
        last = self.width - 1
        return self.heap.at[last] if self.heap_is_first() else self.run.at[self.head + last]

    @cython.cfunc
    def ids_due(self, time: i64) -> set[Any]:
        """Of all the entries up to that time, which stay."""
        ids, width = set(), self.width
        if self.has_due(time):
            at = self.head
            while at < self.run.size and self.run.at[at] <= time:
                ids.add(self.run.at[at + width - 1])
                at += width
            for index in range(self.heap.size // width):
                if self.heap.at[index * width] <= time:
                    ids.add(self.heap.at[(index + 1) * width - 1])
        return ids

    @cython.cfunc
    def heap_is_first(self) -> bint:
        if not (self.heap.size and self.run.size):
            return self.heap.size > 0
        return self.precedes(self.heap.at, 0, self.run.at, self.head)

    @cython.cfunc
    def fill_root(self) -> None:
        """Moves the hole at the root down to a leaf, and puts the last entry in from there."""
        heap, width = self.heap.at, self.width
        last, hole = self.heap.size // width - 1, 0
        while 2 * hole + 1 < last:
            child = 2 * hole + 1
            if child + 1 < last and self.precedes(heap, (child + 1) * width, heap, child * width):
                child += 1
            self.copy(heap, hole * width, heap, child * width)
            hole = child
        self.sift_up(hole, heap, last * width)
        self.heap.cut(last * width, width)

    @cython.cfunc
    def sift_up(self, hole: i64, block: Block, source: i64) -> None:
        heap, width = self.heap.at, self.width
        while hole and self.precedes(block, source, heap, ((hole - 1) >> 1) * width):
            self.copy(heap, hole * width, heap, ((hole - 1) >> 1) * width)
            hole = (hole - 1) >> 1
        self.copy(heap, hole * width, block, source)

    @cython.cfunc
    def precedes(self, a: Block, at: i64, b: Block, other: i64) -> bint:
        for word in range(self.width - 1):
            if a[at + word] != b[other + word]:
                return a[at + word] < b[other + word]
        return False

    @cython.cfunc
    def copy(self, into: Block, at: i64, block: Block, source: i64) -> None:
        """One entry: too short to be worth a call of `move`."""
        for word in range(self.width):
            into[at + word] = block[source + word]
