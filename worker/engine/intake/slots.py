# cython: nonecheck=False
"""An event's fields, made into the value that each slot folds."""

from __future__ import annotations

from typing import Any

import cython
from cython import bint
from cython import longlong as i64

from worker.aggregates.monoid import Monoid
from worker.base.values import Unusable, as_number
from worker.engine.plan.plan import Plan, SlotPlan
from worker.expressions.terms import Term
from worker.words.array import Words
from worker.words.word import Block, put, value_of, word_of


@cython.final
@cython.cclass
class SlotReader:
    """Where one of an event's values comes from."""

    monoid: Monoid
    names: list[str]
    field: i64  # -1 for none, as is `by`
    by: i64
    several: list[Any] | None  # positions, in place of `field`
    where: Term | None
    number_name: Any  # the field that it reads as a number, if any
    zone: Any  # in which it reads that, if a time
    finite_only: bint
    at: i64
    arity: i64

    def __init__(self, plan: Plan, planned: SlotPlan) -> None:
        aggregate, slot, shape = planned.definition, planned.slot, plan.shape
        self.monoid, self.names = slot.monoid, []
        self.at, self.arity = slot.value_at, slot.arity
        positions = [shape.position(name) for name in aggregate.fields]
        self.field = positions[0] if positions else -1
        self.several = positions if isinstance(aggregate.field, tuple) else None
        self.by = -1 if aggregate.by is None else shape.position(aggregate.by)
        self.where = shape.condition(aggregate.where)
        self.number_name = aggregate.field if slot.monoid.is_numeric else aggregate.by
        self.zone = shape.scope.zone
        self.finite_only = aggregate.nan == "skip"


@cython.final
@cython.cclass
class Slots:
    readers: list[SlotReader]
    values: Words  # of the last event, prepared
    advice: Any

    def __init__(self, plan: Plan) -> None:
        readers: dict[Any, SlotReader] = {}
        for each in plan.slots.values():
            if each.slot.arity:
                readers.setdefault(each.slot.value_id, SlotReader(plan, each)).names += each.names
        self.readers = list(readers.values())
        self.values = Words(sum([reader.arity for reader in self.readers]), True)
        self.advice = plan.advice

    @cython.cfunc
    def read(self, fields: Block, counts: Any) -> None:
        for reader in self.readers:
            value = self.read_value(
                reader, 1 if reader.field < 0 else value_of(fields[reader.field]), fields, counts
            )
            if reader.arity == 1:
                self.set(reader.at, value)
            else:
                self.set(reader.at, value and value[0])
                self.set(reader.at + 1, value and value[1])

    @cython.cfunc
    def set(self, at: i64, value: Any) -> None:
        put(self.values.at, at, word_of(value))

    @cython.cfunc
    def read_value(self, reader: SlotReader, value: Any, fields: Block, counts: Any) -> Any:
        if value is None or (reader.where is not None and not reader.where.holds(fields)):
            return None
        if reader.several is not None:
            value = [value_of(fields[position]) for position in reader.several]
            if None in value:
                return None
        try:
            if reader.by >= 0:
                value = (value, self.number(reader, value_of(fields[reader.by]), counts))
            elif reader.number_name is not None and type(value) is not int:
                value = self.number(reader, value, counts)
            if reader.finite_only and not reader.monoid.finite(value):
                return None
            return reader.monoid.prepare(value)
        except Unusable as problem:
            counts.unusable.update(reader.names)
            self.advice.unusable(reader.names, reader.number_name, problem)
            return None

    @cython.cfunc
    def number(self, reader: SlotReader, value: Any, counts: Any) -> Any:
        """Raises Unusable. A NaN is only counted as such: the aggregate still gets it."""
        if type(value) is not float and type(value) is not int:
            value = as_number(value, reader.zone)
        real: float = value if type(value) is float else 0.0
        if real != real and not reader.finite_only:
            counts.unusable.update(reader.names)
            self.advice.nan(reader.names, reader.number_name)
        return value
