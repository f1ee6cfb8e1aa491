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
from worker.windows.items import Codec, EventCodec, PaneCodec

STEPPED = ("tumbling", "hopping", "cumulative")


def stable_id(*definition: Any) -> str:
    """Stored state is found by this, so it must never change for a given definition."""
    return xxh3_64_hexdigest(json.dumps(definition, sort_keys=True, default=str).encode())


@dataclass
class Slot:
    """One partial of every item. Aggregates that would fold the same thing share a slot."""

    id: str
    monoid: Monoid
    definition: model.Aggregate
    names: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class AggregatePlan:
    id: str
    monoid: Monoid
    slot: int
    over: int | None


@dataclass(frozen=True)
class WindowPlan:
    id: str
    name: str
    definition: model.Window

    @property
    def stepped(self) -> bool:
        return self.definition.kind in STEPPED


class Plan:
    def __init__(
        self,
        pipeline: model.Pipeline,
        decoder_factory: Callable[[model.Pipeline, Sequence[str]], Decoder] = make_decoder,
    ) -> None:
        self.pipeline = pipeline
        self.slots: list[Slot] = []
        self.aggregates = [self._add_aggregate(*item) for item in pipeline.aggregates.items()]
        self.slot_ids = [slot.id for slot in self.slots]
        self.monoids = [slot.monoid for slot in self.slots]
        self.windows: list[WindowPlan] = []
        for name, window in pipeline.windows.items():
            self._add_window(name, window)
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

    def bind(self, expression: Expression | None) -> Callable[[Sequence[Any]], Any] | None:
        """An expression over an event's fields."""
        return None if expression is None else expression.bind(self.positions)

    def codec(self, window: WindowPlan, stored_slots: list[str] | None = None) -> Codec:
        stored = self.slot_ids if stored_slots is None else stored_slots
        return (PaneCodec if window.stepped else EventCodec)(self.monoids, self.slot_ids, stored)

    def _add_aggregate(self, name: str, aggregate: model.Aggregate) -> AggregatePlan:
        if aggregate.op in OPS:
            monoid = OPS[aggregate.op].build(**aggregate.options)
        else:
            monoid = load_custom(aggregate.op, aggregate.options, self.pipeline.folder, name)
        where = aggregate.where and aggregate.where.canonical
        slot_id = stable_id(monoid.identity, aggregate.field, aggregate.by, where, aggregate.nan)
        ids = [slot.id for slot in self.slots]
        index = ids.index(slot_id) if slot_id in ids else len(ids)
        if index == len(ids):
            self.slots.append(Slot(slot_id, monoid, aggregate))
        self.slots[index].names.append(name)
        # Options at their defaults are left out, so that a later release can add options.
        defaults = OPS[aggregate.op].options if aggregate.op in OPS else {}
        options = {
            option: float(value)
            for option, value in aggregate.options.items()
            if option in defaults and value != defaults[option].default
        }
        aggregate_id = stable_id(slot_id, aggregate.op, options, aggregate.over)
        return AggregatePlan(aggregate_id, monoid, index, aggregate.over)

    def _add_window(self, name: str, window: model.Window) -> None:
        kind = "hopping" if window.kind == "tumbling" else window.kind
        shape = (kind, window.size, window.every, window.offset, window.max_events)
        twins = 0
        while stable_id(shape, twins) in (other.id for other in self.windows):
            twins += 1
        self.windows.append(WindowPlan(stable_id(shape, twins), name, window))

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
