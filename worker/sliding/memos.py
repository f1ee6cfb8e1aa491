# cython: nonecheck=False
"""What answers have worked out about a busy key, where the queues of its rows could not tell them.

A memo is built a little at a time, and may be dropped at any time. Its store keeps it true. As in a
queue's cache, an item's number is its index in the ring, plus how many have gone.
"""

from __future__ import annotations

from bisect import bisect_right
from typing import Any, Final

import cython
from cython import bint
from cython import longlong as i64

from worker.aggregates.in_order import InOrder
from worker.sliding.part import Part
from worker.sliding.queue import TOTALS, Queue
from worker.words.array import Words
from worker.words.word import Block

LEAF_BITS = 5  # the shortest block has 32 items
LEVEL_BITS: Final = 3  # and any other has 8 shorter blocks
LONGEST_TURN: Final = 5  # in usual turns, for work that can't be taken up again
MOST_UNDONE: Final = 4096  # items. The rows' thread starts a total afresh rather than undo more.


class Unfinished(Exception):
    """An answer's time is up. The next try goes on from its memos."""


@cython.final
@cython.cclass
class TimeLimit:
    """`spent` gives how much of its turn an answer has used, where 1 is all."""

    spent: Any
    work: i64  # since it was last called, in events
    kept_from: Any  # what it gave when a memo first grew

    def __init__(self, spent: Any) -> None:
        self.spent, self.work, self.kept_from = spent, 0, None

    @cython.cfunc
    def keep(self, work: i64) -> None:
        """After work that a memo has kept. It gets half a turn, however late it has begun."""
        if self.is_time_to_look(work):
            spent = self.spent()
            self.kept_from = spent if self.kept_from is None else self.kept_from
            if spent >= min(max(1, self.kept_from + 0.5), LONGEST_TURN):
                raise Unfinished

    @cython.cfunc
    def use(self) -> None:
        """After work that the next try would have to repeat."""
        if self.is_time_to_look(1) and self.spent() >= LONGEST_TURN:
            raise Unfinished

    @cython.cfunc
    def is_time_to_look(self, work: i64) -> bint:
        self.work = 0 if self.work + work >= 32 else self.work + work
        return not self.work


@cython.cclass
class KeyMemo:
    @cython.cfunc
    def leave(self, ring: Block, count: i64, are_dropped: bint) -> None:
        """Lets go of the ring's oldest items, which are about to be dropped or thinned out."""

    @cython.cfunc
    def will_change(self, ring: Block, first: i64) -> None:
        """Hears that the items from index `first` on are about to change or move."""

    @cython.cfunc
    def sealing(self, ring: Block, index: i64, sign: i64) -> None:
        """Hears -1 before a pane is sealed, which changes only its form, and 1 after."""


@cython.cclass
class Blocks(KeyMemo):
    """The totals of aligned blocks of items, which give that of any range in O(log n) combines.

    A block is worked out when a range first holds all of it. Each item is combined about once.
    """

    queue: Queue
    parts: list[Part]
    leaf_bits: i64
    totals: dict[Any, Any]  # by a block's first number and its bits, a row
    gone: i64
    low: i64  # no block starts before this number
    high: i64  # or ends after this one
    most_bits: i64

    def __init__(self, queue: Queue, parts: list[Part]) -> None:
        self.queue, self.parts, self.totals = queue, parts, {}
        self.leaf_bits = self.most_bits = LEAF_BITS
        self.gone = self.low = self.high = 0

    @cython.cfunc
    def add(self, into: Block, ring: Block, first: i64, end: i64, time_limit: TimeLimit) -> None:
        """Adds the items from index `first` up to `end` to a row."""
        queue, number, last = self.queue, first + self.gone, end + self.gone
        pieces: list[Any] = []  # rows, and the indexes of single items
        while number < last:
            bits = self.leaf_bits
            if not self.fits(number, bits, last):
                pieces.append(number - self.gone)
                number += 1
                continue
            while self.fits(number, bits + LEVEL_BITS, last):
                bits += LEVEL_BITS
            pieces.append(self.total(ring, number, bits, time_limit))
            number += self.length(bits)
        for piece in pieces:  # only now, since a next try would have to do this again
            if type(piece) is int:
                queue.add_sealed(self.parts, into, ring, queue.items.place(ring, piece))
            else:
                self.join(into, piece)

    @cython.cfunc
    def length(self, bits: i64) -> i64:
        one: i64 = 1
        return one << bits

    @cython.cfunc
    def fits(self, number: i64, bits: i64, last: i64) -> bint:
        return not number & (self.length(bits) - 1) and number + self.length(bits) <= last

    @cython.cfunc
    def total(self, ring: Block, number: i64, bits: i64, time_limit: TimeLimit) -> Words:
        row: Words | None = self.totals.get((number, bits))
        if row is not None:
            return row
        queue, end = self.queue, number + self.length(bits)
        row = Words(queue.width, True)
        if bits == self.leaf_bits:
            for index in range(number - self.gone, end - self.gone):
                queue.add_sealed(self.parts, row.at, ring, queue.items.place(ring, index))
        else:
            for part in range(1 << LEVEL_BITS):
                first = number + part * self.length(bits - LEVEL_BITS)
                self.join(row.at, self.total(ring, first, bits - LEVEL_BITS, time_limit))
        self.low = min(self.low, number) if self.totals else number
        self.high = max(self.high, end) if self.totals else end
        self.most_bits = max(self.most_bits, bits)
        self.totals[number, bits] = row
        time_limit.keep(32)
        return row

    @cython.cfunc
    def join(self, into: Block, row: Words) -> None:
        for part in self.parts:
            if row.at[part.at]:
                part.monoid.merge(into, part.at, row.at, part.at)

    @cython.cfunc
    def forget_around(self, number: i64) -> None:
        for bits in range(self.leaf_bits, self.most_bits + 1, LEVEL_BITS):
            self.totals.pop((number >> bits << bits, bits), None)

    @cython.cfunc
    def leave(self, ring: Block, count: i64, are_dropped: bint) -> None:
        while self.totals and self.low < count + self.gone:
            self.forget_around(self.low)
            self.low += self.length(self.leaf_bits)
        self.gone += count if are_dropped else 0

    @cython.cfunc
    def will_change(self, ring: Block, first: i64) -> None:
        while self.totals and self.high > first + self.gone:
            self.high -= self.length(self.leaf_bits)
            self.forget_around(self.high)


