# cython: nonecheck=False
"""A window's results, made into rows: derived columns, `when`, the record's key and JSON."""

from __future__ import annotations

from typing import Any, final

import cython
import msgspec
from cython import bint
from cython import longlong as i64

from worker.base.errors import Rejected
from worker.base.time_bounds import NEVER
from worker.base.values import Unusable
from worker.engine.messages import Exports
from worker.engine.plan.key_fields import KeyFields
from worker.engine.plan.plan import Plan
from worker.engine.records import NULL_SIZE
from worker.engine.rows.exported import Exported
from worker.engine.rows.row_formats import PackedRow, RowFormat, RowJson
from worker.engine.rows.run import Rows
from worker.expressions.scope import Scope
from worker.expressions.terms import Term
from worker.pipeline.model import AS_OF, REVISED
from worker.windows.view import Output
from worker.words.array import Words
from worker.words.texts import spelled
from worker.words.word import (
    Block,
    Word,
    bool_word,
    float_of,
    int_word,
    is_text,
    put,
    share,
    value_of,
)

to_json: Any = cython.declare(object, msgspec.json.Encoder().encode)


@cython.cclass
class RowWriter(Output):
    window: str
    rows: Rows
    exports: Exported | None
    written: i64
    suppressed: i64

    key_count: i64
    key_fields: KeyFields | None  # if a key is a JSON array
    included: Words  # where each is among an event's values
    first_included: i64
    first_derived: i64
    derive: list[Term]
    when: Term | None
    scope: Scope
    advice: Any
    format: RowFormat
    revised_json: RowJson | None  # unless every row has that column
    sink_key: list[Any] | None  # positions in the row
    key_text: Words  # of one of those

    def __init__(self, plan: Plan, window: str, exports: bool, is_rollup: bool) -> None:
        super().__init__()
        pipeline = plan.pipeline
        sink, columns = pipeline.sink, pipeline.columns
        positions = {column: index for index, column in enumerate(columns)}
        self.window, self.rows, self.exports = window, Rows(), None
        if exports and pipeline.export:
            self.exports = Exported([positions[column] for column in pipeline.export.columns])
        self.written = self.suppressed = 0
        self.key_count = len(pipeline.key)
        self.key_fields = KeyFields(self.key_count) if is_rollup or self.key_count > 1 else None
        self.included = Words()
        for slot in plan.included:
            self.included.append(slot.value_at)
        self.first_included = positions["window_end"] + 1
        self.first_value = self.first_included + self.included.size
        self.first_derived = self.first_value + len(pipeline.aggregates)
        # One more word follows the columns, for a row that is revised or an answer's `as_of`.
        self.row, self.last = Words(len(columns) + 1, True), len(columns) - 1
        fixed = {"window": window} | ({REVISED: False} if pipeline.time.revise else {})
        self.row.fill([*map(fixed.get, columns), True])
        self.derive, self.when = plan.derive, plan.when
        self.scope, self.advice = plan.shape.scope, plan.advice
        read = {
            f for e in (*pipeline.derive.values(), sink.when) if e is not None for f in e.fields
        }
        self.uses_bounds = "window_start" in read or "window_end" in read
        self.format, self.revised_json = RowJson(positions, {"window": window}), None
        if plan.packs_rows:
            self.format = PackedRow(len(columns))
        if not pipeline.time.revise:
            self.revised_json = RowJson(positions | {REVISED: len(columns)})
        self.sink_key = None if sink.key is None else [positions[column] for column in sink.key]
        self.key_text = Words(1, True)

    def take_rows(self) -> Rows:
        rows, self.rows = self.rows, Rows()
        return rows

    def take_exports(self) -> Exports:
        return {} if self.exports is None else self.exports.take(self.window)

    @cython.cfunc
    def copy_fields(self, ring: Block, values: i64) -> None:
        for index in range(self.included.size):
            value = ring[values + self.included.at[index]]
            put(self.row.at, self.first_included + index, share(value))

    @cython.cfunc
    def complete(self, key: Word, start: i64, end: i64, expires: i64) -> None:
        row = self.row.at
        if self.key_fields is not None:
            self.key_fields.split(key)
            for index in range(self.key_count):
                put(row, index, share(self.key_fields.fields.at[index]))
        elif self.key_count:
            put(row, 0, share(key))
        put(row, self.first_included - 2, int_word(start))
        put(row, self.first_included - 1, int_word(end))
        self.scope.begin(end)
        for index in range(len(self.derive)):
            try:
                put(row, self.first_derived + index, share(self.derive[index].value(row)))
            except Rejected as problem:
                put(row, self.first_derived + index, 0)
                self.advice.warn("derive", f"derive: a column is null, because {problem}.")
        self.check_finite()
        if self.exports is not None and expires != NEVER and not self.is_repeat:
            self.exports.note(key, row, expires)

    @final
    @cython.cfunc
    def check_finite(self) -> None:
        """JSON has no NaN or infinity, so they are written as null."""
        for index in range(self.first_included, self.last + 1):
            real = float_of(self.row.at[index])
            if real - real != 0:
                self.advice.not_finite(index, real)

    @cython.cfunc
    def is_wanted(self) -> bint:
        if self.when is None:
            return True
        try:
            if self.when.holds(self.row.at):
                return True
        except Rejected as problem:
            self.advice.warn("when", f"sink.when counts as false for a row, because {problem}.")
        self.suppressed += not self.is_repeat
        return False

    @cython.cfunc
    def write(self, key: Word) -> None:
        self.has_written = True
        if not self.is_repeat:
            self.add_row(key, self.format)

    @cython.cfunc
    def write_revised(self, key: Word) -> None:
        if self.revised_json is None:
            self.write_as(key, bool_word(True))
        else:
            self.add_row(key, self.revised_json)

    @final
    @cython.cfunc
    def add_row(self, key: Word, format: RowFormat) -> None:
        start = self.rows.size
        has_key = self.add_key(key)
        key_size: i64 = self.rows.size - start if has_key else NULL_SIZE
        format.write(self.row.at, self.rows)
        self.rows.end_row(key_size)
        self.written += 1

    @final
    @cython.cfunc
    def add_key(self, key: Word) -> bint:
        """The record's. False if it is null."""
        rows, positions = self.rows, self.sink_key
        if positions is not None and len(positions) > 1:
            for index in range(len(positions)):
                rows.add_byte(ord(",") if index else ord("["))
                rows.add(self.text_at(positions[index]))
            rows.add_byte(ord("]"))
            return True
        if positions is not None:
            key = self.text_at(positions[0]) if positions else 0
        elif not self.key_count:
            return False
        if is_text(key):
            rows.copy_word(key)
        elif key:
            rows.copy(value_of(key).encode())
        return key != 0

    @final
    @cython.cfunc
    def text_at(self, position: i64) -> Word:
        value = self.row.at[position]
        try:
            put(self.key_text.at, 0, spelled(value) if value else 0)
        except Unusable:
            written: str = to_json(value_of(value)).decode()
            self.key_text.fill([None if written == "null" else written])
        return self.key_text.at[0]


@cython.cclass
class AnswerWriter(RowWriter):
    """Its rows end with `as_of`. Those of all windows go to one list, in the order of asking."""

    answers: list[Any]

    def __init__(self, plan: Plan, window: str, is_rollup: bool, answers: list[Any]) -> None:
        super().__init__(plan, window, False, is_rollup)
        positions = {name: index for index, name in enumerate((*plan.pipeline.columns, AS_OF))}
        self.format = PackedRow(len(positions)) if plan.packs_rows else RowJson(positions)
        self.answers, self.last = answers, self.last + 1

    @cython.cfunc
    def write(self, key: Word) -> None:
        self.format.write(self.row.at, self.rows)
        self.answers.append(self.rows.take())
