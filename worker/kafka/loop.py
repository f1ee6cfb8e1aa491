"""The group loop of one pipeline: fetch, work, commit."""

import time
from collections.abc import Callable

from worker.engine.messages import Counts, Place
from worker.engine.tasks import Receiver, Sender
from worker.errors import Unavailable
from worker.kafka.assignment import Assignment
from worker.kafka.cadence import Cadence
from worker.kafka.clients import Clients
from worker.kafka.membership import Membership
from worker.kafka.pacing import least_watermark
from worker.kafka.partition import Partition
from worker.kafka.scout import Scout
from worker.kafka.transaction import Outcome, Writer
from worker.monitoring.metrics import PipelineMetrics

# Output past this much is committed early, and no more is made until it has been.
_TRANSACTION_BYTES = 16 << 20
_TURN_MS = 100  # the longest that the group and the clock go unattended
_WORK_MS = 25
_RESTORING_TURN_MS = 10
_RETRY_MS = 50
_LAST_ATTEMPTS = 3
_REPEAT_MS = 30_000


class Loop:
    def __init__(
        self,
        clients: Clients,
        assignment: Assignment,
        writer: Writer,
        scout: Scout,
        metrics: PipelineMetrics,
        clock: Callable[[], int],
    ) -> None:
        self.keys = 0  # for other threads to read
        self._assignment = assignment
        self._working = assignment.working
        self._writer = writer
        self._scout = scout
        self._metrics = metrics
        self._clock = clock
        self._cadence = Cadence(clients.pipeline.commit_every)
        self._attended_at = 0
        self._said_at: dict[str, int] = {}
        self._sources: list[Place] = []
        self._membership = Membership(clients, scout.layout.names.inputs, self, clock)

    def turn(self) -> None:
        now = self._clock()
        if not 0 <= now - self._attended_at < _TURN_MS:
            self._attend(now)
        if self._assignment.restoring:
            self._restore()
        backlog = self._assignment.intake.fetch(self._patience() / 1000)
        backlog = self._work() or backlog
        if self._full() or not self._cadence.left(self._clock(), backlog):
            began = self._clock()
            committed = self._commit()
            self._cadence.committed(began, self._clock())
            self._pace()
            if not committed and self._full():
                time.sleep(_RETRY_MS / 1000)

    def finish(self) -> None:
        """Commit what has been done."""
        for _ in range(_LAST_ATTEMPTS):
            if self._commit():
                return
            time.sleep(_RETRY_MS / 1000)
            self._membership.poll()

    def close(self) -> None:
        self._membership.close()

    def assigned(self, places: list[Place]) -> None:
        self._assignment.add(places)
        self._rebalanced("assigned", places)

    def revoked(self, places: list[Place]) -> None:
        self._commit()  # if it fails, the next owner does that work again
        self._assignment.drop(places)
        self._rebalanced("gave up", places)

    def lost(self, places: list[Place]) -> None:
        self._assignment.drop(places)
        self._rebalanced("dropped from the group, and rejoining; lost", places)

    def _attend(self, now: int) -> None:
        """Everything that is not per record."""
        self._attended_at = now
        self._membership.poll()
        self._writer.hear()
        scout = self._scout
        if scout.failure:
            raise scout.failure
        self._expect_sources()
        self._pace()
        self._assignment.intake.watch(scout.sightings)
        if not self._full():
            for place, sighting in scout.sightings.items():
                if partition := self._working.get(place):
                    partition.observe(sighting, self._clock())
        self._publish()

    def _restore(self) -> None:
        for partition in self._assignment.restore_some():
            ends = self._writer.state_ends
            known = ends.get(partition.state_partition, 0)
            ends[partition.state_partition] = max(known, partition.state_end)
            if isinstance(partition.task, Receiver):
                partition.task.expect(self._sources)

    def _patience(self) -> int:
        """How long to wait for records."""
        now = self._clock()
        busy = any(partition.has_work(now) for partition in self._working.values())
        if busy or self._assignment.rebuilding():
            return 0
        longest = _RESTORING_TURN_MS if self._assignment.restoring else _TURN_MS
        return min(longest, self._cadence.left(now, backlog=False))

    def _work(self) -> bool:
        """Give each partition a step in turn, for a while. Gives whether any work is left."""
        now = began = self._clock()
        while ready := [each for each in self._working.values() if each.has_work(now)]:
            if self._full() or not 0 <= now - began < _WORK_MS:
                return True
            for partition in ready:
                self._step(partition, now)
            now = self._clock()
        return False

    def _step(self, partition: Partition, now: int) -> None:
        try:
            partition.work(now)
        except Unavailable as error:
            if self._may_repeat("unavailable"):
                self._metrics.log.warning("%s Retrying.", error)

    def _full(self) -> bool:
        return sum(each.outbox.weight for each in self._working.values()) >= _TRANSACTION_BYTES

    def _commit(self) -> bool:
        """Whether everything done so far is now committed."""
        began = time.perf_counter()
        for partition in self._working.values():
            partition.seal(self._writer.state_ends[partition.state_partition])
        touched = [each for each in self._working.values() if each.outbox.checkpoints]
        if not touched:
            return True
        credentials = self._membership.credentials()
        if credentials is None:
            return False
        outcome = self._writer.commit(touched, credentials)
        if outcome is Outcome.COMMITTED:
            self._settle(touched, time.perf_counter() - began)
            return True
        self._metrics.commit_failed()
        self._attended_at = 0  # most likely the group has news
        if outcome is Outcome.UNKNOWN:
            self._metrics.log.warning("a commit's outcome is unknown, so the state is read anew")
            doubtful = [partition.place for partition in touched]
            self._assignment.drop(doubtful)
            self._assignment.add(doubtful)
        return False

    def _settle(self, partitions: list[Partition], seconds: float) -> None:
        counts = Counts()
        for partition in partitions:
            outbox, task = partition.outbox, partition.task
            counts.add(outbox.counts)
            if not isinstance(task, Sender):
                self._metrics.export(*partition.place, outbox.exports, task.watermark)
            partition.settle()
        self._metrics.committed(counts, seconds)

    def _expect_sources(self) -> None:
        layout = self._scout.layout
        sources = layout.places(layout.names.sources) if layout.shuffle_partitions else []
        if len(sources) > len(self._sources):
            self._sources = sources
            for partition in self._working.values():
                if isinstance(partition.task, Receiver):
                    partition.task.expect(sources)

    def _pace(self) -> None:
        senders = {
            place: partition.task
            for place, partition in self._working.items()
            if isinstance(partition.task, Sender)
        }
        if not senders:
            return
        pointers = self._scout.pointers
        views = [senders.get(place) or pointers.get(place) for place in {*self._sources, *senders}]
        least = least_watermark(
            view.watermark if view else None for view in views if not (view and view.left_out)
        )
        for place in senders:
            partition = self._working[place]
            ahead = partition.lead.too_far(least, len(views))
            if ahead and not partition.ahead and self._may_repeat("ahead"):
                self._metrics.log.info(
                    "%s partition %d is far ahead in event time, and waits for the others", *place
                )
            partition.ahead = ahead
        self._scout.hurry = any(self._working[place].ahead for place in senders)

    def _publish(self) -> None:
        statuses = self._assignment.statuses()
        self.keys = sum(status.keys for status in statuses)
        self._scout.owned = {place: each.committed for place, each in self._working.items()}
        self._metrics.set_partitions(statuses)
        self._metrics.turned(self._membership.joined and not self._assignment.restoring)

    def _may_repeat(self, subject: str) -> bool:
        now = self._clock()
        if now - self._said_at.get(subject, 0) < _REPEAT_MS:
            return False
        self._said_at[subject] = now
        return True

    def _rebalanced(self, what: str, places: list[Place]) -> None:
        self._metrics.rebalanced()
        self._publish()
        by_topic: dict[str, list[str]] = {}
        for topic, number in sorted(places):
            by_topic.setdefault(topic, []).append(str(number))
        if by_topic:
            listed = "; ".join(f"{topic} {', '.join(each)}" for topic, each in by_topic.items())
            self._metrics.log.info("%s %s", what, listed)
