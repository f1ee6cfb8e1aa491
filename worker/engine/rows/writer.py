"""A window's results, made into rows: derived columns, `when`, the record's key and JSON."""

from __future__ import annotations

from typing import Any, final

import cython
import msgspec
from cython import bint
from cython import longlong as i64

from worker.base.errors import Rejected
from worker.base.time_bounds import NEVER
from worker.base.values import Unusable, as_text
from worker.engine.messages import Exports, Row
from worker.engine.plan.plan import Plan
from worker.engine.plan.stores import key_fields
from worker.engine.rows.row_json import RowJson
from worker.expressions.scope import Scope
from worker.expressions.terms import Term
from worker.pipeline.model import AS_OF, REVISED
from worker.windows.view import Output
from worker.words.array import Words
from worker.words.word import Block, value_of

to_json: Any = cython.declare(object, msgspec.json.Encoder().encode)


@cython.cclass
class RowWriter(Output):
    words: Words
    window: str
    rows: list[Any]
    exports: dict[Any, Any] | None
    written: i64
    suppressed: i64

    key_count: i64
    is_array: bint  # whether a key is a JSON array
    included: list[Any]  # where each is among an event's values
    first_included: i64
    first_derived: i64
    derive: list[Term]
    when: Term | None
    scope: Scope
    advice: Any
    json: RowJson
    revised_json: RowJson | None  # unless every row has that column
    sink_key: list[Any] | None  # positions in the row, as is `exported`
    exported: list[Any]

    def __init__(self, plan: Plan, window: str, exports: Exports | None, is_rollup: bool) -> None:
        super().__init__()
        pipeline = plan.pipeline
        sink, columns = pipeline.sink, pipeline.columns
        positions = {column: index for index, column in enumerate(columns)}
        self.window, self.rows = window, []
        self.exports = exports if pipeline.export else None
        self.written = self.suppressed = 0
        self.key_count = len(pipeline.key)
        self.is_array = is_rollup or self.key_count > 1
        self.included = [slot.value_at for slot in plan.included]
        self.first_included = positions["window_end"] + 1
        self.first_value = self.first_included + len(self.included)
        self.first_derived = self.first_value + len(pipeline.aggregates)
        self.row = [None] * len(columns)
        self.row[positions["window"]] = window
        if pipeline.time.revise:
            self.row[positions[REVISED]] = False
        self.derive, self.when = plan.derive, plan.when
        self.scope, self.advice = plan.shape.scope, plan.advice
        read = {
            f for e in (*pipeline.derive.values(), sink.when) if e is not None for f in e.fields
        }
        self.uses_bounds = "window_start" in read or "window_end" in read
        self.json = RowJson(columns)
        self.revised_json = None if pipeline.time.revise else RowJson((*columns, REVISED))
        self.sink_key = None if sink.key is None else [positions[column] for column in sink.key]
        self.exported = [positions[c] for c in pipeline.export.columns] if pipeline.export else []

    def take_rows(self) -> list[Row]:
        rows, self.rows = self.rows, []
        return rows

    @cython.cfunc
    def copy_fields(self, ring: Block, values: i64) -> None:
        for index in range(len(self.included)):
            at: i64 = self.included[index]
            self.row[self.first_included + index] = value_of(ring[values + at])

    @cython.cfunc
    def complete(self, key: str, start: i64, end: i64, expires: i64) -> None:
        row = self.row
        if self.is_array:
            row[: self.key_count] = key_fields(key, self.key_count)
        elif self.key_count:
            row[0] = key
        row[self.first_included - 2], row[self.first_included - 1] = start, end
        self.scope.begin(end)
        for index in range(len(self.derive)):
            try:
                row[self.first_derived + index] = self.derive[index].evaluate(row)
            except Rejected as problem:
                row[self.first_derived + index] = None
                self.advice.warn("derive", f"derive: a column is null, because {problem}.")
        self.check_finite()
        if self.exports is not None and expires != NEVER and not self.is_repeat:
            self.exports[self.window, key] = (expires, tuple([row[i] for i in self.exported]))

    @final
    @cython.cfunc
    def check_finite(self) -> None:
        """JSON has no NaN or infinity, so they are written as null."""
        for index in range(self.first_included, len(self.row)):
            value = self.row[index]
            if type(value) is float:
                real: float = value
                if real - real != 0:
                    self.advice.not_finite(index, value)

    @cython.cfunc
    def as_words(self) -> Words:
        self.words = Words(len(self.row), True)
        self.words.fill(self.row)
        return self.words

    @cython.cfunc
    def is_wanted(self) -> bint:
        try:
            if self.when is None or self.when.holds(self.as_words().at):
                return True
        except Rejected as problem:
            self.advice.warn("when", f"sink.when counts as false for a row, because {problem}.")
        self.suppressed += not self.is_repeat
        return False

    @cython.cfunc
    def write(self, key: str) -> None:
        self.has_written = True
        if not self.is_repeat:
            self.rows.append((self.record_key(key), self.json.encode(self.row)))
            self.written += 1

    @cython.cfunc
    def write_revised(self, key: str) -> None:
        if self.revised_json is None:
            self.write_as(key, True)
        else:
            self.rows.append((self.record_key(key), self.revised_json.encode([*self.row, True])))
            self.written += 1

    @cython.cfunc
    def record_key(self, key: str) -> str | None:
        if self.sink_key is None:
            return key if self.key_count else None
        texts = [self.text(self.row[position]) for position in self.sink_key]
        if len(texts) > 1:
            return to_json(texts).decode()  # type: ignore[no-any-return]
        return texts[0] if texts else None

    @cython.cfunc
    def text(self, value: Any) -> str | None:
        try:
            return as_text(value)
        except Unusable:
            written: str = to_json(value).decode()
            return None if written == "null" else written


@cython.cclass
class AnswerWriter(RowWriter):
    """Its rows end with `as_of`. Those of all windows go to one list, in the order of asking."""

    shown: list[Any]  # positions in the row

    def __init__(
        self, plan: Plan, window: str, is_rollup: bool, rows: list[Any], hidden: frozenset[str]
    ) -> None:
        super().__init__(plan, window, None, is_rollup)
        columns = (*plan.pipeline.columns, AS_OF)
        self.shown = [index for index, name in enumerate(columns) if name not in hidden]
        self.json = RowJson(tuple([columns[index] for index in self.shown]))
        self.row.append(None)
        self.rows = rows

    @cython.cfunc
    def write(self, key: str) -> None:
        self.rows.append(self.json.encode([self.row[index] for index in self.shown]))
