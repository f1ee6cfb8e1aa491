"""The labels of `--at`. Each is read as the event that is about to be scored."""

import json
from collections.abc import Callable
from dataclasses import replace

from worker.base.errors import ConfigError
from worker.base.hints import quoted
from worker.engine.plan.plan import Plan
from worker.engine.tasks.source_task import SourceTask
from worker.expressions import Expression
from worker.pipeline.durations import MAX_DURATION
from worker.pipeline.model import AS_OF, Pipeline, Sink, Source, Window, computed_prefix
from worker.replaying.collector import Collector
from worker.replaying.feeding import Chunk
from worker.replaying.formats.text import Notify
from worker.replaying.gathering import LabelGathering
from worker.replaying.key_spelling import KeySpelling
from worker.replaying.label_columns import LabelColumns
from worker.replaying.replayer import KeyShare


def reads_itself(pipeline: Pipeline, name: str) -> bool:
    """Whether a computed field is made from the event's own of that name."""
    return any(computed_prefix(each, [name]) for each in pipeline.fields[name].fields)


def label_pipeline(pipeline: Pipeline, time_field: str | None) -> Pipeline:
    """Reads a key, a time and what rows include. A label may have a computed field, or what that is
    made from."""
    if AS_OF in pipeline.columns:
        raise ConfigError(f"--at adds a column {quoted(AS_OF)}. Rename the pipeline's own.")
    source = pipeline.source
    time = replace(pipeline.time, field=time_field or pipeline.time.field, arrival=None)
    needed, fields = {*pipeline.key, time.field or "", *pipeline.sink.include}, {}
    for name, expression in reversed(list(pipeline.fields.items())):
        if name in {computed_prefix(each, pipeline.fields) for each in needed}:
            needed.update(expression.fields)
            either = f"coalesce(field({json.dumps(name)}), ({expression.text}\n))"
            fields[name] = expression if reads_itself(pipeline, name) else Expression(either)
    return Pipeline(
        pipeline.name,
        Source(source.topics, "json" if source.format == "text" else source.format),
        pipeline.key,
        {"label": Window("event", 1)},
        {},
        Sink(pipeline.sink.topic, include=pipeline.sink.include),
        replace(time, max_ahead=10 * MAX_DURATION, late="reject", revise=0),
        fields=dict(reversed(fields.items())),
        tables=pipeline.tables,
    )


class Labels(Collector):
    def __init__(
        self, plan: Plan, clock: Callable[[], float], share: KeyShare, note: Notify
    ) -> None:
        self._own = LabelGathering(plan, KeySpelling(note))
        super().__init__(self._own, clock, share)
        plan.advice.keep_to(plan.pipeline.sink.include)
        self.columns = LabelColumns()

    def _feed(self, chunk: Chunk) -> SourceTask:
        self._own.notes = self.columns.notes(chunk.columns, len(chunk.values))
        return super()._feed(chunk)
