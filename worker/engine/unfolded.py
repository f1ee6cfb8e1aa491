# cython: nonecheck=False
"""With `dedupe` or sessions, only a key's owner can admit its events. So they are shuffled singly.

Each is an item with one more value, its note: what its own partition knew when it was read.
"""

from __future__ import annotations

from typing import Any

import cython
import msgspec
from cython import bint
from cython import longlong as i64
from msgspec.structs import asdict

from worker.aggregates.monoid import Stamp
from worker.engine.admission import LATE, TAKEN, Admission, lateness
from worker.engine.messages import DeadLetter
from worker.engine.plan import Plan
from worker.sliding.items import ARRIVAL, ORIGIN, TIME
from worker.state.batch import Batch
from worker.state.codec import Codec
from worker.state.parcel import Notes
from worker.words.array import Words
from worker.words.word import Block, put, share, value_of, word_of


@cython.cclass
class Forwarding(Admission):
    """A source partition's side."""

    place: tuple[str, int]
    has_sessions: bint
    batch: Batch

    def __init__(self, plan: Plan, topic: str, partition: int) -> None:
        super().__init__(plan, None)
        self.place, self.batch = (topic, partition), Batch(plan.unfolded.items)
        self.has_sessions = "sessions" in [store.items.kind for store in plan.stores]

    @cython.cfunc
    def admit(self, key: str, id: str | None, values: Block, stamp: Stamp, record: Any) -> i64:
        late = None
        for intake in self.intakes:
            if not intake.refuses(stamp.time, stamp.watermark):
                break
        else:
            # A record's elements may have many owners, and it is to be a dead letter only once.
            if not self.has_sessions and (id is None or record is None):
                return Admission.admit(self, key, None, values, stamp, record)
            if record is not None:
                late = [record.key(), record.value(), *self.place, record.offset]
                late += [record.timestamp(), record.headers()]
        items, item = self.batch.items, self.batch.add(key, 1)
        words, note = self.batch.words.at, items.width - 1
        words[item + TIME], words[item + ARRIVAL] = stamp.time, stamp.arrival
        words[item + ORIGIN] = stamp.origin
        for word in range(items.plain, note):
            words[item + word] = share(values[word - items.plain])
        words[item + note] = word_of([id, stamp.watermark, stamp.ceiling, late, stamp.is_future])
        return TAKEN

    def take_all(self) -> list[Batch]:
        batch, self.batch = self.batch, Batch(self.batch.items)
        return [batch]


@cython.cclass
class Receiving(Admission):
    """The side of the keys' owner."""

    codec: Codec
    windowing: Any

    def __init__(self, plan: Plan, windowing: Any) -> None:
        super().__init__(plan, windowing)
        self.codec, self.windowing = Codec(plan.unfolded.items), windowing

    def admit_all(self, data: bytes, slots: list[str], late: dict[str, int]) -> list[DeadLetter]:
        """`late` counts, by key, the late events that came without their record."""
        batch: Batch = self.codec.decode(data, slots)
        items, words, count = batch.items, batch.words.at, len(batch.keys)
        stamp, values, letters = Stamp(), Words(items.width - items.plain - 1, True), []
        notes: list[Any] = []
        for index in range(count):
            notes.append(value_of(words[(index + 1) * items.width - 1]))
        notes = msgspec.convert(notes, Notes)
        for index in range(count):
            item = index * items.width
            key, note = batch.keys[index], notes[index]
            stamp.watermark, stamp.ceiling, stamp.is_future = (
                note.watermark,
                note.ceiling,
                note.is_future,
            )
            stamp.time, stamp.arrival = words[item + TIME], words[item + ARRIVAL]
            stamp.origin, behind = words[item + ORIGIN], stamp.watermark - stamp.time
            for word in range(values.size):
                put(values.at, word, share(words[item + items.plain + word]))
            if self.admit(key, note.id, values.at, stamp, None) != LATE or note.is_future:
                continue
            mute = self.windowing.mute
            if mute and mute.was_read(key, stamp.origin, stamp.arrival):
                continue
            if note.late:
                letters.append(DeadLetter("late", lateness(behind), **asdict(note.late)))
            else:
                late[key] = late.get(key, 0) + 1
        return letters
