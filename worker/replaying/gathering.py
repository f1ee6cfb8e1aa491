# cython: nonecheck=False
"""For a sorted replay: events are gathered as items, to be windowed once they are in order."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import cython
from cython import bint
from cython import longlong as i64

from worker.aggregates.monoid import Stamp
from worker.base.time_bounds import FOREVER, NEVER
from worker.engine.intake.admission import TAKEN, Admission
from worker.engine.intake.packing import EventPacker
from worker.engine.intake.source import SourceReader, ahead_of_the_clock
from worker.engine.plan.plan import Plan
from worker.engine.records import Record
from worker.pipeline.model import Time
from worker.replaying.stand_ins import TimestampReader
from worker.sliding.items import ARRIVAL, TIME
from worker.state.batch import Batch
from worker.windows.time.grid import Grid
from worker.words.times import YEAR_2000, TimeScanner
from worker.words.word import Block, Word, value_of, word_of


@cython.cclass
class Gathering(Admission):
    """Events are numbered only once sorted. Until then, an item's TIME is what it is sorted by. Its
    ARRIVAL is twice how far its own time is past that, and one more if it is from the future."""

    packer: EventPacker
    batch: Batch
    earliest: i64
    latest: i64
    moves_back: bint  # whether to sort by the time that a window may move an event back to
    # For working out the grace that the order of arrival would have needed.
    grids: list[Grid]
    revise: i64
    leeway: i64  # how far behind the watermark every window without a grid takes an event

    def __init__(self, plan: Plan, for_labels: bool) -> None:
        super().__init__(plan, None)
        self.packer, self.batch = EventPacker(plan), Batch(plan.packed)
        self.revise, self.earliest, self.latest = plan.pipeline.time.revise, FOREVER, NEVER
        self.moves_back = not for_labels and (
            plan.has_at_once or plan.pipeline.time.late == "clamp"
        )
        self.grids, self.leeway = [], FOREVER
        for window in plan.windows:
            shape = window.definition
            if shape.every:
                self.grids.append(window.grid)
            elif not shape.at_once:
                self.leeway = min(self.leeway, shape.size - 1 if shape.kind == "session" else 0)

    def begin_chunk(self, source: SourceReader) -> None:
        """Hears who will give it the next events."""

    @cython.cfunc
    def admit(self, key: Word, id: Word, values: Block, stamp: Stamp, record: Any) -> i64:
        if stamp.time < stamp.watermark and not stamp.is_future:
            self.note_behind(stamp.time, stamp.watermark)
        is_moved_back = stamp.is_future or self.moves_back
        order = min(stamp.time, stamp.ceiling) if is_moved_back else stamp.time
        self.keep(key, id, values, stamp, order)
        return TAKEN

    @cython.cfunc
    def keep(self, key: Word, id: Word, values: Block, stamp: Stamp, order: i64) -> i64:
        """Gives the item's place."""
        item, time = self.packer.pack(self.batch, key, id, values, stamp), stamp.time
        time = order if stamp.is_future else time
        self.batch.words.at[item + TIME] = order
        self.batch.words.at[item + ARRIVAL] = 2 * (time - order) + stamp.is_future
        self.earliest, self.latest = min(self.earliest, time), max(self.latest, time)
        return item

    @cython.cfunc
    def note_behind(self, time: i64, watermark: i64) -> None:
        """Only an event that would have missed a row asks for more grace."""
        behind = watermark - time
        if behind > self.leeway:
            self.grace_needed = max(self.grace_needed, self.grace + behind - self.leeway)
        for grid in self.grids:
            if grid.after(time) <= watermark - self.revise:
                self.grace_needed = max(self.grace_needed, self.grace + behind)

    def __len__(self) -> int:
        return self.batch.keys.size

    def take_all(self) -> list[Batch]:
        batch, self.batch = self.batch, Batch(self.batch.items)
        self.batch.expect(batch.keys.size)
        return [batch]


@cython.cclass
class ArrivalGathering(Gathering):
    """Sorts by when each event became known, which then stands for the clock."""

    source: SourceReader | None
    position: i64
    reader: Any
    scanner: TimeScanner

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan, True)
        time = plan.pipeline.time
        name = time.arrival or ""
        own = Time(unit="ms") if plan.shape.origin(name).is_time else time
        self.source, self.position = None, plan.shape.position(name)
        self.reader = TimestampReader(replace(own, field=name))
        self.scanner = self.reader.scanner

    def begin_chunk(self, source: SourceReader) -> None:
        self.source = source

    @cython.cfunc
    def admit(self, key: Word, id: Word, values: Block, stamp: Stamp, record: Any) -> i64:
        source: SourceReader = self.source  # type: ignore[assignment]
        value = source.fields.at[self.position]
        known = self.scanner.read(value)
        if known < YEAR_2000:
            self.reader.previous = stamp.time
            known = self.reader.read(value_of(value))
        stamp.is_future = stamp.time > known + source.times.max_ahead
        if stamp.is_future and not source.any_at_once:
            raise ahead_of_the_clock(stamp.time - known)
        self.keep(key, id, values, stamp, known)
        return TAKEN


@cython.cclass
class LabelGathering(Gathering):
    """In place of an id, a label's item has its note: all its columns, as they came."""

    notes: list[bytes]  # of the records in hand
    spelling: Any
    other_keys: list[int]  # where the values have them

    def __init__(self, plan: Plan, spelling: Any) -> None:
        super().__init__(plan, True)
        self.notes, self.spelling = [], spelling
        self.other_keys = [slot.value_at for slot in plan.key_slots.values()]

    @cython.cfunc
    def admit(self, key: Word, id: Word, values: Block, stamp: Stamp, record: Any) -> i64:
        own: Record = record
        end = self.keep(key, 0, values, stamp, stamp.time) + self.batch.items.width
        self.batch.words.at[end - 1] = word_of(self.notes[own.index])
        self.check_spelling(key)
        at: i64
        for at in self.other_keys:
            self.check_spelling(values[at])
        return TAKEN

    @cython.cfunc
    def check_spelling(self, key: Word) -> None:
        text: str = value_of(key) or ""
        if not text.isascii():
            self.spelling.check(text)
