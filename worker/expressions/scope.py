"""What a pipeline's expressions use besides their values, and the limit on what they may make."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from datetime import tzinfo
from typing import Any, Final

import cython
from cython import bint
from cython import longlong as i64

from worker.base.errors import Rejected
from worker.base.repeated_hour import nearer_reading
from worker.base.time_bounds import NEVER
from worker.base.values import Unusable, as_number
from worker.expressions.operands import Operand

ROOM: Final = 64 << 20  # for one record or row, in characters
LONGEST_TEXT: Final = 16 << 20


@cython.final
@cython.cclass
class Scope:
    zone: Any
    read_time: Any  # a TimeReader, for time.field; it raises Rejected, as does the next
    parse_json: Any
    mistaken_time: Any  # says what else a value probably is, when it lands in an unlikely year
    tables: Any  # each is a dict by key
    room: i64
    moment: i64  # as of which tables are read; negative if there is none
    early: Any  # by table: the records and rows that were older than all of a key's versions
    _turn: i64  # numbers the records and rows
    _early_turns: dict[str, int]  # by table: the last of them that was counted
    previous: i64  # the time of the partition's last event; NEVER while no record is in hand
    unusable: Any  # by an expression's place: how many values it could not use
    problems: dict[Any, Any]  # by operand: the first of those since these were last taken
    doubts: dict[Any, str]  # likewise, by operand and kind: warnings about values that were used
    has_news: bint  # something has been noted of the record in hand, which a warning should name
    _event: i64  # numbers the events and rows
    _excused: i64  # the last of them that nothing need be said about
    _counted: dict[Any, int]  # by operand: the last of them that was counted

    def __init__(
        self,
        zone: tzinfo,
        read_time: Any,
        mistaken_time: Callable[[Any, str], tuple[str, bool] | None],
        parse_json: Callable[[bytes], Any],
        tables: Mapping[str, dict[str, Any]],
    ) -> None:
        self.zone, self.read_time, self.parse_json = zone, read_time, parse_json
        self.tables, self.room, self.previous = tables, ROOM, NEVER
        self.moment, self.early, self._turn, self._early_turns = NEVER, Counter(), 0, {}
        self.mistaken_time = mistaken_time
        self.unusable, self.problems, self.doubts = Counter(), {}, {}
        self.has_news = False
        self._event, self._excused, self._counted = 0, -1, {}

    @cython.cfunc
    @cython.inline
    def begin(self, moment: i64) -> None:
        """Before each record or row."""
        self.room, self.moment = ROOM, moment
        self._turn += 1
        self._event += 1

    @cython.cfunc
    @cython.inline
    def begin_element(self) -> None:
        """Before each of a record's several events."""
        self._event += 1

    @cython.cfunc
    @cython.inline
    def excuse_event(self) -> None:
        """The event in hand is unwanted, so it may hold anything."""
        self._excused = self._event

    @cython.ccall
    def note_unusable(self, operand: Any, problem: Any) -> None:
        """It counts once for an event, however often the expression reads it."""
        if self._excused != self._event and self._counted.get(operand) != self._event:
            self._counted[operand] = self._event
            self.unusable[operand.place] += 1
            self.has_news |= operand not in self.problems
            self.problems.setdefault(operand, problem)

    def note_doubt(self, operand: Operand, warning: str, kind: str = "") -> None:
        self.has_news |= (operand, kind) not in self.doubts
        self.doubts.setdefault((operand, kind), warning)

    def take_findings(self) -> tuple[dict[Any, Any], dict[Any, str]]:
        """The problems and the doubts."""
        findings, self.problems, self.doubts = (self.problems, self.doubts), {}, {}
        return findings

    @cython.cfunc
    def note_early(self, table: str) -> None:
        if self._early_turns.get(table) != self._turn:
            self._early_turns[table] = self._turn
            self.early[table] += 1

    @cython.ccall
    def spend(self, amount: i64) -> None:
        """Called before the work, by every function whose result can outgrow its arguments."""
        self.room -= amount
        if self.room < 0:
            limit = f"the limit of {ROOM >> 20} MiB for a record or row"
            raise Rejected("too_large", f"concat, replace, split and parse_json went past {limit}")

    @cython.ccall
    def check_length(self, length: i64) -> None:
        if length > LONGEST_TEXT:
            limit = f"the limit of {LONGEST_TEXT >> 20} MiB"
            raise Rejected("too_large", f"concat or replace would make a text longer than {limit}")

    @cython.ccall
    def number(self, value: Any) -> Any:
        """The int or float that a value holds, or None."""
        return self.number_for(value, None)

    @cython.ccall
    def number_for(self, value: Any, operand: Any) -> Any:
        """The same, and an unusable value is reported if there is an operand."""
        if type(value) is int or type(value) is float or value is None:
            return value
        if operand is None and (type(value) is list or type(value) is dict):
            return None
        try:
            number = as_number(value, self.zone)
        except Unusable as problem:
            if operand is not None:
                self.note_unusable(operand, problem)
            return None
        if type(value) is str and type(number) is int and ":" in value:  # a time of day
            return nearer_reading(as_number, value, self.zone, number, self.previous)
        return number

    @cython.ccall
    def time(self, value: Any) -> Any:
        """Epoch milliseconds. It raises Rejected."""
        return self.read_time.read(value, self.previous)
