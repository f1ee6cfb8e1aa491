"""The labels of `--at`. Each is read as the event that is about to be scored."""

from collections.abc import Callable
from itertools import chain

from worker.engine.intake.asked_events import reads_itself
from worker.engine.plan.plan import Plan
from worker.engine.tasks.source_task import SourceTask
from worker.pipeline.model import Pipeline, computed_prefix
from worker.replaying.collector import Collector
from worker.replaying.feeding import Chunk
from worker.replaying.formats.text import Notify
from worker.replaying.gathering import LabelGathering
from worker.replaying.key_spelling import KeySpelling
from worker.replaying.label_columns import LabelColumns
from worker.replaying.replayer import KeyShare


def expected_fields(pipeline: Pipeline) -> list[str]:
    """Those that a label should have. In place of a computed one, it may have what that needs."""
    names = chain(pipeline.sink.include, *pipeline.other_keys)
    found = ((name, computed_prefix(name, pipeline.fields)) for name in names)
    return [name for name, computed in found if not computed or reads_itself(pipeline, computed)]


class Labels(Collector):
    def __init__(
        self, plan: Plan, clock: Callable[[], float], share: KeyShare, note: Notify
    ) -> None:
        self._own = LabelGathering(plan, KeySpelling(note))
        super().__init__(self._own, clock, share)
        self.columns = LabelColumns()

    def _feed(self, chunk: Chunk) -> SourceTask:
        self._own.notes = self.columns.notes(chunk.columns, len(chunk.values))
        return super()._feed(chunk)
