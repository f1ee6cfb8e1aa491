"""A sorted replay, and `--at`: all events are read and sorted, and only then windowed."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import msgspec

from worker.base.errors import ConfigError
from worker.base.hints import quoted
from worker.engine.answers import Answerer
from worker.engine.messages import Counts, Place
from worker.engine.plan.plan import Plan
from worker.engine.records import Record
from worker.engine.tasks.source_task import SourceTask
from worker.expressions import Expression
from worker.pipeline.durations import MAX_DURATION
from worker.pipeline.model import AS_OF, Pipeline, Sink, Source, Window, computed_prefix, key_column
from worker.replaying.feeding import Chunk
from worker.replaying.formats.csv_decoder import CsvDecoder
from worker.replaying.formats.stream import UnsuitedFile
from worker.replaying.formats.text import Notify
from worker.replaying.key_spelling import KeySpelling
from worker.replaying.replayer import KeyShare, Replayer, ShareTask, Step, plan_for
from worker.replaying.sorting import Sorter
from worker.replaying.stand_ins import StandIns
from worker.replaying.tables import Entries
from worker.replaying.timeline import Gathering, Timeline

# A run is sorted in memory. It ends at so many events, or bytes of their records.
RUN_EVENTS = 200_000
RUN_BYTES = 64 << 20
_EVENTS_A_STEP = 4096
_BLOCKS_A_STEP = 8  # which is fewer events, if they are large
NO_MATCH = (
    "No label has an event in its windows, so all answers are empty. Check that the labels spell"
    " their keys and times as the events do."
)


class Collector(Replayer):
    """Its steps give no rows: the events go to `sorter`."""

    def __init__(
        self, plan: Plan, clock: Callable[[], float], for_labels: bool, share: KeyShare
    ) -> None:
        super().__init__(plan, clock, share)
        # dedupe goes by the watermark, which all events move, and a roll-up adds up all keys.
        self.sorts_all = bool(plan.pipeline.source.dedupe or plan.pipeline.rollup)
        self._has_run = False
        self.sorter, self._bytes = Sorter(plan.packed), 0
        self._gathering = Gathering(plan, for_labels)

    @property
    def has_events(self) -> bool:
        return bool(len(self._gathering) or self._has_run)

    def close(self) -> None:
        self.sorter.close()

    def _new_task(self, place: Place) -> SourceTask:
        return SourceTask(self._gathering, *place, self._now())

    def _fed(self, task: SourceTask, chunk: Chunk) -> Iterator[Step]:
        self._bytes += chunk.size
        if len(self._gathering) >= RUN_EVENTS or self._bytes >= RUN_BYTES:
            self._end_run()
        return self._drain(task)

    def _finish(self) -> Iterator[Step]:
        self._end_run()
        return super()._finish()

    def _end_run(self) -> None:
        run = self._gathering.take_all()[0]
        self._has_run |= bool(run)
        if own := run if self.sorts_all else self.share.of(run):
            self.sorter.add(own, self._bytes * len(own) // len(run))
        self._bytes = 0


def label_pipeline(pipeline: Pipeline) -> Pipeline:
    """Reads just a key and a time. A label may have a computed field, or what that is made from."""
    needed, fields = {*pipeline.key, pipeline.time.field or ""}, {}
    for name, expression in reversed(list(pipeline.fields.items())):
        if name in {computed_prefix(each, pipeline.fields) for each in needed}:
            needed.update(expression.fields)
            either = f"coalesce(field({json.dumps(name)}), ({expression.text}\n))"
            reads_itself = name in {computed_prefix(each, [name]) for each in expression.fields}
            fields[name] = expression if reads_itself else Expression(either)
    return Pipeline(
        pipeline.name,
        Source(pipeline.source.topics),
        pipeline.key,
        {"label": Window("event", 1)},
        {},
        Sink(pipeline.sink.topic),
        replace(pipeline.time, max_ahead=10 * MAX_DURATION, late="reject", revise=0),
        fields=dict(reversed(fields.items())),
        tables=pipeline.tables,
    )


class Labels(Collector):
    """The lines of `--at`. `columns` are their other columns, which each answer starts with."""

    def __init__(
        self,
        pipeline: Pipeline,
        stand_ins: StandIns,
        tables: Mapping[str, Entries],
        clock: Callable[[], float],
        note: Notify,
        share: KeyShare,
    ) -> None:
        if AS_OF in pipeline.columns:
            raise ConfigError(f"--at adds a column {quoted(AS_OF)}. Rename the pipeline's own.")
        own = stand_ins.pipeline
        super().__init__(plan_for(own, tables, whole=True), clock, True, share)
        self.plan.advice.keep_to_times()
        self.columns: dict[str, None] = {}
        self._spelling = KeySpelling(note)
        self._read = {*own.key, *own.key_columns, own.time.field, *stand_ins.required}
        # An answer has no event to copy from, so there the label's own column takes its place.
        self._taken = {*pipeline.columns, AS_OF} - set(map(key_column, pipeline.sink.include))

    def _new_task(self, place: Place) -> SourceTask:
        task = super()._new_task(place)
        task.source.trace = self._keep
        return task

    def _feed(self, chunk: Chunk) -> SourceTask:
        if isinstance(chunk.decoder, CsvDecoder):  # whose events lack their empty cells
            self._add_columns(chunk.decoder.names)
        return super()._feed(chunk)

    def _keep(self, key: str, record: Record, time: int, values: list[Any], event: Any) -> None:
        self._spelling.check(key)
        self._add_columns(event)
        others = msgspec.json.encode({name: event.get(name) for name in self.columns})
        self._gathering.note_last(others[1:-1].decode())

    def _add_columns(self, names: Any) -> None:
        for name in names:
            if name not in self.columns and name not in self._read:
                if name in self._taken:
                    problem = f"the labels have a column {quoted(name)}, and so do the answers"
                    raise UnsuitedFile(f"{problem}. Rename one of them.")
                self.columns[name] = None


def sorted_steps(events: Collector, labels: Labels | None, now: int) -> Iterator[Step]:
    """Once both have read all their files."""
    plan = events.plan
    answerer = Answerer(plan, frozenset(labels.columns)) if labels else None
    windowing = answerer.windowing if answerer else None
    own = events.share if events.sorts_all else KeyShare()
    task = ShareTask(plan, (plan.pipeline.source.topics[0], 0), now, own, windowing)
    timeline = Timeline(task, events.sorter.more, now, answerer, labels and labels.sorter.more)
    at_once, is_last = min(_EVENTS_A_STEP, _BLOCKS_A_STEP * events.sorter.block_items), False
    while not is_last:
        is_last = not timeline.step(at_once)
        own.after_input(task)
        done, total = (labels or events).sorter.progress()
        doing, share = "the answers" if labels else "the rows", done / max(total, 1)
        if answers := timeline.take_answers():
            yield Step(answers, [], Counts(rows=Counter(answers=len(answers))), doing, share)
        if is_last and labels and labels.has_events and not timeline.has_found():
            yield Step([], [], Counts(warnings=[NO_MATCH]), doing, share)
        if is_last and not labels:
            task.finish()
        while True:
            rows = task.rows(at_once).values()
            yield Step(rows, [], task.take_counts(), doing, share)
            if not task.rows_due:
                break
