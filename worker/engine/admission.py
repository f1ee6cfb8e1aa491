# cython: nonecheck=False
"""An event that has its key and time: a duplicate is dropped, and any other goes to the windows."""

from __future__ import annotations

from typing import Any, Final

import cython
from cython import longlong as i64

from worker.aggregates.monoid import Stamp
from worker.engine.messages import Counts
from worker.engine.plan import Plan, StorePlan
from worker.pipeline.durations import format_duration
from worker.state.batch import Batch
from worker.times import FOREVER
from worker.windows.intake import EventIntake, Intake, PaneIntake
from worker.windows.remembered import Remembered
from worker.words.word import Block

# What becomes of an event.
TAKEN: Final = 0
LATE: Final = 1  # for every window
DUPLICATE: Final = 2


def make_intake(plan: Plan, store: StorePlan) -> Intake:
    clamp = plan.pipeline.time.late == "clamp"
    if store.items.panes:
        return PaneIntake(store.items, [window.grid for window in store.windows], clamp)
    return EventIntake(store.items, len(store.windows), clamp)


def lateness(behind: int) -> str:
    return f"its time is {format_duration(behind)} behind the watermark"


@cython.cclass
class Admission:
    plan: Any
    intakes: list[Intake]
    remembered: Remembered | None
    within: i64
    grace: i64
    # Since the counts were last taken.
    duplicates: i64
    grace_needed: i64

    def __init__(self, plan: Plan, remembered: Remembered | None) -> None:
        dedupe = plan.pipeline.source.dedupe
        self.plan, self.intakes = plan, [make_intake(plan, store) for store in plan.stores]
        self.remembered, self.within = remembered, dedupe.within if dedupe else 0
        self.grace, self.duplicates, self.grace_needed = plan.pipeline.time.grace, 0, 0

    @cython.cfunc
    def admit(self, key: str, id: str | None, values: Block, stamp: Stamp, record: Any) -> i64:
        """`id` is what `dedupe.by` gave. `record` is None if the event is one of its elements."""
        remembered, time, watermark = self.remembered, stamp.time, stamp.watermark
        name: str | None = None
        if id is not None and remembered is not None:
            name = f"{len(key)}:{key}{id}"
            if remembered.knows(name, watermark):
                self.duplicates += 1
                return DUPLICATE
        fate: i64 = LATE
        for intake in self.intakes:
            stamp.time, intake.was_late = time, False
            if intake.add(key, values, stamp):
                fate = TAKEN
            if intake.was_late:
                self.grace_needed = max(self.grace_needed, watermark - time + self.grace)
        if name is not None and remembered is not None and fate == TAKEN:
            remembered.keep(name, time + self.within)
        return fate

    def take_all(self) -> list[Batch]:
        """One for each store that the plan ships."""
        return [intake.take(FOREVER) for intake in self.intakes]

    def add_counts(self, counts: Counts) -> None:
        for store, intake in zip(self.plan.stores, self.intakes, strict=True):
            for window, late in zip(store.windows, intake.late, strict=True):
                if late:
                    counts.late[window.name] += late
            intake.late = [0] * len(intake.late)
        counts.duplicates += self.duplicates
        counts.grace_needed = max(counts.grace_needed, self.grace_needed)
        self.duplicates = self.grace_needed = 0
