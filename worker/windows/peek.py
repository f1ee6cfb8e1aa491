# cython: nonecheck=False
"""Totals one key of a store as if all its items had closed, and leaves the store as it was.

A total takes what it can from the queue of the key's rows, and the rest from memos.
"""

from __future__ import annotations

import cython
from cython import bint
from cython import longlong as i64

from worker.aggregates.subtracting import Sketch
from worker.sliding.memos import Blocks, RunningTotal
from worker.sliding.part import Part
from worker.sliding.queue import END, FIRST, GONE, TAIL, TOTALS, Queue
from worker.state.store.store import Store
from worker.windows.key_in_order import KeyInOrder, Streak
from worker.words.array import Words
from worker.words.word import Block, as_block, clear

# A weight: see `Items.weight`.
MOST_LENT = 4096  # items that are taken out of a running total for one answer, and put back


@cython.final
@cython.cclass
class Loan:
    """Makes a running total that of an answer for a moment. Subtracting is exact, so it leaves no
    trace."""

    queue: Queue
    cache: Block
    ring: Block
    unwanted: Words  # the places of items
    more: Words  # a row

    def __init__(self, queue: Queue) -> None:
        self.queue, self.unwanted, self.more = queue, Words(), Words(queue.width, True)

    @cython.cfunc
    def shift(self, sign: i64) -> None:
        for index in range(self.unwanted.size):
            self.queue.move_totals(self.cache, self.ring, self.unwanted.at[index], -sign)
        for part in self.queue.subtracted:
            if self.more.at[part.at] and sign > 0:
                part.subtracting.enter(self.cache, TOTALS + part.at, self.more.at, part.at)
            elif self.more.at[part.at]:
                part.subtracting.leave(self.cache, TOTALS + part.at, self.more.at, part.at)


