# cython: nonecheck=False
"""A source partition's records: decoded, shaped into events, and judged by its watermark."""

from __future__ import annotations

from functools import partial
from typing import Any

import cython
from cython import bint
from cython import longlong as i64

from worker.aggregates.monoid import Stamp
from worker.base.errors import Rejected, Unavailable
from worker.base.time_bounds import NEVER
from worker.engine.intake.admission import LATE, LISTED_ELEMENTS, TAKEN, Admission
from worker.engine.intake.event_time import EventTime
from worker.engine.intake.keying import KeyReader
from worker.engine.intake.record_facts import Fact, all_headers
from worker.engine.intake.slots import Slots
from worker.engine.messages import Counts, DeadLetter
from worker.engine.records import Record, Records
from worker.events.framed.decoder import FramedDecoder
from worker.events.json.decoder import JsonDecoder
from worker.events.scanning.scanner import Scanner
from worker.events.shaping.splitter import Splitter
from worker.expressions.facts import HEADERS, RECORD_KEY
from worker.expressions.scope import Scope
from worker.expressions.terms import Fill, Term
from worker.pipeline.durations import format_duration
from worker.windows.time.watermark import Watermark
from worker.words.array import Words
from worker.words.word import is_true_word, let_go, put, share, value_of


def ahead_of_the_clock(by: int) -> Rejected:
    ahead = format_duration(by)
    return Rejected("future", f"its time is {ahead} ahead of the clock, past time.max_ahead")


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
    reported_to: i64  # in a rebuild, the records before this have had their dead letters
    judged_to: i64  # except for being late, from here on
    # Events before this time came from files. So they are skipped up to that offset, and then late.
    history_to: i64
    history_offset: i64
    first_time: i64  # of its first event since it was made
    stride: i64  # arrivals for each offset
    watermark: Watermark
    admission: Admission
    counts: Any
    admitted: i64  # since the counts were last taken, as is the next
    filtered: i64
    dead_letters: list[Any]
    # If set, it hears of each event that is taken: its key, record, time, values and whole self.
    trace: Any

    plan: Any
    decoder: Any
    decode: Any
    framed: Any  # this partition's own decoder, if records may name a schema; or else None
    value_headers: bint  # whether a value's schema may be named in a header
    dated_to: i64  # the last offset that `framed.since` holds for, while records are held
    scanner: Scanner | None
    splitter: Splitter | None
    paths: i64  # how many of the values come from those two. The facts follow.
    facts: list[Fact]
    scope: Scope
    revised: i64  # where that field is, if the records are another pipeline's rows; or else -1
    where: Term | None
    where_steps: list[Fill]
    time_steps: list[Fill]
    steps: list[Fill]  # those, and all that are left
    slots: Slots
    keys: KeyReader
    times: EventTime
    clamps: bint  # whether a window may move an event's time
    any_at_once: bint
    all_at_once: bint
    watching: bint
    taken: i64  # of the run in hand
    # Of the event in hand.
    stamp: Stamp
    fields: Words

    def __init__(self, admission: Admission, topic: str, partition: int, now: int) -> None:
        plan = self.plan = admission.plan
        pipeline, time = plan.pipeline, plan.shape.time
        self.topic, self.partition, self.offset = topic, partition, -1
        self.watermark = Watermark(time, now, bool(pipeline.source.follows))
        self.admission, self.stride, self.reported_to = admission, plan.stride, -1
        self.judged_to = self.history_offset = -1
        self.history_to = self.first_time = NEVER
        self.counts, self.admitted, self.dead_letters, self.trace = Counts(), 0, [], None
        self.slots = Slots(plan)
        self.use(plan.decoder)
        self.any_at_once = plan.has_at_once
        self.clamps = time.late == "clamp" or self.any_at_once
        self.all_at_once = pipeline.is_at_once
        self.watching, self.taken, self.filtered = True, 0, 0
        self.stamp = Stamp()
        topics = sorted(pipeline.source.topics)
        if pipeline.regroups and topic in topics:
            self.stamp.origin = topics.index(topic) * 2**32 + partition

    def use(self, decoder: Any) -> None:
        """For the records from here on. Each file of a replay has its own."""
        plan, is_framed = self.plan, isinstance(decoder, FramedDecoder)
        self.framed = decoder.for_partition(self.topic) if is_framed else None
        self.value_headers = is_framed and self.framed.needs_value_headers
        self.decoder, self.dated_to = self.framed or decoder, -1
        self.decode = self.decoder.tree if plan.shape.splits else self.decoder.decode
        self.keys, self.times = KeyReader(plan, self.decoder, is_framed), EventTime(plan)
        self.plan_shaping(plan.shape)

    def plan_shaping(self, shape: Any) -> None:
        place = self.topic, self.partition
        self.fields, self.paths = Words(len(shape.origins), True), len(shape.paths)
        self.facts = [Fact(name, place, self.keys) for name in shape.facts]
        self.scope, self.where = shape.scope, shape.condition(shape.pipeline.source.where)
        self.where_steps, self.time_steps = shape.where_steps, shape.time_steps
        self.steps = shape.time_steps + shape.other_steps
        self.revised = shape.revised.cell.position if shape.revised else -1
        self.splitter, self.scanner = Splitter(shape) if shape.splits else None, None
        # Interpreted, scanning is far slower than decoding.
        if cython.compiled and not shape.splits:
            self.scanner = self.decoder.scanner(self.fields)

    def feed(self, records: Records, now: int) -> None:
        if self.framed is None:
            self.take_all(records, now)
            return
        # Records that were held keep their date, so that the answer they waited for counts.
        held, fresh = records.split_at(self.dated_to + 1)
        turn = self.framed.turn()
        try:
            if held:
                self.take_all(held, now)
            if fresh:
                self.framed.since, self.dated_to = turn, fresh.at(len(fresh) - 1).offset
                self.take_all(fresh, now)
        except Unavailable as error:
            error.locate(self.topic, self.partition, self.offset)
            raise
        self.dated_to = -1

    def take_all(self, records: Records, now: int) -> None:
        record: Record = records.at(0)
        self.taken = 0
        self.scope.previous = self.times.previous
        if self.scope.has_news:  # of a row
            self.plan.advice.locate(None)
        try:
            while self.taken < records._count:
                try:
                    self.take_rest(records, record, now)
                except Rejected as rejection:
                    self.reject(record, rejection.reason, rejection.detail, ())
                    self.end_record(record)
            self.offset = record.offset + 1
        except Unavailable:
            self.offset = record.offset
            raise
        finally:
            self.scope.previous = NEVER  # rows and other partitions share the scope
            self.counts.records += self.taken
            self.watermark.end_fetch(now)
            if self.splitter is not None:
                self.splitter.clear()

    def save_clock(self) -> list[int]:
        return [*self.watermark.save(), self.stamp.arrival]

    def load_clock(self, saved: list[int]) -> None:
        *watermark, self.stamp.arrival = saved
        self.watermark.load(watermark)

    def forget_lateness(self) -> None:
        """It was counted when the records were first read."""
        self.admission.add_counts(Counts())

    def take_counts(self) -> Counts:
        counts: Counts = self.counts
        counts.admitted, self.admitted, self.counts = self.admitted, 0, Counts()
        counts.filtered, self.filtered = counts.filtered + self.filtered, 0
        self.admission.add_counts(counts)
        counts.unusable.update(self.slots.take_unusable())
        return counts

    @cython.cfunc
    def take_rest(self, records: Records, record: Record, now: i64) -> None:
        while self.taken < records._count:
            records.show(record, self.taken)
            self.stamp.arrival = max(self.stamp.arrival, record.offset * self.stride)
            self.scope.begin(record._timestamp)
            if self.scan(record) or self.take_decoded(record, now):
                if self.facts:
                    self.read_facts(record)
                if self.watching:
                    self.watch(record, self.fields.listed(), now)
                self.take_event(record, None, now)
            self.end_record(record)

    @cython.cfunc
    def end_record(self, record: Record) -> None:
        if self.scope.has_news:
            self.plan.advice.locate((self.topic, self.partition, record.offset))
        self.stamp.arrival += 1
        self.taken += 1

    @cython.cfunc
    def take_decoded(self, record: Record, now: i64) -> bint:
        """Gives whether it has left one event in `fields`, as a scanner would."""
        value, headers = record.value(), record.headers() if self.value_headers else None
        if value is None or (
            is_blank(value) and not (headers and self.framed.names_schema(headers))
        ):
            self.counts.skipped += 1
            return False
        decoded = self.decode(value, headers) if headers else self.decode(value)
        if self.splitter is not None:
            self.take_split(record, decoded, self.splitter, now)
            return False
        self.fields.fill(decoded[: self.paths])
        return True

    @cython.cfunc
    def scan(self, record: Record) -> bint:
        if self.scanner is None or record._value_size <= 0:
            return False
        if self.value_headers and record.headers():
            return self.scanner.scan_bytes(self.framed.with_frame(record.value(), record.headers()))
        data: cython.p_const_uchar = record._buffer  # type: ignore[assignment]
        data += record._start  # type: ignore[operator, assignment]
        return self.scanner.scan(data, record._value_size)

    @cython.cfunc
    def take_split(self, record: Record, tree: Any, splitter: Splitter, now: i64) -> None:
        if tree is None:
            self.counts.skipped += 1
            return
        self.read_facts(record)
        if RECORD_KEY in self.keys.names:
            let_go(self.keys.key_fact(record))  # any wait for its schema comes before any event
        splitter.split(
            tree, [value_of(self.fields.at[self.paths + at]) for at in range(len(self.facts))]
        )
        if splitter.empty:
            self.counts.empty += splitter.empty
        if not splitter.events:
            self.counts.filtered += not splitter.empty
            if self.watching and splitter.empty:
                self.watch(record, None, now)
        failures: dict[str, Any] = {}
        for index in range(len(splitter.events)):
            self.fields.fill(splitter.values[index])
            self.scope.begin_element()
            self.admission.element = index if splitter.has_elements() else -1
            if self.watching:
                self.watch(record, self.fields.listed(), now)
            try:
                self.take_event(record, splitter.events[index], now)
            except Rejected as rejection:
                if not splitter.has_elements():
                    raise
                first = f"element {index}: {rejection.detail}"
                failures.setdefault(rejection.reason, (first, []))[1].append(index)
            self.stamp.arrival += 1
        for reason, (detail, elements) in failures.items():
            self.reject(record, reason, detail, tuple(elements[:LISTED_ELEMENTS]))

    @cython.cfunc
    def take_event(self, record: Record, event: Any, now: i64) -> None:
        fields, stamp, watermark = self.fields.at, self.stamp, self.watermark
        if self.where is not None:
            self.compute(self.where_steps)
            if not self.where.holds(fields):
                self.take_filtered(record, now)
                return
        if self.revised >= 0 and is_true_word(fields[self.revised]):
            self.counts.late.update(self.plan.pipeline.windows.keys())
            raise Rejected("late", "it revises a row, whose first version may have been counted")
        if self.steps:
            self.compute(self.steps)
        key = self.keys.read(record, fields)
        time = stamp.time = self.times.read(record, fields, now)
        if time < self.history_to and record.offset < self.history_offset:
            self.counts.before_history += 1
            self.note_time(record, time, now)
            return
        stamp.is_future = time > now + self.times.max_ahead
        if stamp.is_future and not self.any_at_once:
            raise ahead_of_the_clock(time - now)
        id = self.keys.read_id(fields) if self.keys.id_positions.size else 0
        stamp.watermark = max(watermark.value, self.history_to)
        stamp.ceiling = min(self.times.timestamp(record, now), now) if self.clamps else now
        self.slots.read(fields)
        fate = self.admission.admit(key, id, self.slots.values.at, stamp, record)
        is_moved_back = stamp.is_future or self.all_at_once
        watermark.newest = max(
            watermark.newest, min(time, stamp.ceiling) if is_moved_back else time
        )
        if stamp.is_future and not self.all_at_once:
            raise ahead_of_the_clock(time - now)  # for the other windows
        self.note_time(record, time, now)
        if fate == LATE:
            raise Rejected("late", self.admission.lateness())
        self.admitted += 1
        if self.first_time == NEVER:
            self.first_time = min(time, now)
        if self.trace is not None and fate == TAKEN:
            self.trace(value_of(key), record, time, self.fields.listed(), event)

    @cython.cfunc
    def take_filtered(self, record: Record, now: i64) -> None:
        self.filtered += 1
        self.scope.excuse_event()
        try:
            self.compute(self.time_steps)
            time = self.times.read(record, self.fields.at, now)
        except Rejected:
            return  # unwanted anyway, so no dead letter
        if time <= now + self.times.max_ahead or self.all_at_once:
            self.note_time(record, time, now)

    @cython.cfunc
    def read_facts(self, record: Record) -> None:
        for index in range(len(self.facts)):
            put(self.fields.at, self.paths + index, self.facts[index].read(record))

    @cython.cfunc
    def compute(self, steps: list[Fill]) -> None:
        for step in steps:
            put(self.fields.at, step.position, share(step.term.value(self.fields.at)))

    def watch(self, record: Record, values: list[Any] | None, now: int) -> None:
        self.watching = self.plan.advice.watch(values, now, partial(self.paths_of, record))

    def paths_of(self, record: Record) -> list[str]:
        headers = [f"{HEADERS}.{name}" for name in all_headers(record)] if self.facts else []
        if self.splitter is not None and self.splitter.transformed:
            return [*headers, *JsonDecoder(()).paths(self.splitter.transformed)]
        framing = [record.headers()] if self.value_headers else []
        return [*headers, *self.decoder.paths(record.value(), *framing)]

    @cython.cfunc
    def note_time(self, record: Record, time: i64, now: i64) -> None:
        if time >= self.watermark.value:
            self.watermark.observe(time, self.times.timestamp(record, now), now)

    @cython.cfunc
    def reject(self, record: Record, reason: str, detail: str, elements: Any) -> None:
        if record.offset < (self.judged_to if reason == "late" else self.reported_to):
            return
        place = self.topic, self.partition
        self.dead_letters.append(DeadLetter.of(record, reason, detail, place, elements))
        self.counts.dead_letters[reason] += 1
