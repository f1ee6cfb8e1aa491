# cython: nonecheck=False
"""The steps that read single values of Avro and Protobuf.

A *plan* is a tree of steps, made once from a schema and the wanted paths. It has a step for an
unread value too, wherever the format's library would refuse a record for that value.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Final, final

import cython
from cython import bint, p_const_uchar
from cython import longlong as i64

from worker.events.as_json import Instant, in_unit
from worker.events.scanning.scanner import Scanner
from worker.events.scanning.spans import (
    bytes_at,
    integer_at,
    real_at,
    varint_at,
    varint_end,
)
from worker.pipeline.model import Time
from worker.words.index import Index
from worker.words.word import float_word, int_word, is_utf8, put, share, word_of

# Below each library's own limit, so that the library judges any record near that.
DEEPEST_STEP: Final = 60
LOW_32: Final = (1 << 32) - 1
LOW_63: Final = (1 << 63) - 1
# Instants in this range are milliseconds under both `unit: auto` and `unit: ms`.
FIRST_PLAIN_MS: Final = 10**11
END_OF_PLAIN_MS: Final = 10**14
TWO_TO_64: Any = cython.declare(object, 2**64)


@cython.cclass
class PlanStep:
    """This one gives up. A step holds nothing of a record, so scanners can share a plan."""

    field: i64  # that its value fills, or -1

    def __init__(self, field: int = -1) -> None:
        self.field = field

    @cython.cfunc
    def read(self, scanner: Scanner, data: p_const_uchar, at: i64, end: i64, depth: i64) -> i64:
        """The place after the value, which is at most `end`; or 0 to give up."""
        return 0


@cython.cclass
class TextStep(PlanStep):
    """All that is left before `end`."""

    @cython.cfunc
    def read(self, scanner: Scanner, data: p_const_uchar, at: i64, end: i64, depth: i64) -> i64:
        if self.field < 0:
            return end if is_utf8(data, at, end) else 0
        return end if scanner.put_text(self.field, data, at, end) else 0


@cython.cclass
class BytesStep(PlanStep):
    """All that is left before `end`."""

    convert: Any

    def __init__(self, field: int = -1, convert: Callable[[bytes], Any] = bytes) -> None:
        self.field, self.convert = field, convert

    @cython.cfunc
    def read(self, scanner: Scanner, data: p_const_uchar, at: i64, end: i64, depth: i64) -> i64:
        if self.field >= 0:
            scanner.set(self.field, word_of(self.convert(bytes_at(data, at, end))))
        return end


@cython.cclass
class RealStep(PlanStep):
    width: i64

    def __init__(self, field: int, is_wide: bool) -> None:
        self.field, self.width = field, 8 if is_wide else 4

    @cython.cfunc
    def read(self, scanner: Scanner, data: p_const_uchar, at: i64, end: i64, depth: i64) -> i64:
        if at + self.width > end:
            return 0
        if self.field >= 0:
            scanner.set(self.field, float_word(real_at(data, at, self.width)))
        return at + self.width


@cython.cclass
class IntegerStep(PlanStep):
    """Its type is named as in Protobuf, such as sint64 or fixed32."""

    width: i64  # 0 for a varint
    is_narrow: bint
    is_zigzag: bint
    is_unsigned: bint
    is_needed: bint

    def __init__(self, field: int, kind: str) -> None:
        self.field, self.is_needed, self.is_narrow = field, field >= 0, kind.endswith("32")
        self.width = (4 if self.is_narrow else 8) if "fixed" in kind else 0
        self.is_zigzag = kind.startswith("sint")
        self.is_unsigned = kind.startswith(("uint", "fixed"))

    @cython.cfunc
    def read(self, scanner: Scanner, data: p_const_uchar, at: i64, end: i64, depth: i64) -> i64:
        after: i64 = at + self.width if self.width else varint_end(data, at, end)
        if not 0 < after <= end:
            return 0
        if not self.is_needed:
            return after
        number = integer_at(data, at, self.width) if self.width else varint_at(data, at, after)
        if self.is_narrow:
            number &= LOW_32
        if self.is_zigzag:
            number = (number >> 1 & LOW_63) ^ -(number & 1)
        elif self.is_narrow and not self.is_unsigned:
            number -= number >> 31 << 32
        return after if self.give(scanner, number) else 0

    @cython.cfunc
    def give(self, scanner: Scanner, number: i64) -> bint:
        has_wrapped = self.is_unsigned and number < 0
        scanner.set(self.field, word_of(number + TWO_TO_64) if has_wrapped else int_word(number))
        return True


@cython.cclass
class ConvertedStep(IntegerStep):
    """An integer that stands for something else."""

    convert: Any

    def __init__(self, field: int, kind: str, convert: Callable[[int], Any]) -> None:
        IntegerStep.__init__(self, field, kind)
        self.convert = convert

    @cython.cfunc
    def give(self, scanner: Scanner, number: i64) -> bint:
        scanner.set(self.field, word_of(self.convert(number)))
        return True


@cython.cclass
class SymbolStep(IntegerStep):
    """It gives up on a number that has no name, even if it is not read."""

    names: Index  # by number

    def __init__(self, field: int, kind: str, names: dict[int, str]) -> None:
        IntegerStep.__init__(self, field, kind)
        self.names, self.is_needed = Index(2, 2), True
        for number, name in names.items():
            id = self.names.find_or_add(int_word(number))
            put(self.names.entries.at, 2 * id + 1, word_of(name))

    @cython.cfunc
    def give(self, scanner: Scanner, number: i64) -> bint:
        id = self.names.find(int_word(number)) if -1 <= number >> 32 <= 0 else -1
        if id >= 0 and self.field >= 0:
            scanner.set(self.field, share(self.names.entries.at[2 * id + 1]))
        return id >= 0


@cython.cclass
class InstantStep(IntegerStep):
    """Ticks since the epoch. `time` is given only for the field that holds the event's time."""

    per_millisecond: i64
    time: Any
    is_plain: bint

    def __init__(self, field: int, per_millisecond: int, time: Time | None) -> None:
        IntegerStep.__init__(self, field, "sint64")
        self.per_millisecond, self.time = per_millisecond, time
        self.is_plain = time is None or time.unit in ("auto", "ms")

    @cython.cfunc
    def give(self, scanner: Scanner, number: i64) -> bint:
        self.put_ms(scanner, number // self.per_millisecond)
        return True

    @final
    @cython.cfunc
    def put_ms(self, scanner: Scanner, ms: i64) -> None:
        if self.time is None or (self.is_plain and FIRST_PLAIN_MS <= ms < END_OF_PLAIN_MS):
            scanner.set(self.field, int_word(ms))
        else:
            scanner.set(self.field, word_of(in_unit(Instant(ms), self.time)))
