# cython: nonecheck=False
"""The steps that only Protobuf has. Each reads all that is left before `end`."""

from __future__ import annotations

from typing import Any, Final

import cython
from cython import longlong as i64
from cython import p_const_uchar

from worker.events.scanning.scanner import Scanner
from worker.events.scanning.spans import varint_at, varint_end
from worker.events.scanning.steps import DEEPEST_STEP, InstantStep, PlanStep
from worker.words.array import Words
from worker.words.word import int_of, share

# A tag is a field's number, then three bits for one of these.
WIRE_VARINT: Final = 0
WIRE_64: Final = 1
WIRE_SIZED: Final = 2
WIRE_32: Final = 5
LISTED_TAGS: Final = 2048
SECONDS_TAG: Final = 1 << 3
NANOS_TAG: Final = 2 << 3


@cython.final
@cython.cclass
class TaggedStep:
    step: PlanStep
    # A bit, if the field may not come again, or after another with that bit. Protobuf would merge
    # the two, or clear the other one of a oneof.
    once: i64

    def __init__(self, step: PlanStep, once: int) -> None:
        self.step, self.once = step, once


@cython.cclass
class MessageStep(PlanStep):
    """It skips a field whose tag has no step, as Protobuf skips one that it does not know."""

    listed: list[Any]  # by tag
    others: dict[int, Any]
    defaults: Words  # pairs of a field and its value

    def __init__(self, defaults: list[tuple[int, Any]]) -> None:
        self.field, self.listed, self.others = -1, [], {}
        self.defaults = Words(2 * len(defaults), True)
        self.defaults.fill([each for pair in defaults for each in pair])

    def add(self, tag: int, step: PlanStep, once: int) -> None:
        if tag < LISTED_TAGS:
            self.listed += [None] * (tag + 1 - len(self.listed))
            self.listed[tag] = TaggedStep(step, once)
        else:
            self.others[tag] = TaggedStep(step, once)

    @cython.cfunc
    def read(self, scanner: Scanner, data: p_const_uchar, at: i64, end: i64, depth: i64) -> i64:
        if depth > DEEPEST_STEP:
            return 0
        for index in range(self.defaults.size >> 1):
            field = int_of(self.defaults.at[2 * index])
            scanner.set(field, share(self.defaults.at[2 * index + 1]))
        seen: i64 = 0
        while at < end:
            start = varint_end(data, at, min(end, at + 5))
            tag: i64 = varint_at(data, at, start) if start else 0
            if tag < 8 or tag >> 32:
                return 0
            wire = tag & 7
            if wire == WIRE_VARINT:
                at = varint_end(data, start, end)
            elif wire == WIRE_SIZED:
                at, start = start, varint_end(data, start, min(end, start + 4))
                at = start + varint_at(data, at, start) if start else 0
            else:
                at = start + 8 if wire == WIRE_64 else start + 4 if wire == WIRE_32 else 0
            if not 0 < at <= end:
                return 0
            tagged: TaggedStep | None = None
            if tag < len(self.listed):
                tagged = self.listed[tag]
            elif tag >= LISTED_TAGS:
                tagged = self.others.get(tag)
            if tagged is not None:
                if seen & tagged.once or not tagged.step.read(scanner, data, start, at, depth + 1):
                    return 0
                seen |= tagged.once
        return end


@cython.cclass
class PackedStep(PlanStep):
    item: PlanStep

    def __init__(self, item: PlanStep) -> None:
        self.field, self.item = -1, item

    @cython.cfunc
    def read(self, scanner: Scanner, data: p_const_uchar, at: i64, end: i64, depth: i64) -> i64:
        while 0 < at < end:
            at = self.item.read(scanner, data, at, end, depth)
        return at


@cython.cclass
class TimestampStep(InstantStep):
    """Only as serializers write it: the seconds, then the nanoseconds, each left out if 0."""

    @cython.cfunc
    def read(self, scanner: Scanner, data: p_const_uchar, at: i64, end: i64, depth: i64) -> i64:
        seconds: i64 = 0
        nanos: i64 = 0
        if at < end and data[at] == SECONDS_TAG:
            start, at = at + 1, varint_end(data, at + 1, end)
            seconds = varint_at(data, start, at) if at else 0
        if 0 < at < end and data[at] == NANOS_TAG:
            start, at = at + 1, varint_end(data, at + 1, end)
            nanos = varint_at(data, start, at) if at else 0
        if at != end or nanos >> 30 or not -1 <= seconds >> 40 <= 0:
            return 0
        self.put_ms(scanner, 1000 * seconds + nanos // self.per_millisecond)
        return end
