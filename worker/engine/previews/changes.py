"""What a pipeline file would do to the deployed state, in words for `validate --connect`."""

from collections.abc import Iterator

from worker.base.hints import many
from worker.engine.changing.adoption import Adoption
from worker.engine.messages import Incomplete
from worker.engine.plan.other_keys import ASKER, KEY_SLOT
from worker.engine.plan.plan import NEWEST_SLOT, Plan
from worker.engine.tasks.older_formats import NO_SIZES, lacks_sizes
from worker.engine.tasks.task import Task
from worker.pipeline.durations import format_duration
from worker.state.log.outline import Outline


class Changes:
    """Gathered from partitions that have been restored just as `run` restores them."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._lines: dict[str, None] = {}
        self.incomplete: list[Incomplete] = []

    def add(self, task: Task) -> None:
        if task.checkpointer:
            self._lines |= dict.fromkeys(self._describe(task.checkpointer.adoption))
            self.incomplete += task.incomplete

    def lines(self) -> list[str]:
        return list(self._lines)

    def _describe(self, adoption: Adoption) -> Iterator[str]:
        plan, stored, donors = self._plan, adoption.stored, adoption.donors
        for window in plan.stored_windows:
            donor = stored[donors[window.id]].outline if window.id in donors else None
            if window.id not in donors:
                yield f"{_named(window.outline)}: new, and starts empty"
            elif donor is None or donors[window.id] == window.id:
                yield f"{_named(window.outline)}: state kept"
            else:
                yield f"{_named(window.outline)}: state kept, from {_named(donor)} {_shape(donor)}"
        unused = [each for id, each in stored.items() if id not in donors.values()]
        for outline in (each.outline for each in unused if each.outline):
            yield f"{_named(outline)} {_shape(outline)}: state dropped"
        for name, aggregate in zip(plan.pipeline.aggregates, plan.aggregates, strict=True):
            if aggregate.slot.id in adoption.new_slots:
                yield f"aggregate {name}: new, and starts empty"
        dropped = adoption.lost_slots - {NEWEST_SLOT, ASKER}
        if slots := [slot for slot in dropped if not slot.startswith(KEY_SLOT)]:
            lost = many(len(slots), "aggregate")
            yield f"{lost} no longer in the file: state dropped"
        if lacks_sizes(stored):
            if unused:
                yield f"{many(len(unused), 'window')} no longer in the file: state dropped"
            if adoption.new_slots - {NEWEST_SLOT} or (unused and plan.outlines.keys() - donors):
                yield f"warning: {NO_SIZES}"


def _named(outline: Outline) -> str:
    if outline.key:
        return f"key {outline.key_name}"
    return f"window {outline.name}" if outline.rollup is None else f"a roll-up of {outline.name}"


def _shape(outline: Outline) -> str:
    window = outline.window
    if window.kind == "session":
        return f"(gap {format_duration(window.size)})"
    every = format_duration(window.every) if window.every else "event"
    return f"(size {format_duration(window.size)}, every {every})"
