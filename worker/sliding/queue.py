# cython: nonecheck=False
"""The totals of a range of items that slides along a ring.

One Queue serves every key. What it has worked out for a key is that key's *cache*: a block that may
be dropped at any time, and is built again from the items. A range of a few items has no cache.

Slots that subtract exactly keep a running total there. The others are left to a subclass.

The subclass can't take an event out of order. So once a key has had such a straggler, its newest
events stay out of the subclass for a while, in a *tail* with one total. The next straggler then
costs at most the tail's length, which follows how late they come and not the length of the range.
"""

from __future__ import annotations

from typing import Final, final

import cython
from cython import bint
from cython import longlong as i64

from worker.aggregates.subtracting import Subtracting
from worker.sliding.items import WINDOWS, Items, Slot
from worker.sliding.part import Part
from worker.words.array import Words
from worker.words.word import (
    Block,
    as_block,
    as_word,
    clear,
    free_block,
    int_word,
    new_block,
    prefetch_value,
)

# A cache counts items by number: their index in the ring, plus GONE.
GONE: Final = 0
FIRST: Final = 1
END: Final = 2
CELLS: Final = 3  # a block of ROOM rows of stacked partials, or 0
ROOM: Final = 4
TAIL: Final = 5  # how many events follow END
LAG: Final = 6  # the tail is kept between this long and twice that; 0 before any straggler
OWN: Final = 7  # four plain words for the subclass
# A row of all the partials, stacked ones first. Then a row of those for the subclass and, with a
# LAG, one for the tail.
TOTALS: Final = 11

NO_CELL: Final = -1  # TOTALS alone is the total
UNKNOWN: Final = -2


