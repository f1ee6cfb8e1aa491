"""A key's rows as of a moment, whether or not any row is due."""

from __future__ import annotations

from typing import Any

import cython
from cython import bint
from cython import longlong as i64

from worker.engine.plan import Plan
from worker.engine.windowing import Windowing
from worker.times import NEVER
from worker.windows.view import View
from worker.windows.window import WindowSet


@cython.final
@cython.cclass
class Answerer:
    """Has windows of its own, which write no rows but answers.

    `replay --at` gives them all the events, in order. A worker copies one key at a time into them,
    so that asking leaves its own windows as they were.
    """

    windowing: Any
    sets: list[WindowSet]  # all that have keys
    # For the whole key, and for each roll-up: its windows in the file's order, and their sets.
    views: dict[Any, list[View]]
    homes: dict[Any, list[WindowSet]]

    def __init__(self, plan: Plan, hidden: frozenset[str] = frozenset()) -> None:
        """The answers lack the `hidden` columns."""
        self.windowing = Windowing(plan, False, False, hidden)
        self.sets, self.views, self.homes = self.windowing.keyed, {}, {}
        order = list(plan.pipeline.windows)
        for window in sorted(plan.all_windows, key=lambda each: order.index(each.name)):
            part = window.outline.rollup
            self.views.setdefault(part, []).append(self.windowing.views[window.id])
            self.homes.setdefault(part, []).append(self.windowing.set_of[window.id])

    @cython.ccall
    def answer(self, key: str, part: Any, as_of: i64) -> i64:
        """Adds its rows to those for `take`, and gives how many. No event may be after `as_of`."""
        views: list[View] = self.views[part]
        homes: list[WindowSet] = self.homes[part]
        count: i64 = 0
        for index in range(len(views)):
            count += homes[index].answer(views[index], key, as_of)
        return count

    def take(self) -> list[bytes]:
        answers: list[bytes] = self.windowing.take_answers()
        return answers

    def ask(
        self, partitions: list[Any], keys: list[Any], now: int
    ) -> list[tuple[bool, int, list[bytes]]]:
        """For each key and its roll-up: whether any partition has it, its `as_of`, and its rows.

        A partition is its windows and the time that they have reached. Where no time is known,
        `as_of` is NEVER and the rows have `now`.
        """
        sets = [(own.keyed, own, reached) for own, reached in partitions]
        # A key that has expired is empty by the latest of their times, and maybe not before.
        latest = max(partitions, key=lambda each: each[1])
        found, copied = [], None
        for key, part in keys:
            newest: i64 = NEVER
            own, reached = latest
            for keyed, windowing, time in sets:
                if (seen := self.newest_in(keyed, key)) > newest:
                    newest, own, reached = seen, windowing, time
            if own is not copied:
                self.windowing.lack_as(copied := own)
            as_of = max(reached, newest)
            self.copy(own.keyed, key, newest != NEVER)
            found.append(
                (newest != NEVER, as_of, self.answer(key, part, now if as_of == NEVER else as_of))
            )
            self.forget(key)
        for windows in self.sets:
            windows.clear()
        rows, answers = self.take(), []
        first: i64 = 0
        for is_known, as_of, count in found:
            answers.append((is_known, as_of, rows[first : first + count]))
            first += count
        return answers

    @cython.cfunc
    def newest_in(self, sets: list[WindowSet], key: str) -> i64:
        newest = NEVER
        for windows in sets:
            id = windows.store.find(key)
            if id >= 0:
                newest = max(newest, NEVER + 1, windows.newest_time(id))
        return newest

    @cython.cfunc
    def copy(self, sets: list[WindowSet], key: str, is_known: bint) -> None:
        for index in range(len(sets) if is_known else 0):
            self.sets[index].copy_key(sets[index], key)

    @cython.cfunc
    def forget(self, key: str) -> None:
        for windows in self.sets:
            id = windows.store.find(key)
            if id >= 0:
                windows.store.forget(id)
