# cython: nonecheck=False
"""An event's time, from its field or from its record's timestamp."""

from __future__ import annotations

from datetime import UTC
from typing import Any, Final

import cython
from cython import bint
from cython import longlong as i64

from worker.base.errors import Rejected
from worker.base.time_bounds import NEVER
from worker.engine.plan.plan import Plan
from worker.engine.records import UNSTAMPED, Record
from worker.expressions.scope import Scope
from worker.words.times import YEAR_2000, TimeScanner
from worker.words.word import Block, value_of

END_OF_TIME: Final = 1 << 49  # a producer can set any timestamp at all


@cython.final
@cython.cclass
class EventTime:
    plan: Any
    field: i64  # its position, or -1
    scanner: TimeScanner
    max_ahead: i64
    doubts: bint  # whether the operator may yet be told of an odd time
    previous: i64  # the last event's time, which settles a local time that occurs twice
    scope: Scope  # is told of it, for the times that expressions read

    def __init__(self, plan: Plan) -> None:
        self.plan, time = plan, plan.shape.time
        self.field = -1 if time.field is None else plan.shape.position(time.field)
        self.scanner = plan.time_reader.scanner
        self.max_ahead, self.doubts = time.max_ahead, True
        self.previous, self.scope = NEVER, plan.shape.scope

    @cython.cfunc
    def read(self, record: Record, fields: Block, now: i64) -> i64:
        time: i64
        if self.field < 0:
            time = self.timestamp(record, -END_OF_TIME)
            if time == -END_OF_TIME:
                raise Rejected("bad_time", "the record has no timestamp; set time.field")
            return time
        value = fields[self.field]
        time = self.scanner.read(value)
        if time == NEVER:
            time = self.plan.time_reader.read(value_of(value), self.previous)
        if self.doubts and not YEAR_2000 <= time <= now + self.max_ahead:
            self.doubts = self.plan.advice.odd_time(value_of(value))
        if time <= now + self.max_ahead:  # one from the future would mislead those that follow
            self.previous = self.scope.previous = time
        return time

    def save(self) -> int | None:
        """None where it could settle nothing."""
        return None if self.previous == NEVER or self.scope.zone is UTC else self.previous

    def load(self, saved: int | None) -> None:
        self.previous = NEVER if saved is None else saved

    @cython.cfunc
    def timestamp(self, record: Record, default: i64) -> i64:
        if record._timestamp == UNSTAMPED:
            return default
        return max(-END_OF_TIME, min(record._timestamp, END_OF_TIME))