@cython.cclass
class Queue:
    items: Items
    word: i64  # where a ring keeps its cache
    window: i64  # its bit among a pane's WINDOWS
    few: i64
    parts: list[Part]  # of every slot that it serves, in the order given
    stacked: list[Part]
    subtracted: list[Part]
    stack_width: i64
    width: i64
    tail_total: i64  # where it is in a cache
    listed: Words  # values of the few events in hand, which are only lent
    gathered: Words  # a row, and then the value 1, for the parts that count every item

    def __init__(self, items: Items, slots: list[Slot], word: int, window: int, few: int) -> None:
        self.items, self.word, self.window, self.few = items, word, window, few
        self.stacked, self.subtracted, self.width = [], [], 0
        parts = {}
        for subtracts in (False, True):
            self.stack_width = self.width
            for slot in slots:
                if isinstance(slot.monoid, Subtracting) == subtracts:
                    parts[slot] = Part(items, slot, self.width)
                    (self.subtracted if subtracts else self.stacked).append(parts[slot])
                    self.width += slot.monoid.width
        self.parts = [parts[slot] for slot in slots]
        self.tail_total = TOTALS + self.width + self.stack_width
        self.gathered, self.listed = Words(self.width + 1, True), Words(few)
        self.gathered.at[self.width] = int_word(1)

    # A subclass keeps the total of the stacked parts.

    @cython.cfunc
    def push(self, cache: Block, ring: Block, item: i64) -> None:
        """Takes the item at END, and moves END on."""
        raise NotImplementedError

    @cython.cfunc
    def pop(self, cache: Block) -> None:
        """Moves FIRST on."""
        raise NotImplementedError

    @cython.cfunc
    def oldest_cell(self, cache: Block, ring: Block) -> i64:
        """The place in CELLS of the row that makes the total with TOTALS, or -1 for none."""
        raise NotImplementedError

    @cython.cfunc
    def known_cell(self, cache: Block, number: i64) -> i64:
        """As `oldest_cell`, for the total from that item on. UNKNOWN if that would take work."""
        return UNKNOWN

    @cython.cfunc
    def amend(self, cache: Block, ring: Block, number: i64, extra: i64, is_new: bint) -> bint:
        """See `will_merge`. False if the cache must be built again."""
        return False

    @final
    @cython.cfunc
    def gather(self, ring: Block, start: i64, least: i64, end: i64) -> None:
        """Totals the items from index `least` up to `end` that are not before the time `start`.

        Each part then says where its total is, until `release`. For one key, no bound may go back.
        """
        items, first = self.items, end
        if ring[self.word]:
            cache = as_block(ring[self.word])
            first = max(least, cache[FIRST] - cache[GONE])
            while first < end and items.time(ring, first) < start:
                first += 1
            self.pop_to(ring, first)
        else:
            while first > least and items.time(ring, first - 1) >= start:
                first -= 1
        if ring[self.word] or end - first > self.few:
            self.read_cache(ring, self.push_to(ring, first, end))
        elif items.folded:
            self.recompute(ring, first, end)
        else:
            self.read_events(ring, first, end)

    @final
    @cython.cfunc
    def end_at(self, ring: Block, time: i64, count: i64) -> i64:
        """For `gather`: how many of the first `count` items are before the time."""
        if not ring[self.word]:
            return self.items.first_from(ring, time, count)
        cache = as_block(ring[self.word])
        end = cache[END] + cache[TAIL] - cache[GONE]
        while end < count and self.items.time(ring, end) < time:
            end += 1
        return end

    @final
    @cython.cfunc
    def add_known(self, into: Block, ring: Block, first: i64, end: i64) -> i64:
        """Adds to a row of stacked partials the items from index `first` on, if the cache has their
        total and ends by `end`. Gives the index after the last of them. It changes no cache."""
        if not ring[self.word]:
            return first
        cache = as_block(ring[self.word])
        number, last = first + cache[GONE], cache[END] + cache[TAIL] - cache[GONE]
        is_within = cache[FIRST] <= number < cache[END] and last <= end
        cell = self.known_cell(cache, number) if is_within else UNKNOWN
        if cell == UNKNOWN:
            return first
        if cell != NO_CELL:
            self.join(into, 0, as_block(cache[CELLS]), cell)
        self.join(into, 0, cache, TOTALS)
        if cache[TAIL]:
            self.join(into, 0, cache, self.tail_total)
        return last

    @final
    @cython.cfunc
    def read_events(self, ring: Block, first: i64, end: i64) -> None:
        """As `recompute`, for at most `few` events."""
        items, listed = self.items, self.listed.at
        for part in self.parts:
            part.block, part.found = self.gathered.at, part.at
            count: i64 = 0
            for index in range(first, end):
                event = items.place(ring, first + end - 1 - index if part.backwards else index)
                if part.distinct is not None and ring[event + part.source]:
                    listed[count], count = ring[event + part.source], count + 1
                    prefetch_value(listed[count - 1])
                elif part.always or ring[event + part.source]:
                    stamp = items.stamp_of(ring, event)
                    part.monoid.fold(part.block, part.at, ring, event + part.source, stamp)
            if part.distinct is not None:
                part.block[part.at] = part.distinct.total_of_few(listed, count)

    @final
    @cython.cfunc
    def recompute(self, ring: Block, first: i64, end: i64) -> None:
        """As `gather`, for any range, at a cost that follows its length. It changes no cache."""
        item = self.items.place(ring, first)
        alone = end - first == 1 and self.items.folded and self.sees(ring, item)
        for part in self.parts:
            part.block = ring if alone else self.gathered.at
            part.found = item + part.source if alone else part.at
        if not alone:
            for index in range(first, end):
                self.add(self.parts, self.gathered.at, 0, ring, self.items.place(ring, index))

    @final
    @cython.cfunc
    @cython.inline
    def release(self) -> None:
        clear(self.gathered.at, 0, self.width)

    @final
    @cython.cfunc
    def will_drop(self, ring: Block, count: i64) -> None:
        """Hears that the ring's oldest items are about to go."""
        self.pop_to(ring, count)
        if ring[self.word]:
            as_block(ring[self.word])[GONE] += count

    @final
    @cython.cfunc
    def will_merge(self, ring: Block, index: i64, extra: i64, is_new: bint) -> None:
        """Hears that the pane at `extra` is about to join one, which may be new and empty."""
        if not ring[self.word]:
            return
        cache, item = as_block(ring[self.word]), self.items.place(ring, index)
        number = index + cache[GONE]
        if number < cache[FIRST]:
            cache[GONE] -= is_new
        elif number < cache[END]:
            cache[END] += is_new
            if not self.amend(cache, ring, number, extra if self.sees(ring, item) else -1, is_new):
                self.drop_cache(ring)
            elif self.sees(ring, item):
                for part in self.subtracted:
                    if ring[extra + part.source]:
                        old, more = item + part.source, extra + part.source
                        part.subtracting.grow(cache, TOTALS + part.at, ring, old, more)

    @cython.cfunc
    def take_straggler(self, ring: Block, index: i64) -> None:
        """Hears that an event has been put among the closed ones, at that index."""
        if not ring[self.word]:
            return
        cache, event = as_block(ring[self.word]), self.items.place(ring, index)
        number, end = index + cache[GONE], cache[END] + cache[TAIL]
        lag = max(2 * (end - number), cache[LAG] - (cache[LAG] >> 3))
        if number < cache[FIRST]:
            cache[GONE] -= 1
        elif number >= end:
            return
        elif not self.stacked:  # so order does not matter
            self.move_totals(cache, ring, event, 1)
            self.push(cache, ring, event)
        elif number < cache[END]:
            first, end = cache[FIRST] - cache[GONE], end - cache[GONE]
            self.drop_cache(ring)
            self.new_cache(ring, first, lag)
            self.push_to(ring, first, end + 1)
        else:
            cache[TAIL], cache[LAG] = cache[TAIL] + 1, lag
            self.move_totals(cache, ring, event, 1)
            self.add(self.stacked, cache, self.tail_total, ring, event)
            for part in self.stacked:
                if not part.monoid.commutative and ring[event + part.source]:
                    self.total_tail(cache, ring)
                    break

    @final
    @cython.cfunc
    def new_cache(self, ring: Block, first: i64, lag: i64) -> None:
        cache = new_block(self.tail_total + (self.stack_width if lag else 0))
        ring[self.word], cache[GONE], cache[LAG] = as_word(cache), -first, lag

    @final
    @cython.cfunc
    def drop_cache(self, ring: Block) -> None:
        if ring[self.word]:
            cache = as_block(ring[self.word])
            ring[self.word] = 0
            self.replace_cells(cache, 0, 0)
            clear(cache, TOTALS, self.width + self.stack_width * (2 if cache[LAG] else 1))
            free_block(cache)

    @final
    @cython.cfunc
    def pop_to(self, ring: Block, first: i64) -> None:
        if not ring[self.word]:
            return
        cache = as_block(ring[self.word])
        if first + cache[GONE] >= cache[END]:
            self.drop_cache(ring)
            return
        while cache[FIRST] < first + cache[GONE]:
            if self.subtracted:
                self.move_totals(
                    cache, ring, self.items.place(ring, cache[FIRST] - cache[GONE]), -1
                )
            self.pop(cache)

    @final
    @cython.cfunc
    def push_to(self, ring: Block, first: i64, end: i64) -> Block:
        """Gives the cache, which starts at `first` if it is new."""
        if not ring[self.word]:
            self.new_cache(ring, first, 0)
        cache = as_block(ring[self.word])
        while cache[END] + cache[TAIL] < end + cache[GONE]:
            item = self.items.place(ring, cache[END] + cache[TAIL] - cache[GONE])
            if self.subtracted:
                self.move_totals(cache, ring, item, 1)
            if cache[LAG]:
                self.add(self.stacked, cache, self.tail_total, ring, item)
                cache[TAIL] += 1
            else:
                self.push(cache, ring, item)
        if cache[TAIL]:
            self.shorten_tail(cache, ring)
        return cache

    @final
    @cython.cfunc
    def shorten_tail(self, cache: Block, ring: Block) -> None:
        """It is never more than half of the range, since no event can leave from it."""
        lag = min(cache[LAG], (cache[END] + cache[TAIL] - cache[FIRST]) >> 2)
        if cache[TAIL] > 2 * lag:
            while cache[TAIL] > lag:
                self.push(cache, ring, self.items.place(ring, cache[END] - cache[GONE]))
                cache[TAIL] -= 1
            self.total_tail(cache, ring)

    @final
    @cython.cfunc
    def total_tail(self, cache: Block, ring: Block) -> None:
        clear(cache, self.tail_total, self.stack_width)
        first = cache[END] - cache[GONE]
        for index in range(first, first + cache[TAIL]):
            self.add(self.stacked, cache, self.tail_total, ring, self.items.place(ring, index))

    @final
    @cython.cfunc
    def read_cache(self, ring: Block, cache: Block) -> None:
        for part in self.parts:
            part.block, part.found = cache, TOTALS + part.at
        cell = self.oldest_cell(cache, ring) if self.stacked else -1
        if cell >= 0:
            self.join(self.gathered.at, 0, as_block(cache[CELLS]), cell)
        if cell >= 0 or cache[TAIL]:
            self.join(self.gathered.at, 0, cache, TOTALS)
            if cache[TAIL]:
                self.join(self.gathered.at, 0, cache, self.tail_total)
            for part in self.stacked:
                part.block, part.found = self.gathered.at, part.at

    @final
    @cython.cfunc
    def move_totals(self, cache: Block, ring: Block, item: i64, sign: i64) -> None:
        """Has an item enter the running totals, or leave them."""
        if self.sees(ring, item):
            for part in self.subtracted:
                block, source = ring, item + part.source
                if part.always:
                    block, source = self.gathered.at, self.width
                if block[source] and not self.items.folded:
                    part.subtracting.move_value(cache, TOTALS + part.at, block, source, sign)
                elif block[source] and sign > 0:
                    part.subtracting.enter(cache, TOTALS + part.at, block, source)
                elif block[source]:
                    part.subtracting.leave(cache, TOTALS + part.at, block, source)

    @final
    @cython.cfunc
    def sees(self, ring: Block, item: i64) -> bint:
        return not self.items.panes or ring[item + WINDOWS] & self.window != 0

    @final
    @cython.cfunc
    def add(self, parts: list[Part], into: Block, row: i64, ring: Block, item: i64) -> None:
        """Adds an item to a row."""
        items = self.items
        if not items.folded:
            stamp = items.stamp_of(ring, item)
            for part in parts:
                if part.always or ring[item + part.source]:
                    part.monoid.fold(into, row + part.at, ring, item + part.source, stamp)
        elif self.sees(ring, item):
            for part in parts:
                if ring[item + part.source]:
                    part.monoid.merge(into, row + part.at, ring, item + part.source)

    @final
    @cython.cfunc
    def add_sealed(self, parts: list[Part], into: Block, ring: Block, item: i64) -> None:
        """As `add`, for an item that may be a pane which has not closed."""
        self.add(parts, into, 0, ring, item)
        if self.items.panes:
            for part in parts:
                if into[part.at] and not part.monoid.commutative:
                    part.monoid.seal(into, part.at, True)

    @final
    @cython.cfunc
    def join(self, into: Block, row: i64, other: Block, newer: i64) -> None:
        """Adds one row of stacked partials to another."""
        for part in self.stacked:
            if other[newer + part.at]:
                part.monoid.merge(into, row + part.at, other, newer + part.at)

    @final
    @cython.cfunc
    def replace_cells(self, cache: Block, cells: i64, room: i64) -> None:
        if cache[CELLS]:
            clear(as_block(cache[CELLS]), 0, cache[ROOM] * self.stack_width)
            free_block(as_block(cache[CELLS]))
        cache[CELLS], cache[ROOM] = cells, room
