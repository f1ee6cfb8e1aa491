"""The partitions that this worker owns: those being restored, and those at work."""

from collections.abc import Callable, Iterable

from worker.engine.messages import Place
from worker.engine.plan import Plan
from worker.engine.tasks import Local, Receiver, Sender, Task
from worker.kafka.cluster import Cluster
from worker.kafka.intake import Intake
from worker.kafka.outbox import Outbox, RowEncoder
from worker.kafka.partition import Partition, Restoring
from worker.kafka.recovery import Recovered
from worker.kafka.restorer import Restorer
from worker.kafka.topics import Layout
from worker.monitoring.metrics import PartitionStatus, PipelineMetrics

_RESTORE_SLICE_MS = 20
_REPORT_MS = 5_000


class Assignment:
    def __init__(
        self,
        cluster: Cluster,
        layout: Layout,
        plan: Plan,
        encode: RowEncoder | None,
        metrics: PipelineMetrics,
        clock: Callable[[], int],
    ) -> None:
        self.working: dict[Place, Partition] = {}
        self.restoring: dict[Place, Restoring] = {}
        self.intake = Intake(cluster, layout.names, self.working)
        self._restorer = Restorer(cluster, layout)
        self._layout = layout
        self._plan = plan
        self._encode = encode
        self._metrics = metrics
        self._clock = clock
        self._reported_at = 0

    def add(self, places: Iterable[Place]) -> None:
        now = self._reported_at = self._clock()
        for place in places:
            restore = self._restorer.submit(place, self._new_task(place, now))
            self.restoring[place] = Restoring(restore, now)

    def drop(self, places: Iterable[Place]) -> None:
        """Forget the partitions, with whatever they have not committed."""
        for place in places:
            if restoring := self.restoring.pop(place, None):
                restoring.restore.abandoned.set()
            self.intake.stop(place)
            self.working.pop(place, None)

    def places(self) -> list[Place]:
        return [*self.working, *self.restoring]

    def rebuilding(self) -> Restoring | None:
        """A partition whose state has been read."""
        return next((each for each in self.restoring.values() if each.restore.outcome.done()), None)

    def restore_some(self) -> list[Partition]:
        """Rebuild state for a moment. Gives the partitions that are now at work."""
        ready = []
        deadline = self._clock() + _RESTORE_SLICE_MS
        while (restoring := self.rebuilding()) and self._clock() < deadline:
            if recovered := restoring.step():
                ready.append(self._put_to_work(restoring, recovered))
        if self.restoring and self._clock() - self._reported_at >= _REPORT_MS:
            self._reported_at = self._clock()
            left = sum(each.restore.remaining for each in self.restoring.values())
            self._metrics.log.info(
                "restoring: %d partitions and %d state records to go", len(self.restoring), left
            )
        return ready

    def statuses(self) -> list[PartitionStatus]:
        everything: list[Partition | Restoring] = [*self.working.values(), *self.restoring.values()]
        return [each.status() for each in everything]

    def close(self) -> None:
        self.drop(self.places())
        self._restorer.close()
        self.intake.close()

    def _new_task(self, place: Place, now: int) -> Task:
        layout = self._layout
        if not layout.shuffle_partitions:
            return Local(self._plan, *place, now)
        if place[0] == layout.names.shuffle:
            return Receiver(self._plan, *place, now)
        return Sender(self._plan, *place, now, layout.shuffle_partitions)

    def _put_to_work(self, restoring: Restoring, recovered: Recovered) -> Partition:
        restore, log = restoring.restore, self._metrics.log
        outbox = Outbox(restore.place, self._layout, self._encode)
        partition = Partition(restore, recovered, outbox, self._metrics.note_dead_letters)
        del self.restoring[restore.place]
        self.working[restore.place] = partition
        if recovered.records is None:
            log.info("%s partition %d starts at offset %d", *restore.place, recovered.offset)
        else:
            log.info(
                "restored %s partition %d in %.1f s: %d keys from %d state records, at offset %d",
                *restore.place,
                (self._clock() - restoring.began) / 1000,
                restore.task.keys,
                recovered.read,
                recovered.offset,
            )
        return partition
