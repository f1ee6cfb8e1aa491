# cython: nonecheck=False
"""For a sorted replay: events are first gathered as items, and windowed once they are in order."""

from __future__ import annotations

from typing import Any, Final

import cython
from cython import bint
from cython import longlong as i64

from worker.aggregates.monoid import Stamp
from worker.base.time_bounds import FOREVER, NEVER
from worker.engine.answers import Answerer
from worker.engine.intake.admission import TAKEN, Admission
from worker.engine.intake.packing import EventPacker
from worker.engine.plan.plan import Plan
from worker.sliding.items import ARRIVAL, TIME
from worker.state.batch import Batch, Cursor
from worker.windows.time.bounds import Bounds
from worker.windows.time.grid import Grid
from worker.words.word import Block, Word, put, word_of

ANSWERS_AT_ONCE: Final = 2000
# Events are numbered only once sorted. Until then, an item's ARRIVAL says how far the event's time
# is past the time that it is sorted by. For an event from the future, it holds this.
FUTURE: Final = -1


@cython.cclass
class Gathering(Admission):
    """In place of an id, a label's item has its note: its other columns."""

    packer: EventPacker
    batch: Batch
    moves_back: bint  # whether to sort by the time that a window may move an event back to
    # For working out the grace that the order of arrival would have needed.
    grids: list[Grid]
    revise: i64
    leeway: i64  # how far behind the watermark every window without a grid takes an event

    def __init__(self, plan: Plan, for_labels: bool) -> None:
        super().__init__(plan, None)
        self.packer, self.batch = EventPacker(plan), Batch(plan.packed)
        self.revise = plan.pipeline.time.revise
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

    @cython.cfunc
    def admit(self, key: Word, id: Word, values: Block, stamp: Stamp, record: Any) -> i64:
        if stamp.time < stamp.watermark and not stamp.is_future:
            self.note_behind(stamp.time, stamp.watermark)
        item = self.packer.pack(self.batch, key, id, values, stamp)
        is_moved_back = stamp.is_future or self.moves_back
        time = min(stamp.time, stamp.ceiling) if is_moved_back else stamp.time
        self.batch.words.at[item + TIME] = time
        self.batch.words.at[item + ARRIVAL] = FUTURE if stamp.is_future else stamp.time - time
        return TAKEN

    @cython.cfunc
    def note_behind(self, time: i64, watermark: i64) -> None:
        """Only an event that would have missed a row asks for more grace."""
        behind = watermark - time
        if behind > self.leeway:
            self.grace_needed = max(self.grace_needed, self.grace + behind - self.leeway)
        for grid in self.grids:
            if grid.after(time) <= watermark - self.revise:
                self.grace_needed = max(self.grace_needed, self.grace + behind)

    def note_last(self, note: str) -> None:
        put(self.batch.words.at, self.batch.words.size - 1, word_of(note))

    def __len__(self) -> int:
        return self.batch.keys.size

    def take_all(self) -> list[Batch]:
        batch, self.batch = self.batch, Batch(self.batch.items)
        return [batch]


@cython.final
@cython.cclass
class Timeline:
    """Gives a task its events in order of time. With `labels`, it answers each of them in turn.

    `events` and `labels` give batches of gathered items, in order, and then None.
    """

    task: Any
    admission: Admission
    answerer: Answerer | None
    events: Cursor
    labels: Cursor | None
    stamp: Stamp
    packer: EventPacker
    arrivals: i64
    grace: i64
    now: i64
    is_found: bint
    notes: list[str]  # the label's columns, for each answer not yet taken

    def __init__(self, task: Any, events: Any, now: int, answerer: Any, labels: Any) -> None:
        self.task, self.admission, self.answerer = task, task.source.admission, answerer
        self.events, self.labels = Cursor(events), Cursor(labels) if answerer else None
        self.stamp, self.notes, self.is_found = Stamp(), [], False
        self.packer, self.arrivals = EventPacker(task.plan), 0
        self.stamp.watermark, self.stamp.is_future = NEVER, False
        self.grace, self.now = task.plan.pipeline.time.grace, now

    def step(self, most: i64) -> bool:
        """Takes up to so many events. Gives whether there is more to do."""
        events, labels = self.events, self.labels
        while most > 0 and len(self.notes) < ANSWERS_AT_ONCE:
            if (events.time if labels is None else labels.time) == FOREVER:
                return False
            if labels is not None and labels.time <= events.time:
                self.ask(labels, self.answerer)  # type: ignore[arg-type]
            else:
                self.admit(events)
                most -= 1
        self.task.follow(Bounds.at(self.stamp.watermark))
        return True

    def has_found(self) -> bool:
        """Whether any label's key had events."""
        return self.is_found

    def take_answers(self) -> list[bytes]:
        """Each starts with its label's columns."""
        notes, self.notes = self.notes, []
        rows: list[bytes] = self.answerer.take() if self.answerer is not None else []
        for index in range(len(rows)):
            if notes[index]:
                rows[index] = b"{%b,%b" % (notes[index].encode(), rows[index][1:])
        return rows

    @cython.cfunc
    def admit(self, events: Cursor) -> None:
        stamp, batch = self.stamp, events.batch
        id = self.packer.unpack(batch.words.at, events.index * batch.items.width, stamp)
        stamp.ceiling, stamp.is_future = stamp.time, stamp.arrival == FUTURE
        stamp.time += 0 if stamp.is_future else stamp.arrival
        self.arrivals += 1
        stamp.origin, stamp.arrival = 0, self.arrivals
        self.admission.admit(batch.keys.at[events.index], id, self.packer.values.at, stamp, None)
        stamp.watermark = min(events.time, self.now) - self.grace
        events.move_on()

    @cython.cfunc
    def ask(self, labels: Cursor, answerer: Answerer) -> None:
        as_of, intakes = labels.time - 1, self.admission.intakes
        for index in range(len(intakes)):
            if intakes[index].first_due != FOREVER:
                self.admission.sets[index].absorb(intakes[index].take(FOREVER))
        key = labels.batch.keys.at[labels.index]
        for windows in answerer.sets:
            windows.advance(Bounds.at(as_of), FOREVER)
            self.is_found = self.is_found or windows.store.find(key) >= 0
        note = labels.note()
        for _ in range(answerer.answer(key, None, as_of)):
            self.notes.append(note)
        labels.move_on()
