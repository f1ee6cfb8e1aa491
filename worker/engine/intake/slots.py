# cython: nonecheck=False
"""An event's fields, made into the value that each slot folds."""

from __future__ import annotations

from collections import Counter
from typing import Any

import cython
from cython import bint
from cython import longlong as i64

from worker.aggregates.monoid import Monoid
from worker.base.values import Unusable, as_number
from worker.engine.intake.keying import OtherKeyReader
from worker.engine.plan.plan import Plan
from worker.expressions.terms import Term
from worker.pipeline.model import Aggregate
from worker.words.array import Words
from worker.words.numbers import number_in
from worker.words.word import (
    Block,
    Word,
    float_of,
    int_word,
    is_float,
    is_int,
    is_number,
    let_go,
    put,
    share,
    value_of,
    word_of,
)


@cython.final
@cython.cclass
class SlotReader:
    """Where one of an event's values comes from."""

    monoid: Monoid
    names: list[str]
    field: i64  # -1 for none, as is `by`
    by: i64
    several: list[Any] | None  # positions, in place of `field`
    is_numeric: bint
    where: Term | None
    number_name: Any  # the field that it reads as a number, if any
    zone: Any  # in which it reads that, if a time
    finite_only: bint
    takes_numbers: bint  # as they are, from every event
    at: i64
    arity: i64

    def __init__(self, plan: Plan, aggregate: Aggregate, slot: Any) -> None:
        shape = plan.shape
        self.monoid, self.names = slot.monoid, []
        self.at, self.arity = slot.value_at, slot.arity
        positions = [shape.position(name) for name in aggregate.fields]
        self.field = positions[0] if positions else -1
        self.several = positions if isinstance(aggregate.field, tuple) else None
        self.by = -1 if aggregate.by is None else shape.position(aggregate.by)
        self.where = shape.condition(aggregate.where)
        self.number_name = aggregate.field if slot.monoid.is_numeric else aggregate.by
        self.zone = shape.scope.zone
        self.is_numeric = self.number_name is not None
        self.finite_only = aggregate.nan == "skip"
        self.takes_numbers = slot.monoid.prepares == ("number",) and self.where is None


@cython.final
@cython.cclass
class Slots:
    readers: list[SlotReader]
    keys: list[OtherKeyReader]
    values: Words  # of the last event, prepared
    made: Words  # the value in hand, where that is not the field's own
    advice: Any
    unusable: Any  # by aggregate, since it was last taken

    def __init__(self, plan: Plan) -> None:
        readers: dict[Any, SlotReader] = {}
        for each in plan.slots.values():
            if each.slot.arity and each.definition:
                reader = SlotReader(plan, each.definition, each.slot)
                readers.setdefault(each.slot.value_id, reader).names += each.names
        self.readers = list(readers.values())
        self.keys = [OtherKeyReader(plan, key) for key in plan.other_keys]
        self.values = Words(plan.whole.width - plan.whole.plain, True)
        self.advice, self.made, self.unusable = plan.advice, Words(1, True), Counter()

    def take_unusable(self) -> Counter[str]:
        taken: Counter[str] = self.unusable
        self.unusable = Counter()
        return taken

    @cython.cfunc
    def read(self, fields: Block) -> None:
        for reader in self.readers:
            value = int_word(1) if reader.field < 0 else fields[reader.field]
            if reader.takes_numbers and (is_int(value) or (is_float(value) and is_finite(value))):
                put(self.values.at, reader.at, share(value))
            else:
                self.read_other(reader, value, fields)
        for key in self.keys:
            try:
                put(self.values.at, key.at, key.read(fields))
            except Unusable as problem:
                put(self.values.at, key.at, 0)
                self.unusable.update(key.names)
                self.advice.unusable(key.names, None, problem, "key")

    @cython.cfunc
    def read_other(self, reader: SlotReader, value: Word, fields: Block) -> None:
        prepared: Word = 0
        if value and (reader.where is None or reader.where.holds(fields)):
            try:
                prepared = self.prepare(reader, value, fields)
            except Unusable as problem:
                self.unusable.update(reader.names)
                self.advice.unusable(reader.names, reader.number_name, problem)
        put(self.values.at, reader.at, prepared)
        if reader.arity == 2:
            put(self.values.at, reader.at + 1, share(value) if prepared else 0)

    @cython.cfunc
    def prepare(self, reader: SlotReader, own: Word, fields: Block) -> Word:
        value = own if reader.by < 0 else fields[reader.by]
        if reader.several is not None:
            value = self.listed(reader, reader.several, fields)
        elif reader.is_numeric and not is_int(value):
            value = self.number(reader, value)
        if not value or (reader.finite_only and not (is_finite(own) and is_finite(value))):
            return 0
        prepared = reader.monoid.prepare(value)
        if reader.finite_only and not is_finite(prepared):
            let_go(prepared)
            return 0
        return prepared

    @cython.cfunc
    def listed(self, reader: SlotReader, positions: list[Any], fields: Block) -> Word:
        """Null if any of the values is skipped."""
        position: i64
        values = []
        for position in positions:
            if not fields[position] or (reader.finite_only and not is_finite(fields[position])):
                return 0
            values.append(value_of(fields[position]))
        put(self.made.at, 0, word_of(values))
        return self.made.at[0]

    @cython.cfunc
    def number(self, reader: SlotReader, value: Word) -> Word:
        """Raises Unusable. A NaN is only counted as such: the aggregate still gets it."""
        if not is_number(value):
            put(
                self.made.at,
                0,
                number_in(value) or word_of(as_number(value_of(value), reader.zone)),
            )
            value = self.made.at[0]
        if float_of(value) != float_of(value) and not reader.finite_only:
            self.unusable.update(reader.names)
            self.advice.nan(reader.names, reader.number_name)
        return value


@cython.cfunc
@cython.inline
def is_finite(value: Word) -> bint:
    """False for the values that `nan: skip` ignores."""
    return float_of(value) - float_of(value) == 0
