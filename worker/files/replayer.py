"""Drives the engine over a file's records, as one partition."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import msgspec

from worker.engine.messages import Counts, DeadLetter, Record, Row
from worker.engine.plan import Plan
from worker.engine.tasks import Local
from worker.events.paths import WHOLE
from worker.events.shaping.shape import Shape, new_scope
from worker.files.csv_cells import Ambiguous
from worker.files.csv_roles import roles_in
from worker.files.reading import RecordKind, RecordSource, record_kind
from worker.files.stand_ins import StandIns
from worker.files.tables import Entries
from worker.pipeline.expressions.facts import EVENT_TIME, WHOLE_VALUE

_ROWS_AT_ONCE = 2000

# What one step of work gave. A dead letter's offset is its line.
Step = tuple[list[Row], list[DeadLetter], Counts]


class Replayer:
    def __init__(
        self,
        stand_ins: StandIns,
        open_source: Callable[[Sequence[str], RecordKind], RecordSource],
        tables: Mapping[str, Entries],
        *,
        events: bool = False,
        clock: Callable[[], float] = time.time,
    ) -> None:
        """`open_source` hears which fields are read. With `events`, those come in place of rows."""
        pipeline, self._clock = stand_ins.pipeline, clock
        shape = Shape(pipeline, new_scope(pipeline, tables))
        required = [*shape.required_paths(), *stand_ins.required]
        read = [path for path in dict.fromkeys([*required, *shape.paths]) if path != WHOLE]
        self._source = open_source(read, record_kind(shape))
        self._source.require(required)
        self._records = stand_ins.record_maker(self._source)
        roles = roles_in(pipeline)
        # A CSV header matches the names that are read, whatever its case, also in a whole event.
        plan = Plan(
            pipeline,
            lambda _, fields: self._source.decoder(
                roles, [*fields, *read] if WHOLE in fields else fields
            ),
            tables,
            whole_events=events,
        )
        self._task = Local(plan, pipeline.source.topics[0], 0, self._now(), durable=False)
        self._events: list[Row] | None = [] if events else None
        if events:
            self._task.source.trace = self._show

    def steps(self) -> Iterator[Step]:
        """Each step is small, however many rows one event makes due."""
        for lines, values in self._source.batches():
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
            if self._events is not None:
                rows, self._events = self._events, []
            task.take_exports()
            yield rows, task.take_dead_letters(), task.take_counts()
            if not task.rows_due:
                return

    def _show(self, key: str, record: Record, time: int, values: list[Any], event: Any) -> None:
        shape = self._task.plan.shape
        shown = {"$line": record.offset(), EVENT_TIME: time}
        shown |= {name: values[position] for name, position in shape.facts.items()}
        shown |= event if type(event) is dict else {WHOLE_VALUE: event}
        shown |= {name: values[each.cell.position] for name, each in shape.computed.items()}
        assert self._events is not None
        self._events.append((key, msgspec.json.encode(shown)))

    def _now(self) -> int:
        return int(self._clock() * 1000)
