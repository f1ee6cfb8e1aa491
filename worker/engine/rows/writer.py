# cython: nonecheck=False
"""A window's results, made into rows: `derive`, `enrich`, `when`, the record's key and JSON."""

from __future__ import annotations

from typing import Any, final

import cython
import msgspec
from cython import bint
from cython import longlong as i64

from worker.base.errors import Rejected
from worker.base.message_pack import pack
from worker.base.time_bounds import NEVER
from worker.base.values import Unusable
from worker.engine.messages import Exports
from worker.engine.plan.key_fields import KeyFields
from worker.engine.plan.plan import Plan
from worker.engine.records import NULL_SIZE
from worker.engine.rows.enrichment import Enrichment
from worker.engine.rows.exported import Exported
from worker.engine.rows.row_formats import PackedRow, RowFormat, RowJson
from worker.engine.rows.run import Rows
from worker.expressions.scope import Scope
from worker.expressions.terms import Term
from worker.pipeline.model import AS_OF, REVISED
from worker.windows.view import Output
from worker.words.array import Words, held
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
    enrichment: Any
    # The rows that wait to be enriched together. None if each row's fate must be known at once.
    waiting: list[Any] | None
    expires: i64  # of the row in hand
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
        self.values = len(pipeline.aggregates)
        self.first_derived = self.first_value + self.values
        # One more word follows the columns, for a row that is revised or an answer's `as_of`.
        self.row, self.last = Words(len(columns) + 1, True), len(columns) - 1
        fixed = {"window": window} | ({REVISED: False} if pipeline.time.revise else {})
        self.row.fill([*map(fixed.get, columns), True])
        self.derive, self.when = plan.derive, plan.when
        self.enrichment = pipeline.enrich and Enrichment(pipeline, pipeline.enrich)
        self.waiting, self.expires = [] if pipeline.enrich and sink.rewrites else None, NEVER
        self.scope, self.advice = plan.shape.scope, plan.advice
        read = {
            f for e in (*pipeline.derive.values(), sink.when) if e is not None for f in e.fields
        }
        self.uses_bounds = "window_start" in read or "window_end" in read or bool(pipeline.enrich)
        self.format, self.revised_json = RowJson(positions, {"window": window}), None
        if plan.packs_rows:
            self.format = PackedRow(len(columns))
        if not pipeline.time.revise:
            self.revised_json = RowJson(positions | {REVISED: len(columns)})
        self.sink_key = None if sink.key is None else [positions[column] for column in sink.key]
        self.key_text = Words(1, True)

    def take_rows(self) -> Rows:
        self.release()
        rows, self.rows = self.rows, Rows()
        return rows

    def take_exports(self) -> Exports:
        return {} if self.exports is None else self.exports.take(self.window)

    def release(self) -> None:
        """Enriches and writes the rows that wait."""
        if not self.waiting:
            return
        waiting, self.waiting, usual = self.waiting, None, self.row.listed()
        try:
            self.enrichment.fill_in([each[0] for each in waiting])
            for values, text, expires, destination in waiting:
                key, self.expires = held(text), expires
                self.row.fill(values)
                self.scope.begin(values[self.first_included - 1])
                self.finish(key.at[0])
                self.write_released(key.at[0], destination)
        finally:
            self.waiting = []
            self.row.fill(usual)

    @final
    @cython.cfunc
    def hold(self, waiting: list[Any], key: Word, destination: Any) -> None:
        waiting.append((self.row.listed(), value_of(key), self.expires, destination))

    @cython.cfunc
    def write_released(self, key: Word, destination: Any) -> None:
        if self.is_wanted():
            self.add_row(key, destination)

    @cython.cfunc
    def copy_fields(self, ring: Block, values: i64) -> None:
        for index in range(self.included.size):
            value = ring[values + self.included.at[index]]
            put(self.row.at, self.first_included + index, share(value))

    @cython.cfunc
    def complete(self, key: Word, start: i64, end: i64, expires: i64) -> None:
        self.label(key, start, end)
        row, self.expires = self.row.at, expires
        self.scope.begin(end)
        for index in range(len(self.derive)):
            try:
                put(row, self.first_derived + index, share(self.derive[index].value(row)))
            except Rejected as problem:
                put(row, self.first_derived + index, 0)
                self.advice.warn("derive", f"derive: a column is null, because {problem}.")
        if self.waiting is None:
            if self.enrichment is not None:
                values = self.row.listed()
                self.enrichment.fill_in([values])
                self.row.fill(values)
            self.finish(key)

    @final
    @cython.cfunc
    def label(self, key: Word, start: i64, end: i64) -> None:
        row = self.row.at
        if self.key_fields is not None:
            self.key_fields.split(key)
            for index in range(self.key_count):
                put(row, index, share(self.key_fields.fields.at[index]))
        elif self.key_count:
            put(row, 0, share(key))
        put(row, self.first_included - 2, int_word(start))
        put(row, self.first_included - 1, int_word(end))

    @final
    @cython.cfunc
    def finish(self, key: Word) -> None:
        self.check_finite()
        if self.exports is not None and self.expires != NEVER and not self.is_repeat:
            self.exports.note(key, self.row.at, self.expires)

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
        if self.when is None or self.waiting is not None:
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
        if self.waiting is not None:
            self.hold(self.waiting, key, format)
            return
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
    names: tuple[str, ...]
    is_raw: bint  # the answer is then a packed map, with nothing computed, for `add_finished`

    def __init__(self, plan: Plan, window: str, is_rollup: bool, answers: list[Any]) -> None:
        super().__init__(plan, window, False, is_rollup)
        positions = {name: index for index, name in enumerate((*plan.pipeline.columns, AS_OF))}
        self.format = PackedRow(len(positions)) if plan.packs_rows else RowJson(positions)
        self.answers, self.last = answers, self.last + 1
        self.names, self.is_raw = tuple(positions), False
        self.waiting = [] if plan.pipeline.enrich else None

    def add_finished(self, text: str, values: dict[str, Any]) -> None:
        key, usual = held(text), self.row.listed()
        self.row.fill([values.get(name) for name in self.names])
        self.complete(key.at[0], values["window_start"], values["window_end"], NEVER)
        self.write(key.at[0])
        self.row.fill(usual)

    @cython.cfunc
    def complete(self, key: Word, start: i64, end: i64, expires: i64) -> None:
        if self.is_raw:
            self.label(key, start, end)
        else:
            RowWriter.complete(self, key, start, end, expires)

    @cython.cfunc
    def write(self, key: Word) -> None:
        if self.is_raw:
            self.add_raw(self.names)
            return
        self.answers.append(None)
        if self.waiting is not None:
            self.hold(self.waiting, key, len(self.answers) - 1)
        else:
            self.write_released(key, len(self.answers) - 1)

    def add_raw(self, names: Any) -> None:
        values = dict(zip(self.names, self.row.listed(), strict=True))
        self.answers.append(pack({name: values[name] for name in names}))

    @cython.cfunc
    def write_released(self, key: Word, destination: Any) -> None:
        self.format.write(self.row.at, self.rows)
        self.answers[destination] = self.rows.take()
