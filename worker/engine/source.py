"""A source partition's records, decoded, judged against its watermark and folded."""

from __future__ import annotations

from bisect import bisect_right
from functools import partial
from typing import Any

import cython
import msgspec
from cython import bint
from cython import longlong as i64

from worker.aggregates.monoid import Stamp
from worker.engine.messages import Counts, DeadLetter, Record
from worker.engine.plan import Plan, StorePlan
from worker.engine.records import headers_of
from worker.engine.slots import Slots
from worker.errors import Rejected, Unavailable
from worker.events.framed.decoder import FramedDecoder
from worker.events.json_fast import JsonDecoder
from worker.events.json_layout import LayoutReader
from worker.pipeline.durations import format_duration
from worker.pipeline.model import RECORD_KEY
from worker.values import Unusable, as_text
from worker.windows.intake import EventIntake, Intake, PaneIntake
from worker.windows.watermark import Watermark
from worker.words.array import Words

MAX_KEY_BYTES = cython.declare(i64, 4096)
# Integers in this range are milliseconds under both `unit: auto` and `unit: ms`.
LEAST_MS = cython.declare(i64, 10**11)
MOST_MS = cython.declare(i64, 10**14)
END_OF_1970 = cython.declare(i64, 31_536_000_000)
END_OF_TIME = cython.declare(i64, 1 << 49)  # a producer can set any timestamp at all
NO_TIME = cython.declare(i64, -(1 << 62))
to_json: Any = cython.declare(object, msgspec.json.Encoder().encode)


def make_intake(plan: Plan, store: StorePlan) -> Intake:
    clamp = plan.pipeline.time.late == "clamp"
    if store.items.panes:
        return PaneIntake(store.items, [window.grid for window in store.windows], clamp)
    return EventIntake(store.items, len(store.windows), clamp)


@cython.cfunc
@cython.inline
def is_blank(value: bytes) -> bint:
    return not value or (value[0] in b" \t\r\n" and value.isspace())


