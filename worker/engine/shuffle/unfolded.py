# cython: nonecheck=False
"""Events that only their key's owner can admit, and that are therefore shuffled singly: all of them
with `dedupe` or sessions, and otherwise those of a source that rows may have gone on without.

Each is a packed event, and then what its own partition knew when it was read.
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
from worker.base.errors import StateError
from worker.base.time_bounds import FOREVER, NEVER, NO_START
from worker.engine.intake.admission import LATE, LISTED_ELEMENTS, TAKEN, Admission
from worker.engine.intake.packing import EventPacker
from worker.engine.messages import DeadLetter, Outgoing
from worker.engine.plan.plan import Plan
from worker.engine.plan.scatter import Scatter
from worker.state.batch import Batch
from worker.state.log.codec import Codec
from worker.state.log.parcel import Remark
from worker.windows.time.bounds import Bounds
from worker.words.word import (
    Block,
    Word,
    bool_word,
    int_of,
    int_word,
    is_int,
    is_text,
    put,
    value_of,
    word_of,
)

# Places from an item's end. See UNFOLDED_SLOTS.
WATERMARK: Final = -3
CEILING: Final = -2
REMARK: Final = -1  # empty for an ordinary event


@cython.cclass
class Forwarding(Admission):
    """A source partition's side."""

    place: tuple[str, int]
    unfolds: bint  # always
    is_returning: bint
    has_sessions: bint
    packer: EventPacker
    batch: Batch
    branches: Admission | None  # takes the unfolded events for roll-ups and other keys
    copied: list[Any]  # the last record that went with an event

    def __init__(self, plan: Plan, topic: str, partition: int) -> None:
        super().__init__(plan, None)
        self.place, self.batch, self.copied = (topic, partition), Batch(plan.unfolded.items), []
        self.packer, self.unfolds, self.is_returning = EventPacker(plan), plan.unfolds, False
        self.has_sessions = "sessions" in [store.items.kind for store in plan.stores]
        has_branches = plan.other_keys or (plan.pipeline.rollup and not plan.unfolds)
        self.branches = Admission(plan, None) if has_branches else None

    def serve_history(self, remembered: Any) -> None:
        """No owner will tell another what it took, so the ids for `dedupe` are kept here too."""
        if self.scatter is not None and self.branches is not None:
            self.scatter.asks = False
            self.branches.scatter, self.branches.remembered = self.scatter, remembered

    def forget_ids(self, watermark: int) -> None:
        if self.branches is not None and self.branches.remembered is not None:
            self.branches.remembered.advance(Bounds.at(watermark), FOREVER)

    @cython.cfunc
    def admit(self, key: Word, id: Word, values: Block, stamp: Stamp, record: Any) -> i64:
        if not (self.unfolds or self.is_returning):
            return Admission.admit(self, key, 0, values, stamp, record)
        is_refused = True
        for intake in self.intakes:
            is_refused = is_refused and intake.refuses(stamp.time, stamp.watermark)
        # A record's elements may have many owners, and here it is a dead letter only once.
        if is_refused and not self.has_sessions and (not id or self.element >= 0):
            return Admission.admit(self, key, 0, values, stamp, record)
        end = self.packer.pack(self.batch, key, id, values, stamp) + self.batch.items.width
        words = self.batch.words.at
        words[end + WATERMARK] = int_word(stamp.watermark)
        words[end + CEILING] = int_word(stamp.ceiling)
        if is_refused or self.is_returning:
            words[end + REMARK] = word_of([self.copy_of(record), stamp.is_future, self.element])
        elif stamp.is_future:
            words[end + REMARK] = word_of([None, True])
        if self.branches is not None:
            self.branches.admit(key, id, values, stamp, record)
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
        extra: list[Batch] = [] if self.branches is None else self.branches.take_all()
        stores = self.plan.all_stores + [key.store for key in self.plan.other_keys]
        for number in range(len(extra)):
            if stores[number].is_branch:
                folded.append(extra[number])
        batch, self.batch, self.copied = self.batch, Batch(self.batch.items), []
        return [*folded, batch]


def name_records_once(batch: Batch) -> None:
    """A record's elements follow each other, and only the first needs to carry it."""
    before = None
    for index in range(batch.keys.size):
        at = (index + 1) * batch.items.width + REMARK
        remark = value_of(batch.words.at[at])
        record = remark[0] if remark else None
        if record is not None and record is before:
            put(batch.words.at, at, word_of([True, *remark[1:]]))
        before = record


