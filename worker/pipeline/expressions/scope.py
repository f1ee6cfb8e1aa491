"""What a pipeline's expressions use besides their values, and the limit on what they may make."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from datetime import tzinfo
from typing import Any, Final

import cython
from cython import longlong as i64

from worker.errors import Rejected
from worker.repeated_hour import nearer_reading
from worker.times import NEVER
from worker.values import Unusable, as_number

ROOM: Final = 64 << 20  # for one record or row, in characters
LONGEST_TEXT: Final = 16 << 20


@cython.final
@cython.cclass
class Scope:
    zone: Any
    read_time: Any  # as time.field is read; it raises Rejected, as does the next
    parse_json: Any
    tables: Any  # each is a dict by key
    room: i64
    moment: i64  # as of which tables are read; negative if there is none
    early: Any  # by table: the records and rows that were older than all of a key's versions
    _turn: i64  # numbers the records and rows
    _early_turns: dict[str, int]  # by table: the last of them that was counted
    previous: i64  # the time of the partition's last event; NEVER while no record is in hand

    def __init__(
        self,
        zone: tzinfo,
        read_time: Callable[[Any, int], int],
        parse_json: Callable[[bytes], Any],
        tables: Mapping[str, dict[str, Any]],
    ) -> None:
        self.zone, self.read_time, self.parse_json = zone, read_time, parse_json
        self.tables, self.room, self.previous = tables, ROOM, NEVER
        self.moment, self.early, self._turn, self._early_turns = NEVER, Counter(), 0, {}

    @cython.cfunc
    @cython.inline
    def begin(self, moment: i64) -> None:
        """Before each record or row."""
        self.room, self.moment = ROOM, moment
        self._turn += 1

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
        if type(value) is int or type(value) is float or value is None:
            return value
        if type(value) is list or type(value) is dict:
            return None
        try:
            number = as_number(value, self.zone)
        except Unusable:
            return None
        if type(value) is str and type(number) is int and ":" in value:  # a time of day
            return nearer_reading(as_number, value, self.zone, number, self.previous)
        return number

    @cython.ccall
    def time(self, value: Any) -> Any:
        """Epoch milliseconds. It raises Rejected."""
        return self.read_time(value, self.previous)
