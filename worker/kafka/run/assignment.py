"""The partitions that this worker owns: at work, being restored, or waiting for memory."""

from collections.abc import Callable, Iterable

from worker.engine.entry import new_task
from worker.engine.messages import Place
from worker.engine.plan.plan import Plan
from worker.kafka.client.cluster import Cluster
from worker.kafka.client.topics import PipelineTopics
from worker.kafka.restore.recovery import Recovered
from worker.kafka.restore.restorer import NoRoom, Restore, Restorer
from worker.kafka.run.fetcher import Fetcher
from worker.kafka.run.outbox import Outbox, RowEncoder
from worker.kafka.run.partition import Partition
from worker.kafka.run.table_gate import TableGate
from worker.memory.limit import Memory, release_freed
from worker.monitoring.metrics import PipelineMetrics
from worker.monitoring.status import PartitionStatus
from worker.state.log.sources import listed

_RESTORE_SLICE_MS = 20
_REPORT_MS = 5_000
_ROOM_RETRY_MS = 60_000


class Assignment:
    def __init__(
        self,
        cluster: Cluster,
        topics: PipelineTopics,
        plan: Plan,
        encode: RowEncoder | None,
        memory: Memory,
        metrics: PipelineMetrics,
        clock: Callable[[], int],
        gate: TableGate | None,
    ) -> None:
        self.working: dict[Place, Partition] = {}
        self.restoring: dict[Place, Restore[Partition]] = {}
        self.unfitting: dict[Place, int] = {}  # their restores ran out of memory; when to retry
        self.fetcher = Fetcher(cluster, self.working, gate, memory.limit)
        self._kept: dict[Place, Partition] = {}  # taken away, but perhaps to be given back
        self._restorer = Restorer(cluster, topics)
        self._topics = topics
        self._plan = plan
        self._encode = encode
        self.memory = memory
        self._metrics = metrics
        self._clock = clock
        self._reported_at = 0
        self._alone: Place | None = None  # the one that is being tried again
        self._unexplained = False

    def add(self, places: Iterable[Place]) -> None:
        now = self._reported_at = self._clock()
        for place in places:
            task, kept = new_task(self._plan, place, now), self._kept.pop(place, None)
            self.restoring[place] = Restore(task, kept, self.memory, now)
            self._restorer.submit(self.restoring[place])

    def drop(self, places: Iterable[Place], keep: bool = False) -> None:
        """Forget the partitions, with whatever they have not committed, or `keep` them aside."""
        for place in places:
            self.fetcher.stop(place)
            partition = self.working.pop(place, None)
            if restore := self.restoring.pop(place, None):
                restore.abandoned.set()
                partition = restore.kept
            if keep and partition:
                self._kept[place] = partition
            self.unfitting.pop(place, None)
        self.unfitting = dict.fromkeys(self.unfitting, 0)  # there may be room now

    def verify(self, places: list[Place]) -> None:
        """Stop the partitions until Kafka has said which checkpoints it holds."""
        self.drop(places, keep=True)
        self.add(places)

    def forget_kept(self) -> None:
        self._kept.clear()

    def places(self) -> list[Place]:
        return [*self.working, *self.restoring, *self.unfitting]

    def rebuilding(self) -> Restore[Partition] | None:
        """A partition whose state has been read."""
        return next((each for each in self.restoring.values() if each.outcome.done()), None)

    def restore_some(self) -> list[tuple[Partition, int]]:
        """Rebuild state for a moment. Gives those now at work, each with its last checkpoint."""
        ready = []
        deadline = self._clock() + _RESTORE_SLICE_MS
        if not self.restoring and (place := self._next_to_retry()):
            self._alone = place
            del self.unfitting[place]
            release_freed()
            self.add([place])
        while (restore := self.rebuilding()) and self._clock() < deadline:
            try:
                if (found := restore.step()) is not None:
                    ready.append(self._put_to_work(restore, found))
            except NoRoom:
                self._put_off(restore)
        if self.restoring and self._clock() - self._reported_at >= _REPORT_MS:
            self._reported_at = self._clock()
            left = sum(each.remaining for each in self.restoring.values())
            self._metrics.log.info(
                "restoring: %d partitions and %d state records to go", len(self.restoring), left
            )
        return ready

    def statuses(self) -> list[PartitionStatus]:
        return [
            *(each.status() for each in self.working.values()),
            *(
                PartitionStatus(*at, restore_remaining=r.remaining)
                for at, r in self.restoring.items()
            ),
            *(PartitionStatus(*place, fits=False) for place in self.unfitting),
        ]

    def close(self) -> None:
        self.drop(self.places())
        self._restorer.close()
        self.fetcher.close()

    def _put_off(self, restore: Restore[Partition]) -> None:
        """Restores side by side may only have been in each other's way."""
        place = restore.place
        del self.restoring[place]
        restore.discard()
        release_freed()
        self.unfitting[place] = self._clock() + _ROOM_RETRY_MS if place == self._alone else 0
        self._alone = None
        self._unexplained = True

    def _next_to_retry(self) -> Place | None:
        """Once all that wait have been tried alone, the operator hears of them."""
        now = self._clock()
        place = next((place for place, due in self.unfitting.items() if due <= now), None)
        if self.unfitting and self._unexplained and place is None:
            self._unexplained = False
            held = sum(each.task.keys > 0 for each in self.working.values())
            self._metrics.log.error(
                "no room for the state of %s. %s",
                *(listed(self.unfitting), self.memory.advice(held, len(self.unfitting))),
            )
        return place

    def _put_to_work(
        self, restore: Restore[Partition], found: Recovered | int
    ) -> tuple[Partition, int]:
        place, log = restore.place, self._metrics.log
        del self.restoring[place]
        if isinstance(found, int):
            assert restore.kept
            self.working[place] = restore.kept
            log.info("%s partition %d goes on from the state in memory", *place)
            return restore.kept, found
        outbox = Outbox(place, self._topics, self._encode)
        partition = Partition(
            restore.task,
            found,
            outbox,
            self._topics,
            restore.began,
            self._metrics.note_dead_letters,
        )
        self.working[place] = partition
        if found.records is None:
            log.info("%s partition %d starts at offset %d", *place, found.offset)
        else:
            log.info(
                "restored %s partition %d in %.1f s: %d keys from %d state records, at offset %d",
                *place,
                (self._clock() - restore.began) / 1000,
                restore.task.keys,
                found.read,
                found.offset,
            )
        return partition, found.number
