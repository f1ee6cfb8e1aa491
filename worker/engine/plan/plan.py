"""A pipeline, worked out once into what all its tasks share: fields, slots and stable ids."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from worker.aggregates.custom import load_custom
from worker.aggregates.monoid import Monoid
from worker.aggregates.newest import Newest
from worker.aggregates.pick import Carried
from worker.aggregates.readings import lookback_of
from worker.aggregates.registry import OPS
from worker.engine.advice.odd_input import Advice
from worker.engine.plan.key_fields import KeyPart
from worker.engine.plan.other_keys import (
    ASKER,
    KEY_SLOT,
    OtherKey,
    laid_out,
    mail_items,
    window_for,
)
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
from worker.state.overflow import Blob, Overflow

REGROUPING = "regrouping"
OWNER_PART = "the part of the key that it regroups by"
NEWEST_SLOT = stable_id(Newest().identity, None, None, None, "propagate")
_RECORD_STRIDE = 1 << 17  # more than a record may have events


@dataclass
class SlotPlan:
    slot: Slot
    definition: model.Aggregate | None  # None if no field of an event gives its value
    names: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class AggregatePlan:
    monoid: Monoid
    slot: Slot  # in the items of its key
    reach: int | None  # how far back, unless as far as its window
    ago: int
    key: str  # the id of its own, or empty


class Plan:
    def __init__(
        self,
        pipeline: model.Pipeline,
        decoder_factory: Callable[[model.Pipeline, Sequence[str]], Decoder] = make_decoder,
        tables: Mapping[str, dict[str, Any]] | None = None,
        *,
        whole_events: bool = False,
        packs_rows: bool = False,
        overflow: Overflow | None = None,
    ) -> None:
        self.pipeline, self.packs_rows, self.overflow = pipeline, packs_rows, overflow
        # Whoever drives the tasks may go on changing their entries.
        self.tables = {name: (tables or {}).get(name, {}) for name in pipeline.tables}
        self.shape = Shape(pipeline, new_scope(pipeline, self.tables), whole_events)
        self._bind_rows()
        self.slots: dict[str, SlotPlan] = {}
        named = pipeline.aggregates.items()
        planned = {name: self._add_aggregate(name, x, "") for name, x in named if x.key is None}
        self.included = [
            self._add_slot(Carried(), model.Aggregate("", field=name), name)
            for name in pipeline.sink.include
        ]
        # A pane does not otherwise know the times of its events.
        is_needed = pipeline.serve and any(each.every for each in pipeline.windows.values())
        self.newest = self._add_slot(Newest(), model.Aggregate(""), "") if is_needed else None
        self.windows = plan_windows(pipeline)
        # The events of the pipeline's key have the slots so far, and a ticket for each other key.
        key_ids = {x: stable_id("key", *map(self.shape.definition, x)) for x in pipeline.other_keys}
        self.key_slots = {fields: self._carry(KEY_SLOT + id) for fields, id in key_ids.items()}
        self.stores = plan_stores(pipeline, self.windows, [x.slot for x in self.slots.values()])
        keys = {id: fields for fields, id in reversed(key_ids.items())}
        for name, aggregate in named:
            if aggregate.key is not None:
                planned[name] = self._add_aggregate(name, aggregate, key_ids[aggregate.key])
        self.aggregates = [planned[name] for name in pipeline.aggregates]
        self.other_keys = [self._add_key(id, keys[id]) for id in dict.fromkeys(key_ids.values())]
        self.ticket_at = self.slots[ASKER].slot.value_at if self.other_keys else -1
        self.readings = [
            name
            for name, each in zip(pipeline.aggregates, self.aggregates, strict=True)
            if lookback_of(each.monoid)
        ]
        self.slot_ids, slots = list(self.slots), [each.slot for each in self.slots.values()]
        self.whole = Items(slots, "events", False)  # events that have yet to be scattered
        self.all_stores = [each for store in self.stores for each in (store, *store.rollups)]
        self.all_windows = [window for store in self.all_stores for window in store.windows]
        self.stored_windows = [*self.all_windows, *(key.window for key in self.other_keys)]
        self.outlines = {window.id: window.outline for window in self.stored_windows}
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

    def make_room(self, is_urgent: bool = False) -> None:
        """Between two steps of work: keys may leave memory."""
        if self.overflow:
            self.overflow.make_room(is_urgent)

    def keep(self, data: bytes) -> Blob:
        """For state records on their way, all of which may not fit in memory."""
        return self.overflow.keep(data) if self.overflow else data

    def _bind_rows(self) -> None:
        pipeline = self.pipeline
        positions = {column: index for index, column in enumerate(pipeline.columns)}
        bounds = {("field", "window_start"), ("field", "window_end")}

        def bind(place: str, expression: Expression) -> Term:
            binder = Binder(self.shape.scope, place, by_position(positions), bounds)
            return binder.bind(expression.tree)

        self.derive = [bind(f"derive.{name}", each) for name, each in pipeline.derive.items()]
        self.when = None if pipeline.sink.when is None else bind("sink.when", pipeline.sink.when)

    def _add_aggregate(self, name: str, aggregate: model.Aggregate, key: str) -> AggregatePlan:
        if aggregate.op in OPS:
            monoid = OPS[aggregate.op].build(**aggregate.options)
        else:
            monoid = load_custom(
                aggregate.op, aggregate.options, self.pipeline.folder, name, aggregate.field
            )
        over, slot = aggregate.over, self._add_slot(monoid, aggregate, name, key)
        reach = over and type(over)(over + aggregate.ago)  # which may be Months
        return AggregatePlan(monoid, slot, reach, aggregate.ago, key)

    def _add_key(self, id: str, fields: tuple[str, ...]) -> OtherKey:
        own, named = self.windows[0], list(self.pipeline.aggregates.values())
        places = [at for at, each in enumerate(self.aggregates) if each.key == id]
        ticket, whole = self._carry(KEY_SLOT + id), [self.aggregates[at].slot for at in places]
        slots = laid_out([ticket, self._carry(ASKER), *whole])
        moves = {
            (slot.value_at + word, slots[slot.id].value_at + word)
            for slot in whole
            for word in range(slot.arity)
        }
        shape, columns = own.definition, {}
        for at, slot in zip(places, whole, strict=True):
            planned = self.aggregates[at] = replace(self.aggregates[at], slot=slots[slot.id])
            covers = own.span_of(planned.reach), planned.ago, shape.max_events, shape.panes
            columns[at] = stable_id(slot.id, named[at].op, named[at].options, covers, shape.current)
        size = max(own.span_of(self.aggregates[at].reach) for at in places)
        items = Items(list(slots.values()), "events", False)
        store, reply = (
            StorePlan(items, [window_for(own, id, fields, size)]),
            mail_items(list(columns.values())),
        )
        in_reply = {slot.id: slot for slot in reply.slots}
        by_place = {at: in_reply[column] for at, column in columns.items()}
        return OtherKey(
            id, fields, ticket, store, sorted(moves), by_place, reply, mail_items(["taken"])
        )

    def _carry(self, id: str) -> Slot:
        earlier = [each.slot for each in self.slots.values()]
        return self.slots.setdefault(id, SlotPlan(Slot(id, Carried(), id, earlier), None)).slot

    def _add_slot(
        self, monoid: Monoid, aggregate: model.Aggregate, name: str, key: str = ""
    ) -> Slot:
        define, where = self.shape.definition, self.shape.condition_definition(aggregate.where)
        is_list = isinstance(aggregate.field, tuple)
        field = list(map(define, aggregate.fields)) if is_list else define(aggregate.field)  # type: ignore[arg-type]
        reads = (field, define(aggregate.by), where, aggregate.nan)
        slot_id = stable_id(monoid.identity, *reads, *filter(None, [key]))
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
        others = [key.store for key in self.other_keys]
        folded = [] if self.unfolds else [*self.all_stores, *others]
        returned = others or [store for store in folded if store.is_branch]
        self.shipped = [*folded, *returned, self.unfolded]
        self.shipped_kinds = ["items"] * len(folded) + [RETURNED] * len(returned) + ["items"]
        self.owner_part = None if shared is None else KeyPart(pipeline.key, shared)
        # For `top`: None if all keys are one group.
        self.group_of = None if shared == () else self.owner_part or str

    def _shown(self, name: str | None) -> str | None:
        """A name, with its definition if it is computed."""
        definition = self.shape.definition(name)
        return name if definition == name else f"{name} ({definition})"
