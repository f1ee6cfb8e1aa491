"""The one place that keeps a window from writing a row twice.

A row may exist already for two reasons. In a rebuild, an earlier run wrote it. And windows that
share a store go on from the least of their stored positions, which can differ after a change to
the pipeline file, so the others meet rows of their own again.
"""

from __future__ import annotations

from typing import Any

import cython
from cython import bint
from cython import longlong as i64

from worker.base.time_bounds import NEVER
from worker.engine.plan.stores import WindowPlan
from worker.engine.rows.already_written import AlreadyWritten, last_written
from worker.windows.gate import REVISE, SKIP, WRITE, Gate
from worker.windows.positions import EventPosition, event_position, step_position
from worker.words.word import Block


@cython.cclass
class WindowGate(Gate):
    window: Any
    label: str
    at_once: bint
    position_in: Any  # reads its kind of progress
    already_written: Any  # in a rebuild; or else None
    repeats: set[Any]  # numbers of `at_once` events. No checkpoint falls between one and its row.
    # Its stored progress and the position there, until its store is that far again; or else None.
    stored: Any
    position: Any

    def __init__(self, window: WindowPlan, is_shut: bool) -> None:
        super().__init__()
        self.window, self.label, self.is_shut = window, window.outline.label, is_shut
        self.at_once, self.repeats = window.definition.at_once, set()
        self.position_in = step_position if window.definition.every else event_position
        self.already_written = self.stored = self.position = None
        self.reconsider()

    def reconsider(self) -> None:
        self.is_open = not self.is_shut and self.already_written is None and self.position is None

    def shut(self) -> None:
        self.is_shut = True
        self.reconsider()

    def follow(self, written: AlreadyWritten | None) -> None:
        """As a rebuild begins, and with None as it ends."""
        self.already_written = written
        self.written_to = last_written(written.rebuild.written, self.label) if written else NEVER
        self.reconsider()

    def skip_to(self, progress: list[Any] | None) -> None:
        self.stored, self.position = progress, progress and self.position_in(progress)
        self.reconsider()

    def furthest(self, progress: list[Any]) -> list[Any]:
        """What to store for the window, if its store has made that progress."""
        if self.position is not None and self.position <= self.position_in(progress):
            self.skip_to(None)
        if self.position is None:
            return progress
        # The first two entries give the position. For these kinds, the rest describe the store.
        if self.window.definition.every or self.at_once:
            return [*self.stored[:2], *progress[2:]]
        return list(self.stored)

    @cython.cfunc
    def passed_by(self, mark: str) -> i64:
        if self.position is None:
            return NEVER
        passed: i64 = self.position.passed
        if self.position.has_begun_next and mark <= self.position.last_key:
            passed = self.window.grid.end_after(passed)
        return passed

    @cython.cfunc
    def fate_of_step(self, key: str, end: i64, mark: str, is_owed: bint) -> i64:
        written = self.already_written
        exists, is_revised = written.judge_step(self.window, self.label, key, end, mark, is_owed)
        return REVISE if is_revised else SKIP if exists else WRITE

    @cython.cfunc
    def revises_stragglers(self) -> bint:
        return self.already_written is not None

    @cython.cfunc
    def lets_event(self, key: str, turn: i64, origin: i64, arrival: i64, cursor: Block) -> bint:
        if self.at_once and arrival in self.repeats:
            self.repeats.remove(arrival)
            return False
        if self.position is not None and self.has_passed(cursor):
            return False
        return self.at_once or not self.was_written(key, turn, origin, arrival)

    @cython.cfunc
    def renumber(self, key: str, turn: i64, origin: i64, arrival: i64, number: i64) -> None:
        if self.was_written(key, turn, origin, arrival):
            self.repeats.add(number)

    @cython.cfunc
    def has_passed(self, cursor: Block) -> bint:
        return bool(EventPosition(cursor[0], cursor[1], cursor[2]) <= self.position)

    @cython.cfunc
    def was_written(self, key: str, turn: i64, origin: i64, arrival: i64) -> bint:
        if turn > self.written_to:
            return False
        return bool(self.already_written.has_event_row(self.label, key, turn, origin, arrival))
