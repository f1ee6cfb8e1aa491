"""An event that is about to be scored, read as far as an answer needs: keys, time and `include`."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any, NamedTuple

import cython
import msgspec
from cython import longlong as i64

from worker.aggregates.monoid import Stamp
from worker.base.errors import ConfigError
from worker.base.hints import quoted
from worker.base.privacy import revealed
from worker.base.time_bounds import NO_START
from worker.engine.intake.admission import TAKEN, Admission
from worker.engine.intake.asked_keys import AskedKey
from worker.engine.intake.source import SourceReader
from worker.engine.plan.plan import Plan
from worker.engine.records import Record, Records
from worker.expressions import Expression
from worker.expressions.facts import TIMESTAMP, GivenFacts
from worker.pipeline.durations import MAX_DURATION
from worker.pipeline.model import (
    AS_OF,
    Aggregate,
    Pipeline,
    Sink,
    Source,
    Window,
    computed_prefix,
    key_column,
)
from worker.words.word import Block, Word


def reads_itself(pipeline: Pipeline, name: str) -> bool:
    """Whether a computed field is made from the event's own of that name."""
    return any([computed_prefix(each, [name]) for each in pipeline.fields[name].fields])  # noqa: C419


def label_pipeline(pipeline: Pipeline, time_field: str | None) -> Pipeline:
    """Such an event may have a computed field, or what that is made from."""
    if AS_OF in pipeline.columns:
        raise ConfigError(f"--at adds a column {quoted(AS_OF)}. Rename the pipeline's own.")
    source, others = pipeline.source, pipeline.other_keys
    time = replace(pipeline.time, field=time_field or pipeline.time.field, arrival=None)
    needed, fields = {time.field or "", *pipeline.sink.include}.union(pipeline.key, *others), {}
    for name, expression in reversed(list(pipeline.fields.items())):
        if name in {computed_prefix(each, pipeline.fields) for each in needed}:
            needed.update(expression.fields)
            either = f"coalesce(field({json.dumps(name)}), ({expression.text}\n))"
            fields[name] = expression if reads_itself(pipeline, name) else Expression(either)
    keyed = [(name, each.key) for name, each in pipeline.aggregates.items() if each.key is not None]
    return Pipeline(
        pipeline.name,
        Source(source.topics, "json" if source.format == "text" else source.format),
        pipeline.key,
        {"label": Window("event", 1)},
        {name: Aggregate("count", key=key) for name, key in keyed},
        Sink(pipeline.sink.topic, include=pipeline.sink.include),
        replace(time, max_ahead=10 * MAX_DURATION, late="reject", revise=0, patience=0),
        fields=dict(reversed(fields.items())),
        tables=pipeline.tables,
    )


class AskedEvent(NamedTuple):
    keys: list[AskedKey]  # the pipeline's, and then those of the others that it has
    included: dict[str, Any]  # by column


@cython.cclass
class Accepting(Admission):
    @cython.cfunc
    def admit(self, key: Word, id: Word, values: Block, stamp: Stamp, record: Any) -> i64:
        return TAKEN


class _Reading:
    def __init__(self, pipeline: Pipeline, tables: Any) -> None:
        own = label_pipeline(pipeline, None)
        self.plan = Plan(replace(own, source=Source(own.source.topics)), tables=tables)
        self._reader = SourceReader(Accepting(self.plan, None), own.source.topics[0], 0, 0)
        self._reader.trace = self._hear
        self.key, self.time, self.problem = "", 0, ("", "")
        self._fields: list[Any] = []

    def read(self, record: Record, now: int) -> bool:
        self.problem = "undecodable", "it is no JSON object"
        self._reader.feed(Records([record]), now)
        for letter in self._reader.dead_letters:
            self.problem = letter.reason, revealed(letter.detail)
        self._reader.dead_letters.clear()
        self.plan.advice.take()
        return not self.problem[0]

    def field(self, name: str) -> Any:
        return self._fields[self.plan.shape.position(name)]

    def other_key(self, fields: tuple[str, ...]) -> Any:
        return self._reader.slots.values.listed()[self.plan.key_slots[fields].value_at]

    def _hear(self, key: str, record: Record, time: int, fields: list[Any], event: Any) -> None:
        self.key, self.time, self._fields, self.problem = key, time, fields, ("", "")


class EventParser:
    def __init__(self, plan: Plan) -> None:
        pipeline, name = plan.pipeline, plan.pipeline.time.field
        self._plan, self._time = plan, None if name == TIMESTAMP else name
        self._timed = self._untimed = _Reading(pipeline, plan.tables)
        if self._time:
            sink = replace(pipeline.sink, include=tuple({*pipeline.sink.include, self._time}))
            untimed = replace(pipeline, sink=sink, time=replace(pipeline.time, field=None))
            self._untimed = _Reading(untimed, plan.tables)

    def parse(self, text: bytes, now: int) -> AskedEvent:
        """From a JSON object. Raises ValueError."""
        try:
            given: Any = msgspec.json.decode(text, type=GivenFacts)
        except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
            raise ValueError(str(error)) from None
        if not 0 <= (given.time or 0) < NO_START:
            raise ValueError(f"{TIMESTAMP} must be in epoch milliseconds")
        key = None if given.key is None else str(given.key).encode()
        record, own = Record(text, key, now if given.time is None else given.time), self._timed
        if own.read(record, now):
            before = own.time if self._time or given.time is not None else None
        else:
            (reason, detail), own, before = own.problem, self._untimed, None
            is_untimed = reason == "bad_time" and self._time and own.read(record, now)
            if not is_untimed or own.field(self._time or "") is not None:
                raise ValueError(detail)
        texts = [("", own.key), *[(x.id, own.other_key(x.fields)) for x in self._plan.other_keys]]
        keys = [AskedKey(each, None, id, before, True) for id, each in texts if each is not None]
        included = self._plan.pipeline.sink.include
        return AskedEvent(keys, {key_column(name): own.field(name) for name in included})
