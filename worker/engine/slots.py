"""An event's fields, made into the value that each slot folds."""

from __future__ import annotations

from typing import Any

import cython
from cython import bint
from cython import longlong as i64

from worker.aggregates.monoid import Monoid
from worker.engine.plan import Plan, Slot
from worker.values import Unusable


@cython.final
@cython.cclass
class SlotReader:
    """Where one slot's value comes from."""

    monoid: Monoid
    names: list[str]
    field: i64  # -1 for none, as is `by`
    by: i64
    where: Any
    finite_only: bint
    takes_numbers: bint  # every number is its own prepared value

    def __init__(self, plan: Plan, slot: Slot) -> None:
        aggregate = slot.definition
        self.monoid, self.names = slot.monoid, slot.names
        self.field = -1 if aggregate.field is None else plan.positions[aggregate.field]
        self.by = -1 if aggregate.by is None else plan.positions[aggregate.by]
        self.where = plan.bind(aggregate.where)
        self.finite_only = aggregate.nan == "skip"
        self.takes_numbers = self.monoid.takes_numbers and not (self.where or self.finite_only)


@cython.final
@cython.cclass
class Slots:
    readers: list[SlotReader]
    values: list[Any]  # of the last event, prepared
    advice: Any

    def __init__(self, plan: Plan) -> None:
        self.readers = [SlotReader(plan, slot) for slot in plan.slots]
        self.values, self.advice = [None] * len(plan.slots), plan.advice

    @cython.cfunc
    def read(self, fields: list[Any], counts: Any) -> None:
        values, readers = self.values, self.readers
        for slot in range(len(readers)):
            reader = readers[slot]
            value: Any = 1 if reader.field < 0 else fields[reader.field]
            if reader.takes_numbers and (type(value) is int or type(value) is float):
                values[slot] = value
            else:
                values[slot] = self.read_value(reader, value, fields, counts)

    @cython.cfunc
    def read_value(self, reader: SlotReader, value: Any, fields: list[Any], counts: Any) -> Any:
        if value is None or (reader.where is not None and not reader.where(fields)):
            return None
        if reader.by >= 0:
            value = (value, fields[reader.by])
        try:
            if reader.finite_only and not reader.monoid.finite(value):
                return None
            return reader.monoid.prepare(value)
        except Unusable as problem:
            counts.unusable.update(reader.names)
            self.advice.unusable(reader.names, problem)
            return None
