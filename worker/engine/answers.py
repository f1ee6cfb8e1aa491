"""A key's rows as of a moment, whether or not any row is due."""

from __future__ import annotations

from typing import Any

import cython
from cython import longlong as i64

from worker.base.time_bounds import NEVER
from worker.engine.partition_windows import PartitionWindows
from worker.engine.plan.plan import Plan
from worker.sliding.memos import TimeLimit, Unfinished
from worker.windows.view import View
from worker.windows.window import WindowSet
from worker.words.array import Words, held
from worker.words.word import Word


@cython.final
@cython.cclass
class Answerer:
    """Has windows of its own, which write no rows but answers.

    `replay --at` gives them all the events, in order. A worker's own windows stay as they are:
    these peek at one of their keys at a time.
    """

    windowing: Any
    sets: list[WindowSet]  # all that have keys
    # For the whole key, and for each roll-up: its windows in the file's order, and their sets.
    views: dict[Any, list[View]]
    homes: dict[Any, list[WindowSet]]
    event: Words  # the values of the event that is asked about, of which answers show some

    def __init__(self, plan: Plan) -> None:
        self.windowing = PartitionWindows(plan, False, False, True)
        self.event = Words(plan.packed.width, True)
        self.sets, self.views, self.homes = self.windowing.keyed, {}, {}
        order = list(plan.pipeline.windows)
        for window in sorted(plan.all_windows, key=lambda each: order.index(each.name)):
            part = window.outline.rollup
            self.views.setdefault(part, []).append(self.windowing.views[window.id])
            self.homes.setdefault(part, []).append(self.windowing.set_of[window.id])

    @cython.cfunc
    def answer(self, key: Word, part: Any, as_of: i64) -> i64:
        """Adds its rows to those for `take`, and gives how many. No event may be after `as_of`."""
        views: list[View] = self.views[part]
        homes: list[WindowSet] = self.homes[part]
        count: i64 = 0
        for index in range(len(views)):
            views[index].output.copy_fields(self.event.at, 0)
            count += homes[index].answer(views[index], key, as_of)
        return count

    def take(self) -> list[bytes]:
        answers: list[bytes] = self.windowing.take_answers()
        return answers

    def ask(
        self, partitions: list[Any], keys: list[Any], now: int, spent: Any = float
    ) -> list[tuple[bool, int, list[bytes]]]:
        """For each key and its roll-up: whether any partition has it, its `as_of`, and its rows.

        A partition is its windows and the time that they have reached. Where no time is known,
        `as_of` is NEVER and the rows have `now`.

        It stops once `spent()` gives 1 or more, and so may answer only the first keys, or none.
        Asking again for the rest goes on from there.
        """
        sets = [(own.keyed, own, reached) for own, reached in partitions]
        for keyed, _, _ in sets:
            for each in keyed:
                while each.store_deferred():
                    if spent() >= 3:  # a busy loop defers more between any two tries
                        return []
        # A key that has expired is empty by the latest of their times, and maybe not before.
        latest = max(partitions, key=lambda each: each[1])
        answers, copied, time_limit = [], None, TimeLimit(spent)
        for text, part in keys:
            asked = held(text)
            key = asked.at[0]
            newest: i64 = NEVER
            own, reached = latest
            for keyed, windowing, time in sets:
                if (seen := self.newest_in(keyed, key)) > newest:
                    newest, own, reached = seen, windowing, time
            if own is not copied:
                self.windowing.lack_as(copied := own)
            as_of = max(reached, newest)
            try:
                self.peek(own.keyed, key, part, now if as_of == NEVER else as_of, time_limit)
            except Unfinished:
                break
            finally:
                rows = self.take()
            answers.append((newest != NEVER, as_of, rows))
            if spent() >= 1:
                break
        return answers

    @cython.cfunc
    def newest_in(self, sets: list[WindowSet], key: Word) -> i64:
        newest = NEVER
        for windows in sets:
            id = windows.store.find(key)
            if id >= 0:
                newest = max(newest, NEVER + 1, windows.newest_time(id))
        return newest

    @cython.cfunc
    def peek(
        self, sets: list[WindowSet], key: Word, part: Any, as_of: i64, time_limit: TimeLimit
    ) -> i64:
        """As `answer`, for a key of other windows. It leaves out their events after `as_of`."""
        views: list[View] = self.views[part]
        homes: list[WindowSet] = self.homes[part]
        count: i64 = 0
        try:
            for index in range(len(sets)):
                self.sets[index].peek.until = as_of + 1
                self.sets[index].open_key(sets[index], key, time_limit)
            for index in range(len(views)):
                views[index].output.copy_fields(self.event.at, 0)
                count += homes[index].answer_peeking(views[index], key, as_of)
        finally:
            for windows in self.sets:
                windows.peek.close()
        return count