@cython.cclass
class RunningTotal(KeyMemo):
    """Of the parts that subtract, over the items from index `first` up to `end`.

    It lies as in a cache. Unlike blocks, it never has to merge two large sketches.
    """

    queue: Queue
    words: Words
    first: i64
    end: i64

    def __init__(self, queue: Queue) -> None:
        self.queue = queue
        self.begin(0)

    @cython.cfunc
    def begin(self, index: i64) -> None:
        self.words = Words(TOTALS + self.queue.width, True)
        self.first = self.end = index

    @cython.cfunc
    def slide(self, ring: Block, first: i64, end: i64, time_limit: TimeLimit) -> None:
        if min(end, self.end) - first <= max(0, first - self.first) or end < self.first:
            self.begin(first)
        while self.first != first or self.end != end:
            if self.first < first:
                self.shift(ring, self.first, -1)
                self.first += 1
            elif self.first > first:
                self.first -= 1
                self.shift(ring, self.first, 1)
            elif self.end < end:
                self.shift(ring, self.end, 1)
                self.end += 1
            else:
                self.end -= 1
                self.shift(ring, self.end, -1)
            time_limit.keep(self.queue.items.weight(1))

    @cython.cfunc
    def is_too_many(self, count: i64) -> bint:
        return self.queue.items.weight(count) > MOST_UNDONE

    @cython.cfunc
    def shift(self, ring: Block, index: i64, sign: i64) -> None:
        self.queue.move_totals(self.words.at, ring, self.queue.items.place(ring, index), sign)

    @cython.cfunc
    def leave(self, ring: Block, count: i64, are_dropped: bint) -> None:
        if self.first < self.end and (count >= self.end or self.is_too_many(count - self.first)):
            self.begin(0)
        while self.first < min(count, self.end):
            self.shift(ring, self.first, -1)
            self.first += 1
        if are_dropped:
            self.first, self.end = max(0, self.first - count), max(0, self.end - count)

    @cython.cfunc
    def will_change(self, ring: Block, first: i64) -> None:
        if first < self.end and (first <= self.first or self.is_too_many(self.end - first)):
            self.begin(0)
        while self.end > first:
            self.end -= 1
            self.shift(ring, self.end, -1)

    @cython.cfunc
    def sealing(self, ring: Block, index: i64, sign: i64) -> None:
        if self.first <= index < self.end:
            self.shift(ring, index, sign)


@cython.cclass
class SortedUnits(KeyMemo):
    """For an open partial that is a list of values, which only grows. See `InOrder`."""

    monoid: InOrder
    given: list[Any]
    units: list[Any]  # its first ones, sorted
    stamps: list[Any]
    totals: list[Any]  # of none of them, and then of each further block

    def __init__(self, monoid: Any, given: list[Any]) -> None:
        self.monoid, self.given = monoid, given
        self.units, self.stamps, self.totals = [], [], [None]

    @cython.cfunc
    def sealed(self, time_limit: TimeLimit) -> Any:
        bits: i64 = LEAF_BITS
        for index in range(len(self.units), len(self.given)):
            stamp = self.given[index][:3]
            at: i64 = bisect_right(self.stamps, stamp)
            self.stamps.insert(at, stamp)
            self.units.insert(at, self.given[index])
            del self.totals[(at >> bits) + 1 :]
            time_limit.keep(1)
        total = self.totals[len(self.totals) - 1]
        for index in range((len(self.totals) - 1) << bits, len(self.units)):
            total = self.monoid.joined(total, self.units[index][3:])
            if (index + 1) >> bits == len(self.totals):
                self.totals.append(total)
                time_limit.keep(32)
        return total
