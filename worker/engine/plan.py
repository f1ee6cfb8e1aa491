"""A pipeline, worked out once into what all its tasks share: fields, slots and stable ids."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from xxhash import xxh3_64_hexdigest

from worker.aggregates.custom import load_custom
from worker.aggregates.monoid import Monoid
from worker.aggregates.pick import First
from worker.aggregates.registry import OPS
from worker.engine.advice import Advice
from worker.events.formats import Decoder, make_decoder
from worker.events.shaping.shape import Shape, new_scope
from worker.events.timestamps import TimeReader
from worker.pipeline import model
from worker.pipeline.expressions.binding import Binder, by_position
from worker.sliding.items import Items, Slot
from worker.state.format1 import Format1
from worker.windows.grid import Grid

MOST_SHARERS = 56  # windows of one store: each has a bit in a pane


def stable_id(*definition: Any) -> str:
    """Stored state is found by this, so it must never change for a given definition."""
    return xxh3_64_hexdigest(json.dumps(definition, sort_keys=True, default=str).encode())


@dataclass
class SlotPlan:
    slot: Slot
    definition: model.Aggregate
    names: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class AggregatePlan:
    id: str
    monoid: Monoid
    slot: Slot
    over: int | None


@dataclass(frozen=True)
class WindowPlan:
    id: str
    name: str
    definition: model.Window

    @property
    def grid(self) -> Grid:
        shape = self.definition
        return Grid(shape.size, shape.every, shape.offset, shape.kind == "cumulative")


@dataclass(frozen=True)
class StorePlan:
    """Windows that share their items. With no windows, it stands for unfolded events."""

    items: Items
    windows: list[WindowPlan]

    @property
    def ids(self) -> list[str]:
        return [window.id for window in self.windows]


class Plan:
    def __init__(
        self,
        pipeline: model.Pipeline,
        decoder_factory: Callable[[model.Pipeline, Sequence[str]], Decoder] = make_decoder,
        tables: Mapping[str, dict[str, Any]] | None = None,
        *,
        whole_events: bool = False,
    ) -> None:
        self.pipeline = pipeline
        # Whoever drives the tasks may go on changing their entries.
        self.tables = {name: (tables or {}).get(name, {}) for name in pipeline.tables}
        self.shape = Shape(pipeline, new_scope(pipeline, self.tables), whole_events)
        self._bind_rows()
        self.slots: dict[str, SlotPlan] = {}
        self.aggregates = [self._add_aggregate(*item) for item in pipeline.aggregates.items()]
        self.slot_ids = list(self.slots)
        self.windows: list[WindowPlan] = []
        for name, window in pipeline.windows.items():
            self._add_window(name, window)
        self.stores = self._stores()
        slots = [each.slot for each in self.slots.values()]
        note = Slot("note", First(), "note", slots)  # which holds any value as it is
        self.unfolded = StorePlan(Items([*slots, note], "events", False), [])
        dedupe = pipeline.source.dedupe
        self.shipped = [self.unfolded] if dedupe else self.stores  # when regrouping
        self.dedupe_id = dedupe and stable_id("dedupe", *map(self.shape.definition, dedupe.by))
        self.decoder = decoder_factory(pipeline, self.shape.decoded)
        self.time_reader = TimeReader(self.shape.time)
        self.advice = Advice(self.shape)
        # State can't carry over a change of any of these.
        self.identity: dict[str, Any] = {
            "source.topic": sorted(pipeline.source.topics),
            "key": [self._shown(name) for name in pipeline.key],
            "time.field": self._shown(pipeline.time.field),
            "regrouping": pipeline.regroups,
        }
        kinds = {id: store.items.kind for store in self.stores for id in store.ids}
        names = {id: each.slot.monoid.identity[0] for id, each in self.slots.items()}
        self.format1 = Format1(self.identity, kinds, names)

    def _bind_rows(self) -> None:
        pipeline = self.pipeline
        positions = {column: index for index, column in enumerate(pipeline.columns)}
        bounds = {("field", "window_start"), ("field", "window_end")}
        bind = Binder(self.shape.scope, by_position(positions), bounds).bind
        self.derive = [bind(each.tree) for each in pipeline.derive.values()]
        self.when = None if pipeline.sink.when is None else bind(pipeline.sink.when.tree)

    def _add_aggregate(self, name: str, aggregate: model.Aggregate) -> AggregatePlan:
        if aggregate.op in OPS:
            monoid = OPS[aggregate.op].build(**aggregate.options)
        else:
            monoid = load_custom(aggregate.op, aggregate.options, self.pipeline.folder, name)
        where = self.shape.condition_definition(aggregate.where)
        reads = (*map(self.shape.definition, (aggregate.field, aggregate.by)), where, aggregate.nan)
        slot_id = stable_id(monoid.identity, *reads)
        if slot_id not in self.slots:
            is_plain = aggregate.field is None and where is None
            value_id = None if is_plain else stable_id(monoid.prepares, *reads)
            slot = Slot(slot_id, monoid, value_id, [each.slot for each in self.slots.values()])
            self.slots[slot_id] = SlotPlan(slot, aggregate)
        self.slots[slot_id].names.append(name)
        # Options at their defaults are left out, so that a later release can add options.
        defaults = OPS[aggregate.op].options if aggregate.op in OPS else {}
        options = {
            option: float(value)
            for option, value in aggregate.options.items()
            if option in defaults and value != defaults[option].default
        }
        aggregate_id = stable_id(slot_id, aggregate.op, options, aggregate.over)
        return AggregatePlan(aggregate_id, monoid, self.slots[slot_id].slot, aggregate.over)

    def _add_window(self, name: str, window: model.Window) -> None:
        kind = "hopping" if window.kind == "tumbling" else window.kind
        shape = (kind, window.size, window.every, window.offset, window.max_events)
        twins = 0
        while stable_id(shape, twins) in (other.id for other in self.windows):
            twins += 1
        self.windows.append(WindowPlan(stable_id(shape, twins), name, window))

    def _stores(self) -> list[StorePlan]:
        sharers: dict[tuple[Any, ...], list[WindowPlan]] = {}
        for window in self.windows:
            shape = window.definition
            if shape.kind == "event":
                name: tuple[Any, ...] = ("events",)
            elif shape.kind == "session":
                name = ("sessions", window.id)
            elif shape.kind == "cumulative":  # its closed panes collapse, which suits no other
                name = ("panes", shape.every, shape.offset, shape.size)
            else:
                name = ("panes", shape.every, shape.offset % shape.every)
            sharers.setdefault(name, []).append(window)
        slots, one_source = [each.slot for each in self.slots.values()], not self.pipeline.regroups
        return [
            StorePlan(Items(slots, name[0], one_source), windows[first : first + MOST_SHARERS])
            for name, windows in sharers.items()
            for first in range(0, len(windows), MOST_SHARERS)
        ]

    def _shown(self, name: str | None) -> str | None:
        """A name, with its definition if it is computed."""
        definition = self.shape.definition(name)
        return name if definition == name else f"{name} ({definition})"
