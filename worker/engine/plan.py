"""A pipeline, worked out once into what all its tasks share: fields, slots and stable ids."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from xxhash import xxh3_64_hexdigest

from worker.aggregates.custom import load_custom
from worker.aggregates.monoid import Monoid
from worker.aggregates.registry import OPS
from worker.engine.advice import Advice
from worker.events.formats import Decoder, make_decoder
from worker.events.timestamps import TimeReader
from worker.pipeline import model
from worker.pipeline.expressions import Expression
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
    """Windows that share their items."""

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
    ) -> None:
        self.pipeline = pipeline
        self.slots: dict[str, SlotPlan] = {}
        self.aggregates = [self._add_aggregate(*item) for item in pipeline.aggregates.items()]
        self.slot_ids = list(self.slots)
        self.windows: list[WindowPlan] = []
        for name, window in pipeline.windows.items():
            self._add_window(name, window)
        self.stores = self._stores()
        self.fields = self._fields()
        self.positions = {path: index for index, path in enumerate(self.fields)}
        self.decoder = decoder_factory(pipeline, self.fields)
        self.time_reader = TimeReader(pipeline.time)
        self.advice = Advice(self.fields, self.decoder, self.time_reader)
        # State can't carry over a change of any of these.
        self.identity: dict[str, Any] = {
            "source.topic": sorted(pipeline.source.topics),
            "key": list(pipeline.key),
            "time.field": pipeline.time.field,
            "regrouping": pipeline.regroups,
        }
        kinds = {id: store.items.kind for store in self.stores for id in store.ids}
        names = {id: each.slot.monoid.identity[0] for id, each in self.slots.items()}
        self.format1 = Format1(self.identity, kinds, names)

    def bind(self, expression: Expression | None) -> Callable[[Sequence[Any]], Any] | None:
        """An expression over an event's fields."""
        return None if expression is None else expression.bind(self.positions)

    def _add_aggregate(self, name: str, aggregate: model.Aggregate) -> AggregatePlan:
        if aggregate.op in OPS:
            monoid = OPS[aggregate.op].build(**aggregate.options)
        else:
            monoid = load_custom(aggregate.op, aggregate.options, self.pipeline.folder, name)
        where = aggregate.where and aggregate.where.canonical
        slot_id = stable_id(monoid.identity, aggregate.field, aggregate.by, where, aggregate.nan)
        if slot_id not in self.slots:
            reads = (monoid.prepares, aggregate.field, aggregate.by, where, aggregate.nan)
            value_id = None if aggregate.field is None and where is None else stable_id(*reads)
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

    def _fields(self) -> tuple[str, ...]:
        pipeline = self.pipeline
        paths: list[str | None] = [path for path in pipeline.key if path != model.RECORD_KEY]
        paths.append(pipeline.time.field)
        expressions = [pipeline.source.where]
        for aggregate in pipeline.aggregates.values():
            paths += (aggregate.field, aggregate.by)
            expressions.append(aggregate.where)
        for expression in expressions:
            paths += expression.fields if expression else ()
        return tuple(dict.fromkeys(path for path in paths if path is not None))