@cython.cfunc
def checked_time(word: Word) -> i64:
    if not (is_int(word) and NEVER <= int_of(word) <= NO_START):
        raise StateError("a shuffled event's time is out of range")
    return int_of(word)


@cython.cclass
class Receiving(Admission):
    """The side of the keys' owner."""

    codec: Codec
    packer: EventPacker
    verdicts: list[Batch]  # for each other key

    def __init__(self, plan: Plan, windowing: Any) -> None:
        super().__init__(plan, windowing)
        self.codec, self.packer = Codec(plan.unfolded.items), EventPacker(plan)
        self.verdicts = [Batch(key.verdict) for key in plan.other_keys]
        if self.scatter is not None:
            self.scatter.only = ""  # the source has sent the others theirs

    def take_verdicts(self) -> list[Outgoing]:
        keys = zip(self.plan.other_keys, self.verdicts, strict=True)
        taken = [Outgoing("verdict", key.id, batch) for key, batch in keys if len(batch)]
        self.verdicts = [Batch(key.verdict) for key in self.plan.other_keys]
        return taken

    @cython.cfunc
    def pass_verdict(self, scatter: Scatter, stamp: Stamp, is_taken: bint) -> None:
        for number in range(len(self.verdicts)):
            key, batch = self.packer.values.at[scatter.key_at.at[number]], self.verdicts[number]
            if key and not (is_text(key) or type(value_of(key)) is str):
                raise StateError("a shuffled event's key is no text")
            if key and scatter.asks:
                first = batch.add(key, 1) + batch.items.plain
                batch.words.at[first] = scatter.ticket(stamp.origin, stamp.arrival)
                batch.words.at[first + 1] = bool_word(True) if is_taken else 0

    def admit_all(
        self, data: bytes, slots: list[str], reached: i64, late: dict[str, int]
    ) -> list[DeadLetter]:
        """`late` counts, by key, the late events that came without their record."""
        written, watermark, is_news = self.windowing.already_written, reached, False
        self.catch_up(watermark)
        batch: Batch = self.codec.decode(data, slots)
        width, words, stamp = batch.items.width, batch.words.at, Stamp()
        letters: dict[Any, DeadLetter] = {}
        record: Any = None
        for index in range(batch.keys.size):
            key, end = batch.keys.at[index], (index + 1) * width
            id = self.packer.unpack(words, index * width, stamp)
            remark = value_of(words[end + REMARK])
            if remark is not None:
                remark = msgspec.convert(remark, Remark)
            late_record = None if remark is None else remark.late
            record = record if late_record is True else late_record
            if (
                written is not None
                and written.is_news(value_of(key), stamp.origin, stamp.arrival) != is_news
            ):
                self.hand_on(is_news)
                is_news = not is_news
                watermark = max(reached, written.watermark) if is_news else reached
                self.catch_up(watermark, is_news)
            own = checked_time(words[end + WATERMARK])
            stamp.watermark, stamp.ceiling = max(own, watermark), checked_time(words[end + CEILING])
            stamp.is_future = remark is not None and remark.is_future
            grace_needed = self.grace_needed
            fate = self.admit(key, id, self.packer.values.at, stamp, None)
            if self.scatter is not None:
                self.pass_verdict(self.scatter, stamp, fate == TAKEN)
            if own < watermark:  # it was not waited for, which no grace would have changed
                self.grace_needed, self.behind = grace_needed, 0
            if fate != LATE or stamp.is_future:
                continue
            text = value_of(key)
            if written and written.was_read(text, stamp.origin, stamp.arrival):
                continue
            if record:
                self.add_letter(letters, record, remark.element)
            else:
                late[text] = late.get(text, 0) + 1
        self.hand_on(is_news)
        return list(letters.values())

    def hand_on(self, is_news: bool) -> None:
        for index, family in enumerate(self.windowing.families):
            # Unless a pipeline always unfolds, its roll-ups have owners of their own.
            own = family if self.plan.unfolds and self.scatter is None else family[:1]
            for windows, batch in zip(own, self.take(index, FOREVER), strict=False):
                self.windowing.absorb(windows, batch, is_news)

    def add_letter(self, letters: dict[Any, DeadLetter], record: Any, element: int) -> None:
        place = record.topic, record.partition, record.offset
        if place not in letters:
            detail = (f"element {element}: " if element >= 0 else "") + self.lateness()
            letters[place] = DeadLetter("late", detail, **asdict(record))
        if element >= 0 and len(letters[place].elements) < LISTED_ELEMENTS:
            letters[place] = replace(letters[place], elements=(*letters[place].elements, element))
