"""A pipeline, worked out once into what all its tasks share: fields, slots and stable ids."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from worker.aggregates.custom import load_custom
from worker.aggregates.monoid import Monoid
from worker.aggregates.newest import Newest
from worker.aggregates.pick import Carried
from worker.aggregates.readings import lookback_of
from worker.aggregates.registry import OPS
from worker.engine.advice.odd_input import Advice
from worker.engine.plan.key_fields import KeyPart
from worker.engine.plan.stores import StorePlan, plan_stores, plan_windows, stable_id
from worker.events.formats import Decoder, make_decoder
from worker.events.shaping.shape import Shape, new_scope
from worker.events.time_reader import TimeReader
from worker.expressions import Expression
from worker.expressions.binding import Binder, by_position
from worker.expressions.terms import Term
from worker.pipeline import model
from worker.sliding.items import Items, Slot
from worker.state.log.parcel import RETURNED, UNFOLDED_SLOTS

REGROUPING = "regrouping"
OWNER_PART = "the part of the key that it regroups by"
NEWEST_SLOT = stable_id(Newest().identity, None, None, None, "propagate")
_RECORD_STRIDE = 1 << 17  # more than a record may have events


@dataclass
class SlotPlan:
    slot: Slot
    definition: model.Aggregate
    names: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class AggregatePlan:
    monoid: Monoid
    slot: Slot
    over: int | None


class Plan:
    def __init__(
        self,
        pipeline: model.Pipeline,
        decoder_factory: Callable[[model.Pipeline, Sequence[str]], Decoder] = make_decoder,
        tables: Mapping[str, dict[str, Any]] | None = None,
        *,
        whole_events: bool = False,
        packs_rows: bool = False,
    ) -> None:
        self.pipeline, self.packs_rows = pipeline, packs_rows
        # Whoever drives the tasks may go on changing their entries.
        self.tables = {name: (tables or {}).get(name, {}) for name in pipeline.tables}
        self.shape = Shape(pipeline, new_scope(pipeline, self.tables), whole_events)
        self._bind_rows()
        self.slots: dict[str, SlotPlan] = {}
        self.aggregates = [self._add_aggregate(*item) for item in pipeline.aggregates.items()]
        self.included = [
            self._add_slot(Carried(), model.Aggregate("", field=name), name)
            for name in pipeline.sink.include
        ]
        # A pane does not otherwise know the times of its events.
        is_needed = pipeline.serve and any(each.every for each in pipeline.windows.values())
        self.newest = self._add_slot(Newest(), model.Aggregate(""), "") if is_needed else None
        self.readings = [
            name
            for name, each in zip(pipeline.aggregates, self.aggregates, strict=True)
            if lookback_of(each.monoid)
        ]
        self.slot_ids, slots = list(self.slots), [each.slot for each in self.slots.values()]
        self.windows = plan_windows(pipeline)
        self.stores = plan_stores(pipeline, self.windows, slots)
        self.all_stores = [each for store in self.stores for each in (store, *store.rollups)]
        self.all_windows = [window for store in self.all_stores for window in store.windows]
        self.outlines = {window.id: window.outline for window in self.all_windows}
        self.has_at_once = any(window.at_once for window in pipeline.windows.values())
        # Events are numbered by their offset, so that reading them again gives the same order.
        self.stride = _RECORD_STRIDE if pipeline.source.is_reshaped else 1
        self._plan_shuffle(slots)
        dedupe = pipeline.source.dedupe
        self.dedupe_id = (
            stable_id("dedupe", *map(self.shape.definition, dedupe.by)) if dedupe else None
        )
        self.decoder = decoder_factory(pipeline, self.shape.decoded)
        self.time_reader = TimeReader(self.shape.time)
        self.advice = Advice(self.shape)
        shared = pipeline.owned_together
        # State can't carry over a change of any of these.
        self.identity: dict[str, Any] = {
            "source.topic": sorted(pipeline.source.topics),
            "key": [self._shown(name) for name in pipeline.key],
            "time.field": self._shown(pipeline.time.field),
            REGROUPING: pipeline.regroups,
            OWNER_PART: None if shared is None else list(shared),
        }

    def _bind_rows(self) -> None:
        pipeline = self.pipeline
        positions = {column: index for index, column in enumerate(pipeline.columns)}
        bounds = {("field", "window_start"), ("field", "window_end")}

        def bind(place: str, expression: Expression) -> Term:
            binder = Binder(self.shape.scope, place, by_position(positions), bounds)
            return binder.bind(expression.tree)

        self.derive = [bind(f"derive.{name}", each) for name, each in pipeline.derive.items()]
        self.when = None if pipeline.sink.when is None else bind("sink.when", pipeline.sink.when)

    def _add_aggregate(self, name: str, aggregate: model.Aggregate) -> AggregatePlan:
        if aggregate.op in OPS:
            monoid = OPS[aggregate.op].build(**aggregate.options)
        else:
            monoid = load_custom(
                aggregate.op, aggregate.options, self.pipeline.folder, name, aggregate.field
            )
        return AggregatePlan(monoid, self._add_slot(monoid, aggregate, name), aggregate.over)

    def _add_slot(self, monoid: Monoid, aggregate: model.Aggregate, name: str) -> Slot:
        define, where = self.shape.definition, self.shape.condition_definition(aggregate.where)
        is_list = isinstance(aggregate.field, tuple)
        field = list(map(define, aggregate.fields)) if is_list else define(aggregate.field)  # type: ignore[arg-type]
        reads = (field, define(aggregate.by), where, aggregate.nan)
        slot_id = stable_id(monoid.identity, *reads)
        if slot_id not in self.slots:
            value_id = (
                None if field is None and where is None else stable_id(monoid.prepares, *reads)
            )
            slot = Slot(slot_id, monoid, value_id, [each.slot for each in self.slots.values()])
            self.slots[slot_id] = SlotPlan(slot, aggregate)
        self.slots[slot_id].names.append(name)
        return self.slots[slot_id].slot

    def _plan_shuffle(self, slots: list[Slot]) -> None:
        pipeline, shared = self.pipeline, self.pipeline.owned_together
        carried = list(slots)
        for name in UNFOLDED_SLOTS:
            carried.append(Slot(name, Carried(), name, carried))
        self.unfolded = StorePlan(Items(carried, "events", False), [])
        self.packed = Items(carried[: len(slots) + 1], "events", False)  # up to the id
        # Whether only a key's owner can tell what becomes of an event.
        self.unfolds = bool(pipeline.source.dedupe) or any(
            window.kind == "session" for window in pipeline.windows.values()
        )
        folded = [] if self.unfolds else self.all_stores
        returned = [store for store in folded if store.part is not None]
        self.shipped = [*folded, *returned, self.unfolded]
        self.shipped_kinds = ["items"] * len(folded) + [RETURNED] * len(returned) + ["items"]
        self.owner_part = None if shared is None else KeyPart(pipeline.key, shared)
        # For `top`: None if all keys are one group.
        self.group_of = None if shared == () else self.owner_part or str

    def _shown(self, name: str | None) -> str | None:
        """A name, with its definition if it is computed."""
        definition = self.shape.definition(name)
        return name if definition == name else f"{name} ({definition})"