@cython.final
@cython.cclass
class SourceReader:
    topic: str
    partition: Any
    offset: i64  # of the next record
    watermark: Watermark
    intakes: list[Intake]
    counts: Any
    dead_letters: list[Any]

    plan: Any
    decode: Any
    framed: Any  # this partition's own decoder, if records may name a schema; or else None
    value_headers: bint  # whether a value's schema may be named in a header
    dated_to: i64  # the last offset that `framed.since` holds for, while records are held
    layouts: LayoutReader | None
    where: Any
    slots: Slots
    key_fields: list[Any]  # positions; -1 for the record's key
    time_field: i64
    plain_ms: bint
    max_ahead: i64
    clamps: bint
    watching: bint
    # A record's timestamp is slow to get, so the watermark catches up only when it matters.
    records: list[Any]
    times: Words  # of `records`; below every watermark for those that move none
    taken: i64
    observed: i64
    bound: i64  # the watermark that it will catch up to is no higher
    # Of the record in hand.
    stamp: Stamp
    fields: list[Any]

    def __init__(self, plan: Plan, topic: str, partition: int, now: int) -> None:
        pipeline, time = plan.pipeline, plan.pipeline.time
        self.topic, self.partition, self.offset = topic, partition, -1
        self.watermark = Watermark(time.grace, time.idle, now)
        self.intakes = [make_intake(plan, store) for store in plan.stores]
        self.counts, self.dead_letters = Counts(), []
        decoder = plan.decoder
        self.framed = decoder.for_partition(topic) if isinstance(decoder, FramedDecoder) else None
        self.value_headers = self.framed is not None and self.framed.needs_value_headers
        self.dated_to = -1
        self.plan, self.decode = plan, (self.framed or decoder).decode
        self.where = plan.bind(pipeline.source.where)
        self.slots = Slots(plan)
        self.key_fields = [-1 if p == RECORD_KEY else plan.positions[p] for p in pipeline.key]
        self.time_field = -1 if time.field is None else plan.positions[time.field]
        self.plain_ms = time.unit in ("auto", "ms") and time.format is None
        self.max_ahead, self.clamps, self.watching = time.max_ahead, time.late == "clamp", True
        self.stamp = Stamp()
        self.records, self.times, self.taken, self.observed, self.bound = [], Words(0), 0, 0, 0
        self.layouts, self.fields = None, [None] * len(plan.fields)
        if cython.compiled and type(plan.decoder) is JsonDecoder:  # interpreted, it is far slower
            key_field = self.key_fields[0] if len(self.key_fields) == 1 else -1
            self.layouts = LayoutReader(self.decode, self.fields, key_field)
        topics = sorted(pipeline.source.topics)
        if pipeline.regroups and topic in topics:
            self.stamp.origin = topics.index(topic) * 2**32 + partition

    def feed(self, records: list[Record], now: int) -> None:
        if self.framed is None:
            self.take_all(records, now)
            return
        # Records that were held keep their date, so that the answer they waited for counts.
        offset_of: Any = type(records[0]).offset
        held, turn = bisect_right(records, self.dated_to, key=offset_of), self.framed.turn()
        try:
            if held:
                self.take_all(records[:held], now)
            if held < len(records):
                self.framed.since, self.dated_to = turn, offset_of(records[len(records) - 1])
                self.take_all(records[held:], now)
        except Unavailable as error:
            error.locate(self.topic, self.partition, self.offset)
            raise
        self.dated_to = -1

    def take_all(self, records: list[Record], now: int) -> None:
        clock: i64 = now
        # Only the order of arrivals matters, and counting is cheaper than asking each record.
        first: i64 = max(self.stamp.arrival, records[0].offset() or 0)
        self.stamp.arrival = first
        self.records, self.times = records, Words(len(records))
        self.taken, self.observed, self.bound = 0, 0, self.watermark.value
        value_of = type(records[0]).value
        try:
            for record in records:
                self.times.at[self.taken] = NO_TIME
                try:
                    self.take(record, value_of(record), clock)
                except Rejected as rejection:
                    self.reject(record, rejection.reason, rejection.detail)
                self.stamp.arrival += 1
                self.taken += 1
            self.offset = (record.offset() or 0) + 1
        except Unavailable:
            self.offset = record.offset() or 0
            raise
        finally:
            self.catch_up(clock)
            self.counts.records += self.taken
            self.records, self.times = [], Words(0)

    def save_clock(self) -> list[int]:
        return [*self.watermark.save(), self.stamp.arrival]

    def load_clock(self, saved: list[int]) -> None:
        *watermark, self.stamp.arrival = saved
        self.watermark.load(watermark)

    def take_counts(self) -> Counts:
        counts, self.counts = self.counts, Counts()
        for store, intake in zip(self.plan.stores, self.intakes, strict=True):
            for window, late in zip(store.windows, intake.late, strict=True):
                if late:
                    counts.late[window.name] = late
            intake.late = [0] * len(intake.late)
        counts.warnings = self.plan.advice.take()
        if self.layouts is not None:
            self.layouts.forget_keys()
        return counts  # type: ignore[no-any-return]

    @cython.cfunc
    def take(self, record: Any, value: bytes | None, now: i64) -> None:
        fields = self.fields
        if self.framed is not None:
            if not self.read_framed(record, value, now):
                self.counts.skipped += 1
                return
        elif value is None or is_blank(value):
            self.counts.skipped += 1
            return
        else:
            if self.layouts is None or not self.layouts.read(value):
                fields[:] = self.decode(value)
                if self.layouts is not None:
                    self.layouts.missed(value)
            if self.watching:
                self.watching = self.plan.advice.watch(value, fields, now)
        if self.where is not None and not self.where(fields):
            self.take_filtered(record, fields, now)
            return
        key = self.read_key(record, fields)
        time = self.read_time(record, fields, now)
        watermark = self.watermark
        if time < self.bound or self.clamps:
            self.catch_up(now)
        ceiling = min(self.timestamp(record, now), now) if self.clamps else now
        self.slots.read(fields, self.counts)
        counted = late = False
        for intake in self.intakes:
            self.stamp.time, intake.was_late = time, False
            if intake.add(key, self.slots.values.at, self.stamp, watermark.value, ceiling):
                counted = True
            late = late or intake.was_late
        watermark.newest = max(watermark.newest, time)
        self.note_time(time)
        if late:
            self.note_late(record, watermark.value - time, counted)

    @cython.cfunc
    def read_framed(self, record: Any, value: bytes | None, now: i64) -> bint:
        """Fills `fields`. False for a tombstone or a blank record."""
        headers = headers_of(record) if self.value_headers else None
        if value is None or (is_blank(value) and not self.framed.names_schema(headers)):
            return False
        self.fields[:] = self.decode(value, headers)
        if self.watching:
            paths = partial(self.framed.paths, headers=headers)
            self.watching = self.plan.advice.watch(value, self.fields, now, paths)
        return True

    @cython.cfunc
    def take_filtered(self, record: Any, fields: list[Any], now: i64) -> None:
        self.counts.filtered += 1
        try:
            self.note_time(self.read_time(record, fields, now))
        except Rejected:
            return  # unwanted anyway, so no dead letter

    @cython.cfunc
    def note_time(self, time: i64) -> None:
        self.times.at[self.taken] = time
        self.bound = max(self.bound, time - self.watermark.grace)

    @cython.cfunc
    def catch_up(self, now: i64) -> None:
        """Moves the watermark by the records taken since the last call.

        Only the first of them to raise it furthest matters. Going backwards finds that one soonest.
        """
        watermark = self.watermark
        furthest = watermark.value + watermark.grace + 1
        best: i64 = -1
        best_timestamp: i64 = 0
        for index in range(self.taken - 1, self.observed - 1, -1):
            time = min(self.times.at[index], now)
            if time >= furthest:
                timestamp = self.timestamp(self.records[index], now)
                if timestamp >= furthest:
                    furthest, best, best_timestamp = min(time, timestamp), index, timestamp
        if best >= 0:
            watermark.observe(self.times.at[best], best_timestamp, now)
        self.observed, self.bound = self.taken, watermark.value

    @cython.cfunc
    def note_late(self, record: Any, behind: i64, counted: bint) -> None:
        self.counts.grace_needed = max(self.counts.grace_needed, behind + self.watermark.grace)
        if not counted:
            detail = f"its time is {format_duration(behind)} behind the watermark"
            self.reject(record, "late", detail)

    @cython.cfunc
    def reject(self, record: Any, reason: str, detail: str) -> None:
        place = self.topic, self.partition, record.offset()
        self.dead_letters.append(DeadLetter(reason, detail, record.key(), record.value(), *place))
        self.counts.dead_letters[reason] += 1

    @cython.cfunc
    def read_key(self, record: Any, fields: list[Any]) -> str:
        """Several fields make a JSON array, and the global key is the empty text."""
        key: str = ""
        if len(self.key_fields) == 1:
            key = self.key_part(record, fields, self.key_fields[0])
        elif self.key_fields:
            key = to_json([self.key_part(record, fields, p) for p in self.key_fields]).decode()
        if 4 * len(key) > MAX_KEY_BYTES and len(key.encode()) > MAX_KEY_BYTES:
            raise Rejected("too_large", f"its key is longer than {MAX_KEY_BYTES} bytes")
        return key

    @cython.cfunc
    def key_part(self, record: Any, fields: list[Any], position: i64) -> str:
        if position < 0:
            record_key = record.key()
            if record_key is None:
                raise Rejected("no_key", "the record has no key")
            if self.framed is not None:
                return self.framed.key(record_key, headers_of(record))  # type: ignore[no-any-return]
            return self.plan.decoder.key(record_key)  # type: ignore[no-any-return]
        value = fields[position]
        if type(value) is str:
            return value
        if type(value) is int:
            return str(value)
        if value is None:
            raise Rejected("no_key", f"{self.plan.fields[position]} is missing")
        try:
            return as_text(value)
        except Unusable as problem:
            raise Rejected("no_key", f"{self.plan.fields[position]}: {problem}") from None

    @cython.cfunc
    def read_time(self, record: Any, fields: list[Any], now: i64) -> i64:
        time: i64
        if self.time_field < 0:
            time = self.timestamp(record, -END_OF_TIME)
            if time == -END_OF_TIME:
                raise Rejected("bad_time", "the record has no timestamp; set time.field")
        else:
            value = fields[self.time_field]
            try:
                time = value if self.plain_ms and type(value) is int else 0
            except OverflowError:
                time = 0
            if not LEAST_MS <= time < MOST_MS:
                time = self.plan.time_reader.read(value)
                if 0 <= time < END_OF_1970:
                    self.plan.advice.time_in_1970(value)
        if time > now + self.max_ahead:
            ahead = format_duration(time - now)
            raise Rejected("future", f"its time is {ahead} ahead of the clock, past time.max_ahead")
        return time

    @cython.cfunc
    def timestamp(self, record: Any, default: i64) -> i64:
        stamped: tuple[Any, Any] = record.timestamp()
        if not stamped[0]:
            return default
        timestamp: i64 = stamped[1]
        return max(-END_OF_TIME, min(timestamp, END_OF_TIME))
