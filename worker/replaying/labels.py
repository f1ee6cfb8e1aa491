"""The labels of `--at`. Each is read as the event that is about to be scored."""

from collections.abc import Callable
from itertools import chain

from worker.engine.plan.plan import Plan
from worker.engine.tasks.source_task import SourceTask
from worker.pipeline.model import computed_prefix
from worker.replaying.collector import Collector
from worker.replaying.feeding import Chunk
from worker.replaying.formats.text import Notify
from worker.replaying.gathering import LabelGathering
from worker.replaying.key_spelling import KeySpelling
from worker.replaying.label_columns import LabelColumns
from worker.replaying.replayer import KeyShare


class Labels(Collector):
    def __init__(
        self, plan: Plan, clock: Callable[[], float], share: KeyShare, note: Notify
    ) -> None:
        self._own = LabelGathering(plan, KeySpelling(note))
        super().__init__(self._own, clock, share)
        read = chain(plan.pipeline.sink.include, *plan.pipeline.other_keys)
        plan.advice.keep_to([x for x in read if not computed_prefix(x, plan.pipeline.fields)])
        self.columns = LabelColumns()

    def _feed(self, chunk: Chunk) -> SourceTask:
        self._own.notes = self.columns.notes(chunk.columns, len(chunk.values))
        return super()._feed(chunk)
