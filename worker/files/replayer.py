"""Drives the engine over a file's records, as one partition."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from worker.engine.messages import Counts, DeadLetter, Record, Row
from worker.engine.plan import Plan
from worker.engine.records import PlainRecord
from worker.engine.tasks import Local
from worker.errors import ConfigError, Rejected
from worker.events.json_fast import JsonDecoder
from worker.events.timestamps import TimeReader
from worker.files.csv_cells import Ambiguous
from worker.files.reading import EventFile
from worker.files.text import Notify
from worker.pipeline.model import RECORD_KEY, Pipeline
from worker.values import Unusable, as_text

_ROWS_AT_ONCE = 2000

# What one step of work gave. A dead letter's offset is its line.
Step = tuple[list[Row], list[DeadLetter], Counts]


def check_stand_ins(pipeline: Pipeline, key_field: str | None, time_field: str | None) -> None:
    problems = []
    if RECORD_KEY in pipeline.key and key_field is None:
        problems.append(
            "The pipeline's key is $key, and a file has no record keys."
            " Name the field that stands in for them with --key-field."
        )
    if pipeline.time.field is None and time_field is None:
        problems.append(
            "The pipeline has no time.field, and a file has no record timestamps."
            " Name the field that stands in for them with --time-field."
        )
    if problems:
        raise ConfigError("\n".join(problems))


class Replayer:
    def __init__(
        self,
        pipeline: Pipeline,
        chunks: Iterator[bytes],
        name: str,
        *,
        key_field: str | None = None,
        time_field: str | None = None,
        note: Notify,
        clock: Callable[[], float] = time.time,
    ) -> None:
        if RECORD_KEY not in pipeline.key:
            if key_field is not None:
                note("--key-field has no effect, as the pipeline's key is not $key.")
            key_field = None
        if pipeline.time.field in (None, time_field):
            # An event's time and its record's timestamp are then one and the same.
            pipeline = replace(pipeline, time=replace(pipeline.time, field=time_field))
            time_field = None
        needed = [pipeline.time.field, time_field, key_field, *pipeline.key]
        required = [field for field in needed if field and field != RECORD_KEY]
        read = Plan(pipeline, lambda _, fields: JsonDecoder(fields)).fields
        self._file = EventFile(chunks, name, list(dict.fromkeys([*required, *read])), note)
        self._file.require(required)
        self._key = self._stand_in(replace(pipeline, key=(key_field or "",)), key_field)
        self._timestamp = self._stand_in(pipeline, time_field)
        own_times = replace(pipeline.time, field=time_field)
        self._times = (
            TimeReader(own_times),
            TimeReader(replace(own_times, unit="auto", format=None)),
        )
        self._clock = clock
        plan = Plan(pipeline, self._file.decoder)
        self._task = Local(plan, pipeline.source.topics[0], 0, self._now(), durable=False)

    def steps(self) -> Iterator[Step]:
        """Each step is small, however many rows one event makes due."""
        for lines, values in self._file.batches():
            try:
                self._task.feed(self._records(lines, values), self._now())
            except Ambiguous as error:
                raise Ambiguous(f"line {lines[values.index(error.row)]}: {error}") from None
            yield from self._drain()
        self._task.finish()
        yield from self._drain()

    def _drain(self) -> Iterator[Step]:
        task = self._task
        while True:
            rows = task.rows(_ROWS_AT_ONCE)
            task.take_exports()
            yield rows, task.take_dead_letters(), task.take_counts()
            if not task.rows_due:
                return

    def _records(self, lines: Sequence[int], values: list[bytes]) -> list[Record]:
        if self._key is None and self._timestamp is None:
            none = [None] * len(values)
            return list(map(PlainRecord, values, none, none, lines))
        return list(
            map(PlainRecord, values, map(self._key_of, values), map(self._time_of, values), lines)
        )

    def _stand_in(self, pipeline: Pipeline, field: str | None) -> Callable[[bytes], Any] | None:
        return None if field is None else self._file.decoder(pipeline, [field]).decode

    def _key_of(self, value: bytes) -> bytes | None:
        """The engine gives the reason why a record has none."""
        try:
            return as_text(self._key(value)[0]).encode() if self._key and value else None
        except (Rejected, Unusable):
            return None

    def _time_of(self, value: bytes) -> int | None:
        if self._timestamp and value:
            for times in self._times:
                try:
                    return times.read(self._timestamp(value)[0])
                except Rejected:
                    pass
        return None

    def _now(self) -> int:
        return int(self._clock() * 1000)
