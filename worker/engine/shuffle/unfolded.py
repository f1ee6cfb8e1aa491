# cython: nonecheck=False
"""Events that only their key's owner can admit, and that are therefore shuffled singly: all of them
with `dedupe` or sessions, and otherwise those of a source that rows may have gone on without.

Each is an item with one more value, its note: what its own partition knew when it was read.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Final

import cython
import msgspec
from cython import bint
from cython import longlong as i64
from msgspec.structs import asdict

from worker.aggregates.monoid import Stamp
from worker.base.time_bounds import FOREVER
from worker.engine.intake.admission import LATE, LISTED_ELEMENTS, TAKEN, Admission
from worker.engine.messages import DeadLetter
from worker.engine.plan.plan import Plan
from worker.sliding.items import ARRIVAL, ORIGIN, TIME
from worker.state.batch import Batch
from worker.state.log.codec import Codec
from worker.state.log.parcel import Notes
from worker.words.array import Words
from worker.words.word import Block, put, share, value_of, word_of

RECORD: Final = 3  # its place in a note


@cython.cclass
class Forwarding(Admission):
    """A source partition's side."""

    place: tuple[str, int]
    unfolds: bint  # always
    is_returning: bint
    has_sessions: bint
    batch: Batch
    rollups: Admission | None  # folds the unfolded events for those, which have other owners
    copied: list[Any]  # the last record that went with an event

    def __init__(self, plan: Plan, topic: str, partition: int) -> None:
        super().__init__(plan, None)
        self.place, self.batch, self.copied = (topic, partition), Batch(plan.unfolded.items), []
        self.unfolds, self.is_returning = plan.unfolds, False
        self.has_sessions = "sessions" in [store.items.kind for store in plan.stores]
        self.rollups = Admission(plan, None) if plan.pipeline.rollup and not plan.unfolds else None

    @cython.cfunc
    def admit(self, key: str, id: str | None, values: Block, stamp: Stamp, record: Any) -> i64:
        if not (self.unfolds or self.is_returning):
            return Admission.admit(self, key, None, values, stamp, record)
        is_refused = True
        for intake in self.intakes:
            is_refused = is_refused and intake.refuses(stamp.time, stamp.watermark)
        # A record's elements may have many owners, and here it is a dead letter only once.
        if is_refused and not self.has_sessions and (id is None or self.element >= 0):
            return Admission.admit(self, key, None, values, stamp, record)
        items, item = self.batch.items, self.batch.add(key, 1)
        words, last = self.batch.words.at, items.width - 1
        words[item + TIME], words[item + ARRIVAL] = stamp.time, stamp.arrival
        words[item + ORIGIN] = stamp.origin
        for word in range(items.plain, last):
            words[item + word] = share(values[word - items.plain])
        copied = self.copy_of(record) if is_refused or self.is_returning else None
        note = [id, stamp.watermark, stamp.ceiling, copied, stamp.is_future]
        words[item + last] = word_of([*note, self.element] if copied else note)
        if self.rollups is not None:
            self.rollups.admit(key, None, values, stamp, record)
        return TAKEN

    @cython.cfunc
    def copy_of(self, record: Any) -> list[Any]:
        place = [*self.place, record.offset]
        if self.element < 0 or self.copied[2:5] != place:
            self.copied = [
                record.key(),
                record.value(),
                *place,
                record.timestamp(),
                record.headers(),
            ]
        return self.copied

    def take_all(self) -> list[Batch]:
        folded: list[Batch] = [] if self.unfolds else Admission.take_all(self)
        extra: list[Batch] = [] if self.rollups is None else self.rollups.take_all()
        for number in range(len(extra)):
            if self.plan.all_stores[number].part is not None:
                folded.append(extra[number])
        batch, self.batch, self.copied = self.batch, Batch(self.batch.items), []
        return [*folded, batch]


def name_records_once(batch: Batch) -> None:
    """A record's elements follow each other, and only the first needs to carry it."""
    before = None
    for index in range(len(batch.keys)):
        at = (index + 1) * batch.items.width - 1
        note: list[Any] = value_of(batch.words.at[at])
        if note[RECORD] is not None and note[RECORD] is before:
            put(batch.words.at, at, word_of([*note[:RECORD], True, *note[RECORD + 1 :]]))
        before = note[RECORD]


@cython.cclass
class Receiving(Admission):
    """The side of the keys' owner."""

    codec: Codec

    def __init__(self, plan: Plan, windowing: Any) -> None:
        super().__init__(plan, windowing)
        self.codec = Codec(plan.unfolded.items)

    def admit_all(
        self, data: bytes, slots: list[str], reached: i64, late: dict[str, int]
    ) -> list[DeadLetter]:
        """`late` counts, by key, the late events that came without their record."""
        written, watermark, is_news = self.windowing.already_written, reached, False
        self.catch_up(watermark)
        batch: Batch = self.codec.decode(data, slots)
        items, words, count = batch.items, batch.words.at, len(batch.keys)
        stamp, values = Stamp(), Words(items.width - items.plain - 1, True)
        notes: list[Any] = []
        for index in range(count):
            notes.append(value_of(words[(index + 1) * items.width - 1]))
        notes = msgspec.convert(notes, Notes)
        letters: dict[Any, DeadLetter] = {}
        record: Any = None
        for index in range(count):
            item = index * items.width
            key, note = batch.keys[index], notes[index]
            record = record if note.late is True else note.late
            time, own = words[item + TIME], cython.cast(i64, note.watermark)
            stamp.arrival, stamp.origin = words[item + ARRIVAL], words[item + ORIGIN]
            if written is not None and written.is_news(key, stamp.origin, stamp.arrival) != is_news:
                self.hand_on(is_news)
                is_news = not is_news
                watermark = max(reached, written.watermark) if is_news else reached
                self.catch_up(watermark, is_news)
            stamp.time, stamp.watermark = time, max(own, watermark)
            stamp.ceiling, stamp.is_future = note.ceiling, note.is_future
            for word in range(values.size):
                put(values.at, word, share(words[item + items.plain + word]))
            grace_needed = self.grace_needed
            fate = self.admit(key, note.id, values.at, stamp, None)
            if own < watermark:  # it was not waited for, which no grace would have changed
                self.grace_needed, self.behind = grace_needed, 0
            if fate != LATE or note.is_future:
                continue
            if written and written.was_read(key, stamp.origin, stamp.arrival):
                continue
            if record:
                self.add_letter(letters, record, note.element)
            else:
                late[key] = late.get(key, 0) + 1
        self.hand_on(is_news)
        return list(letters.values())

    def hand_on(self, is_news: bool) -> None:
        for index, family in enumerate(self.windowing.families):
            # Unless a pipeline always unfolds, its roll-ups have owners of their own.
            own = family if self.plan.unfolds else family[:1]
            for windows, batch in zip(own, self.take(index, FOREVER), strict=False):
                self.windowing.absorb(windows, batch, is_news)

    def add_letter(self, letters: dict[Any, DeadLetter], record: Any, element: int) -> None:
        place = record.topic, record.partition, record.offset
        if place not in letters:
            detail = (f"element {element}: " if element >= 0 else "") + self.lateness()
            letters[place] = DeadLetter("late", detail, **asdict(record))
        if element >= 0 and len(letters[place].elements) < LISTED_ELEMENTS:
            letters[place] = replace(letters[place], elements=(*letters[place].elements, element))
