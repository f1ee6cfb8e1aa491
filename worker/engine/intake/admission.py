# cython: nonecheck=False
"""An event that has its key and time: a duplicate is dropped, and any other goes to the windows."""

from __future__ import annotations

from collections import Counter
from typing import Any, Final, final

import cython
from cython import longlong as i64

from worker.aggregates.monoid import Stamp
from worker.base.time_bounds import FOREVER
from worker.engine.messages import Counts
from worker.engine.plan.plan import Plan
from worker.engine.plan.routing import rolled_up
from worker.engine.plan.scatter import Scatter
from worker.engine.plan.stores import StorePlan
from worker.pipeline.durations import format_duration
from worker.state.batch import Batch
from worker.windows.dedupe import RememberedIds
from worker.windows.intake import AtOnceIntake, EventIntake, Intake, KeepingIntake, SessionIntake
from worker.windows.pane_intake import PaneIntake
from worker.words.word import Block, Word

# What becomes of an event.
TAKEN: Final = 0
LATE: Final = 1  # for every window
DUPLICATE: Final = 2

LISTED_ELEMENTS: Final = 100  # in a dead letter


def make_intake(plan: Plan, store: StorePlan) -> Intake:
    time, items, shape = plan.pipeline.time, store.items, store.windows[0].definition
    clamp, items = time.late == "clamp", plan.whole if plan.other_keys else items
    if items.panes:
        return PaneIntake(items, [window.grid for window in store.windows], clamp, time.revise)
    if items.folded:
        return SessionIntake(items, clamp, shape.size)
    if shape.at_once:
        return AtOnceIntake(items, len(store.windows))
    if time.late == "keep":
        return KeepingIntake(items, [window.grid for window in store.windows])
    return EventIntake(items, len(store.windows), clamp)


@cython.cclass
class Admission:
    plan: Any
    windowing: Any
    intakes: list[Intake]
    sets: list[Any]  # the windows of each, if they are here
    readings: list[Any]  # the aggregates that need their values in order, and where those are
    remembered: RememberedIds | None
    scatter: Scatter | None  # if the pipeline has other keys
    within: i64
    grace: i64
    # Of the event in hand.
    element: i64  # which of its record's it is, or -1 if that has no elements
    behind: i64  # the watermark, if that made it miss a row; or else 0
    # Since the counts were last taken.
    stale: Any
    duplicates: i64
    grace_needed: i64

    def __init__(self, plan: Plan, windowing: Any) -> None:
        """`windowing` is None for a source partition whose events are regrouped."""
        dedupe = plan.pipeline.source.dedupe
        self.plan, self.intakes = plan, [make_intake(plan, store) for store in plan.stores]
        self.windowing = windowing
        self.sets = [family[0] for family in windowing.families] if windowing else []
        slots = dict(zip(plan.pipeline.aggregates, plan.aggregates, strict=True))
        self.readings = [(x, plan.slots[slots[x].slot.id].slot.value_at) for x in plan.readings]
        asks = not (windowing and windowing.is_asked)
        self.scatter = Scatter(plan, asks) if plan.other_keys else None
        self.remembered, self.stale = windowing and windowing.remembered, Counter()
        self.element, self.behind = -1, 0
        self.within = dedupe.within if dedupe else 0
        self.grace, self.duplicates, self.grace_needed = plan.pipeline.time.grace, 0, 0

    @cython.cfunc
    def admit(self, key: Word, id: Word, values: Block, stamp: Stamp, record: Any) -> i64:
        """`id` is what `dedupe.by` gave."""
        if not id or self.remembered is None:
            return self.offer(key, values, stamp)
        name, time = self.remembered.name_of(key, id), stamp.time
        if self.remembered.knows(name, stamp.watermark):
            self.duplicates += 1
            return DUPLICATE
        fate = self.offer(key, values, stamp)
        if fate == TAKEN:
            self.remembered.keep(name, (stamp.ceiling if stamp.is_future else time) + self.within)
        return fate

    @final
    @cython.cfunc
    def offer(self, key: Word, values: Block, stamp: Stamp) -> i64:
        time = stamp.time
        fate: i64 = LATE
        is_stale, self.behind = False, 0
        for index in range(len(self.intakes)):
            intake = cython.cast(Intake, self.intakes[index])  # with no check of its class
            stamp.time, intake.was_late = time, False
            if (intake.takes_future or not stamp.is_future) and intake.add(key, values, stamp):
                fate, is_stale = TAKEN, is_stale or stamp.is_stale
            if intake.was_late:
                self.behind = stamp.watermark - time
                needed = self.behind - intake.leeway + self.grace
                self.grace_needed = max(self.grace_needed, needed)
        if is_stale and self.readings:
            self.note_stale(values)
        return fate

    def lateness(self) -> str:
        """Why the event in hand is late."""
        if self.behind > 0:
            return f"its time is {format_duration(self.behind)} behind the watermark"
        return "its rows were written for good while its partition was quiet. Raise time.idle"

    @cython.cfunc
    def note_stale(self, values: Block) -> None:
        at: i64
        for name, at in self.readings:
            if values[at]:
                self.stale[name] += 1
                self.plan.advice.warn_of_record(
                    f"stale {name}",
                    f"{name}: a reading came behind the watermark, and would look like a reset."
                    " Such readings are skipped and counted as unusable. A longer time.grace keeps"
                    " those that are out of order, but a slow clock must be fixed at the producer.",
                )

    def catch_up(self, watermark: int, is_news: bool = False) -> None:
        """Tells the intakes of their windows, which are at this watermark.

        `is_news`: in a rebuild, the next events had not reached those windows before.
        """
        for intake, windows in zip(self.intakes, self.sets, strict=False):
            intake.follow(windows, watermark)
            if is_news:
                intake.close(self.windowing.closed_before(windows))

    def take(self, index: int, watermark: int) -> list[Batch]:
        """From one intake: for its own store, and then for each of its roll-ups or other keys."""
        batch = self.intakes[index].take(watermark)
        if self.scatter is not None:
            return self.scatter.spread(batch)
        return [batch, *[rolled_up(batch, each.part) for each in self.plan.stores[index].rollups]]

    def take_all(self) -> list[Batch]:
        """One for each store that the plan ships."""
        batches: list[Batch] = []
        for index in range(len(self.intakes)):
            batches += self.take(index, FOREVER)
        return batches

    def add_counts(self, counts: Counts) -> None:
        for store, intake in zip(self.plan.stores, self.intakes, strict=True):
            for own, total in ((intake.late, counts.late), (intake.stragglers, counts.stragglers)):
                for index, window in enumerate(store.windows):
                    if own[index]:
                        total[window.name] += own[index]
                        own[index] = 0
        counts.unusable.update(self.stale)
        self.stale.clear()
        counts.duplicates += self.duplicates
        counts.grace_needed = max(counts.grace_needed, self.grace_needed)
        self.duplicates = self.grace_needed = 0
