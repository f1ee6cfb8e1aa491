# cython: nonecheck=False
"""A block of words that frees itself, and can grow."""

from __future__ import annotations

from typing import Any, final

import cython
from cython import bint
from cython import longlong as i64

from worker.words.word import (
    Block,
    clear,
    free_block,
    move,
    new_block,
    put,
    resized,
    value_of,
    word_of,
    zero,
)


@cython.no_gc
@cython.cclass
class Words:
    """Zeroed at first. `at` has no bounds check: index it below `size`, and never by input."""

    at: Block
    size: i64
    room: i64
    holds_values: bint

    def __init__(self, size: i64 = 0, holds_values: bint = False) -> None:
        self.at = new_block(size)
        self.size = self.room = size
        self.holds_values = holds_values

    def __dealloc__(self) -> None:
        if self.holds_values:
            clear(self.at, 0, self.size)
        free_block(self.at)

    @cython.ccall
    def listed(self) -> list[Any]:
        """Its values, as objects."""
        return [value_of(self.at[index]) for index in range(self.size * self.holds_values)]

    @cython.ccall
    def fill(self, values: Any) -> None:
        """Overwrites its first values."""
        for index in range(min(len(values), self.size * self.holds_values)):
            put(self.at, index, word_of(values[index]))

    @final
    @cython.cfunc
    @cython.inline
    def extend(self, count: i64) -> i64:
        """Adds zeroed words, and gives where they start. `at` may move."""
        start = self.size
        if start + count > self.room:
            self.reserve(2 * start + count)
        zero(self.at, start, count)
        self.size += count
        return start

    @final
    @cython.cfunc
    def reserve(self, room: i64) -> None:
        """`room` must be at least `size`."""
        self.at = resized(self.at, room)
        self.room = room

    @final
    @cython.cfunc
    @cython.inline
    def append(self, number: i64) -> None:
        if self.size == self.room:
            self.reserve(2 * self.size + 1)
        self.at[self.size] = number
        self.size += 1

    @final
    @cython.cfunc
    def cut(self, start: i64, count: i64) -> None:
        """Removes plain words, and gives memory back once most of it is unused."""
        self.size -= count
        move(self.at, start, self.at, start + count, self.size - start)
        if self.room > 4 * self.size + 1024:
            self.reserve(2 * self.size)


@cython.no_gc
@cython.cclass
class Order:
    """An order among integers. In a subclass, they stand for something else."""

    @cython.cfunc
    def precedes(self, a: i64, b: i64) -> bint:
        return a < b

    @final
    @cython.cfunc
    def sort(self, numbers: Words) -> None:
        """A stable merge sort, in which what is already in order costs one comparison each."""
        at, size, run = numbers.at, numbers.size, 1
        spare = Words(size)
        while run < size:
            start: i64 = 0
            while start + run < size:
                if self.precedes(at[start + run], at[start + run - 1]):
                    move(spare.at, 0, at, start, run)
                    self.merge(at, start, min(start + 2 * run, size), spare.at, run)
                start += 2 * run
            run *= 2

    @final
    @cython.cfunc
    def merge(self, at: Block, start: i64, end: i64, left: Block, count: i64) -> None:
        """`left` is a copy of the first `count` numbers of the range."""
        right = start + count
        for index in range(count):
            while right < end and self.precedes(at[right], left[index]):
                at[start] = at[right]
                start, right = start + 1, right + 1
            at[start] = left[index]
            start += 1


@cython.cfunc
def held(value: Any) -> Words:
    """One object as a word, which lasts as long as the result."""
    words = Words(1, True)
    words.at[0] = word_of(value)
    return words
