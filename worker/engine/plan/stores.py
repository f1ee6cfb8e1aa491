"""Which of a pipeline's windows share a store, and the ids under which they are stored."""

import json
from dataclasses import dataclass, field, replace
from typing import Any

from msgspec.structs import replace as changed
from xxhash import xxh3_64_hexdigest

from worker.base.zones import zone_named
from worker.engine.plan.key_fields import KeyPart
from worker.pipeline import model
from worker.pipeline.durations import Months
from worker.sliding.items import Items, Slot
from worker.state.log.outline import Outline
from worker.windows.time.calendar import Calendar
from worker.windows.time.grid import Grid, Rounded

MOST_SHARERS = 56  # windows of one store: each has a bit in a pane


def stable_id(*definition: Any) -> str:
    """Stored state is found by this, so it must never change for a given definition."""
    return xxh3_64_hexdigest(json.dumps(definition, sort_keys=True, default=str).encode())


@dataclass(frozen=True)
class WindowPlan:
    id: str
    outline: Outline
    definition: model.Window
    _grids: dict[int, Grid] = field(default_factory=dict, compare=False)

    @property
    def name(self) -> str:
        return self.outline.name

    def span_of(self, reach: int | None) -> int:
        return min(reach or self.definition.size, self.definition.size)

    @property
    def grid(self) -> Grid:
        return self.grid_for(self.definition.size)

    def grid_for(self, span: int) -> Grid:
        """For all of the window, or for its newest part."""
        if span not in self._grids:
            shape = self.definition
            steps = (shape.every, shape.offset, shape.kind == "cumulative")
            if shape.zone:
                self._grids[span] = Calendar(span, *steps, zone_named(shape.zone))
            elif shape.panes:
                self._grids[span] = Rounded(span, max(1, span // shape.panes), 0, False)
            else:
                self._grids[span] = Grid(span, *steps)
        return self._grids[span]


@dataclass(frozen=True)
class StorePlan:
    """Windows that share their items. With no windows, it stands for unfolded events."""

    items: Items
    windows: list[WindowPlan]
    rollups: list["StorePlan"] = field(default_factory=list)  # the same windows, for each subset
    part: KeyPart | None = None  # for one of those

    @property
    def is_branch(self) -> bool:
        """Whether its items have other owners than those of their events' keys."""
        return self.part is not None or any(window.outline.key for window in self.windows)

    @property
    def ids(self) -> list[str]:
        return [window.id for window in self.windows]


def plan_windows(pipeline: model.Pipeline) -> list[WindowPlan]:
    plans: list[WindowPlan] = []
    for name, window in pipeline.windows.items():
        kind = "hopping" if window.kind == "tumbling" else window.kind
        shape: tuple[Any, ...] = (kind, window.size, window.every, window.offset, window.max_events)
        if window.zone or window.at_once or window.panes:
            months = [isinstance(span, Months) for span in (window.size, window.every)]
            shape += (window.zone, months, window.at_once, window.panes)
        twins = 0
        while stable_id(shape, twins) in (other.id for other in plans):
            twins += 1
        outline = Outline.of(name, window, pipeline.time.revise)
        plans.append(WindowPlan(stable_id(shape, twins), outline, window))
    return plans


def plan_stores(
    pipeline: model.Pipeline, windows: list[WindowPlan], slots: list[Slot]
) -> list[StorePlan]:
    sharers: dict[tuple[Any, ...], list[WindowPlan]] = {}
    for window in windows:
        sharers.setdefault(_store_name(window), []).append(window)
    stores = []
    for (kind, *_), sharing in sharers.items():
        for first in range(0, len(sharing), MOST_SHARERS):
            items = Items(slots, kind, not pipeline.regroups, pipeline.time.revise > 0)
            own = sharing[first : first + MOST_SHARERS]
            stores.append(
                StorePlan(
                    items, own, [_rolled_up(pipeline, items, own, kept) for kept in pipeline.rollup]
                )
            )
    return stores


def _store_name(window: WindowPlan) -> tuple[Any, ...]:
    shape = window.definition
    if shape.kind == "event":
        return "events", shape.at_once
    if shape.kind == "session":
        return "sessions", window.id
    step = shape.zone, shape.every, isinstance(shape.every, Months)
    if shape.kind == "cumulative":  # its closed panes collapse, which suits no other
        return "panes", step, shape.offset, shape.size
    return "panes", step, shape.offset if step[2] else shape.offset % shape.every


def _rolled_up(
    pipeline: model.Pipeline, items: Items, windows: list[WindowPlan], kept: tuple[str, ...]
) -> StorePlan:
    """Its windows have ids of their own, so that a subset comes and goes as a window does."""
    places = tuple(name in kept for name in pipeline.key)
    own = [
        replace(each, id=stable_id(each.id, places), outline=changed(each.outline, rollup=places))
        for each in windows
    ]
    return StorePlan(items, own, part=KeyPart(pipeline.key, kept))
