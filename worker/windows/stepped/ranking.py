"""Stepped windows under `sink.top`.

A step goes through its keys a group at a time, with no checkpoint inside a group. So only one
group's best rows are ever held, and they need not be stored.
"""

from __future__ import annotations

from typing import Any

import cython
from cython import longlong as i64

from worker.sliding.items import Items
from worker.windows.stepped.windows import SteppedWindows
from worker.windows.time.grid import Grid
from worker.windows.view import View
from worker.words.array import Words
from worker.words.word import value_of


@cython.cclass
class Ranking(SteppedWindows):
    group_of: Any  # a key's; None if all are one group
    groups: list[tuple[str, int]]  # the step's names and sizes, last first

    def __init__(
        self, views: list[View], items: Items, grids: list[Grid], pipeline: Any, group_of: Any
    ) -> None:
        super().__init__(views, items, grids, pipeline)
        self.group_of, self.groups = group_of, []

    @cython.cfunc
    def mark_of(self, key: str) -> str:
        group: str = "" if self.group_of is None else self.group_of(key)
        return group

    @cython.cfunc
    def order_step(self) -> None:
        if self.group_of is None:
            self.groups = [("", self.step.size)]
            return
        members: dict[str, Any] = {}
        ids: Words | None
        for index in range(self.step.size):
            group = self.mark_of(value_of(self.panes.key(self.step.at[index])))
            ids = members.get(group)
            if ids is None:
                ids = members[group] = Words()
            ids.append(self.step.at[index])
        self.step, self.groups = Words(), []
        for group in sorted(members):
            own: Words = members[group]
            for index in range(own.size):
                self.step.append(own.at[index])
            self.groups.append((group, own.size))
        self.groups.reverse()

    @cython.cfunc
    def visit_some(self, end: i64) -> i64:
        count: i64
        group, count = self.groups.pop()
        for _ in range(count):
            SteppedWindows.visit_some(self, end)
        for view in self.views:
            view.output.end_group()
        if end > self.passed:
            self.last_key = group
        return count