@cython.final
@cython.cclass
class Peek(KeyInOrder):
    """The spare store has the same layout, so its queues can read the other's caches."""

    loans: list[Loan]
    used: list[Queue]

    def __init__(self, spare: Store) -> None:
        super().__init__(spare)
        self.loans, self.used = [], []

    @cython.cfunc
    def release(self) -> None:
        """After the totals that were gathered have been read."""
        while self.loans:
            loan: Loan = self.loans.pop()
            loan.shift(-1)
        while self.used:
            queue: Queue = self.used.pop()
            queue.release()

    @cython.cfunc
    def close(self) -> None:
        self.release()
        self.forget_key()

    @cython.cfunc
    def gather(self, queue: Queue, start: i64, end: i64, most: i64) -> None:
        """As `Queue.gather`, for the newest `most` items from the time `start` up to `end`."""
        streaks: list[Streak] = []
        streak: Streak
        for number in range(len(self.streaks) - 1, -1, -1):
            streak = self.streaks[number]
            last = self.items.first_among(streak.ring, end, streak.first, streak.end)
            first = self.items.first_among(streak.ring, start, max(streak.first, last - most), last)
            self.extend(streaks, streak.ring, first, last, streak.is_spare)
            most -= last - first
            if first > streak.first:
                break
        streaks.reverse()
        self.used.append(queue)
        streak = streaks[0] if len(streaks) == 1 else None  # type: ignore[assignment]
        if streak is not None and streak.end - streak.first <= (
            1 if self.items.panes else queue.few
        ):
            queue.recompute(streak.ring, streak.first, streak.end)
            return
        self.clear_parts(queue)
        if queue.stacked:
            self.total_stacked(queue, streaks)
        if queue.subtracted:
            self.total_subtracted(queue, streaks)

    @cython.cfunc
    def gather_latest(self, queue: Queue, start: i64) -> None:
        """For each part, the last item before the time `start` that has a value there."""
        items = self.items
        self.used.append(queue)
        self.clear_parts(queue)
        streak: Streak
        for part in queue.parts:
            for number in range(len(self.streaks) - 1, -1, -1):
                streak = self.streaks[number]
                index = items.first_among(streak.ring, start, streak.first, streak.end)
                while index > streak.first and not queue.gathered.at[part.at]:
                    index -= 1
                    item = items.place(streak.ring, index)
                    if streak.ring[item + part.source]:
                        queue.add([part], queue.gathered.at, 0, streak.ring, item)

    @cython.cfunc
    def condense(
        self, queue: Queue, first: i64, end: i64, like: Queue, into: Block, item: i64
    ) -> None:
        """Adds some of the store's items to one item, of the layout that the queue `like` reads."""
        self.time_limit.use()
        row = Words(queue.width, True)
        self.add(queue, queue.parts, row.at, first, end)
        for number in range(len(queue.parts)):
            part: Part = queue.parts[number]
            other: Part = like.parts[number]
            if row.at[part.at]:
                part.monoid.merge(into, item + other.source, row.at, part.at)

    @cython.cfunc
    def clear_parts(self, queue: Queue) -> None:
        clear(queue.gathered.at, 0, queue.width)
        for part in queue.parts:
            part.block, part.found = queue.gathered.at, part.at

    @cython.cfunc
    def total_stacked(self, queue: Queue, streaks: list[Streak]) -> None:
        into = queue.gathered.at
        for streak in streaks:
            if streak.is_spare:
                self.add_each(queue, queue.stacked, into, streak.ring, streak.first, streak.end)
            else:
                first = queue.add_known(into, self.ring, streak.first, streak.end)
                self.add(queue, queue.stacked, into, first, streak.end)

    @cython.cfunc
    def total_subtracted(self, queue: Queue, streaks: list[Streak]) -> None:
        """A running total gives the items from `first` up to `end`, if there is one."""
        own = [streak for streak in streaks if not streak.is_spare]
        loan: Loan | None = None
        first: i64 = 0
        end: i64 = 0
        if own:
            oldest: Streak = own[0]
            newest: Streak = own[len(own) - 1]
            first, end = oldest.first, newest.end
        if first < end and self.can_lend(queue, first, end):
            loan = Loan(queue)
            loan.cache = cache = as_block(self.ring[queue.word])
            first, end = cache[FIRST] - cache[GONE], cache[END] + cache[TAIL] - cache[GONE]
        elif self.is_busy and self.has_sketch(queue) and self.are_many(end - first):
            end -= self.items.panes  # the newest pane would have to leave it at each change
            total: RunningTotal | None = self.memos().get(queue)
            if total is None:
                total = self.memos()[queue] = RunningTotal(queue)
            total.slide(self.ring, first, end, self.time_limit)
            loan = Loan(queue)
            loan.cache = total.words.at
        else:
            first = end = 0
        into, parts = queue.gathered.at if loan is None else loan.more.at, queue.subtracted
        wanted_to = first
        for streak in streaks:
            if streak.is_spare:
                self.add_each(queue, parts, into, streak.ring, streak.first, streak.end)
                continue
            self.add(queue, parts, into, streak.first, min(streak.end, first))
            self.add(queue, parts, into, max(streak.first, end), streak.end)
            self.leave_out(loan, wanted_to, min(streak.first, end))
            wanted_to = max(wanted_to, streak.end)
        self.leave_out(loan, wanted_to, end)
        if loan is not None:
            loan.ring = self.ring
            loan.shift(1)
            self.loans.append(loan)
            for part in parts:
                part.block, part.found = loan.cache, TOTALS + part.at

    @cython.cfunc
    def leave_out(self, loan: Loan | None, first: i64, end: i64) -> None:
        for index in range(first, end):
            loan.unwanted.append(self.items.place(self.ring, index))  # type: ignore[union-attr]

    @cython.cfunc
    def can_lend(self, queue: Queue, first: i64, end: i64) -> bint:
        """Whether the running total of the key's rows is near enough to that range."""
        if not self.ring[queue.word]:
            return False
        cache = as_block(self.ring[queue.word])
        apart = abs(first + cache[GONE] - cache[FIRST])
        if self.has_sketch(queue):
            apart += abs(end + cache[GONE] - cache[END] - cache[TAIL])
        return self.items.weight(apart) <= MOST_LENT and 2 * apart < end - first

    @cython.cfunc
    def has_sketch(self, queue: Queue) -> bint:
        found = False
        for part in queue.subtracted:
            found = found or isinstance(part.monoid, Sketch)
        return found

    @cython.cfunc
    def add(self, queue: Queue, parts: list[Part], into: Block, first: i64, end: i64) -> None:
        """Adds some of the store's items to a row."""
        if not self.is_busy or end - first <= queue.few:
            self.add_each(queue, parts, into, self.ring, first, end)
        else:
            name = queue, parts is queue.stacked
            blocks: Blocks | None = self.memos().get(name)
            if blocks is None:
                blocks = self.memos()[name] = Blocks(queue, parts)
            blocks.add(into, self.ring, first, end, self.time_limit)
            self.time_limit.use()

    @cython.cfunc
    def add_each(
        self, queue: Queue, parts: list[Part], into: Block, ring: Block, first: i64, end: i64
    ) -> None:
        for index in range(first, end):
            queue.add_sealed(parts, into, ring, self.items.place(ring, index))
