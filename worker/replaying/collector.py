"""The first half of a sorted replay: all events are read, and go to a sorter."""

from collections.abc import Callable, Iterator

from worker.engine.messages import Place
from worker.engine.tasks.source_task import SourceTask
from worker.replaying.feeding import Chunk
from worker.replaying.gathering import Gathering
from worker.replaying.replayer import KeyShare, Replayer, Step
from worker.replaying.sorting import Sorter

# A run is sorted in memory. It ends at so many events, or bytes of their records.
RUN_EVENTS = 200_000
RUN_BYTES = 64 << 20


class Collector(Replayer):
    """Its steps give no rows."""

    def __init__(self, gathering: Gathering, clock: Callable[[], float], share: KeyShare) -> None:
        super().__init__(gathering.plan, clock, share)
        pipeline = self.plan.pipeline
        # The first two mix keys, and the others go by the watermark, which all events move.
        mixes = pipeline.rollup or pipeline.other_keys
        self.sorts_all = bool(mixes or pipeline.source.dedupe or pipeline.time.arrival)
        self.gathering, self.sorter, self._bytes = gathering, Sorter(self.plan.packed), 0

    @property
    def has_events(self) -> bool:
        return self.gathering.earliest <= self.gathering.latest

    def close(self) -> None:
        self.sorter.close()

    def _new_task(self, place: Place) -> SourceTask:
        return SourceTask(self.gathering, *place, self._now())

    def _begin_chunk(self, task: SourceTask) -> None:
        self.gathering.begin_chunk(task.source)

    def _fed(self, task: SourceTask, chunk: Chunk) -> Iterator[Step]:
        self._bytes += chunk.source.size_of(chunk.values)
        if len(self.gathering) >= RUN_EVENTS or self._bytes >= RUN_BYTES:
            self._end_run()
        return self._drain(task)

    def _finish(self) -> Iterator[Step]:
        self._end_run()
        return super()._finish()

    def _end_run(self) -> None:
        run = self.gathering.take_all()[0]
        if own := run if self.sorts_all else self.share.of(run):
            self.sorter.add(own, self._bytes * len(own) // len(run))
        self._bytes = 0
