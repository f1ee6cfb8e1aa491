"""One input partition and its task, for exactly as long as this worker owns it."""

from collections.abc import Callable, Iterator
from typing import Any

from confluent_kafka import TopicPartition

from worker.engine.messages import DeadLetter
from worker.engine.tasks import Receiver, Sender
from worker.errors import Unavailable
from worker.kafka.idleness import Sighting, Silence
from worker.kafka.outbox import Outbox
from worker.kafka.pacing import Lead
from worker.kafka.pointers import VERSION, Pointer
from worker.kafka.recovery import Recovered
from worker.kafka.refusals import using
from worker.kafka.restorer import Restore
from worker.monitoring.metrics import PartitionStatus

_ROWS_AT_ONCE = 1_000
_RETRY_MS = 500
# The inbox of a partition that is held back takes this much before its fetching stops.
_INBOX_BYTES = 2 << 20
_RECORD_BYTES = 200


class Restoring:
    """A partition whose state is being read, and then rebuilt a step at a time."""

    def __init__(self, restore: Restore, now: int) -> None:
        self.restore = restore
        self.began = now
        self._steps: Iterator[None] | None = None

    def step(self) -> Recovered | None:
        """Call once the restore has its outcome. Gives it when the task is whole."""
        recovered = self.restore.outcome.result()
        if recovered.records is None:
            return recovered
        self._steps = self._steps or self.restore.task.restore(recovered.records)
        with using("the state of", self.restore.place):
            for _ in self._steps:
                return None
        return recovered

    def status(self) -> PartitionStatus:
        return PartitionStatus(*self.restore.place, restore_remaining=self.restore.remaining)


class Partition:
    """Records go from the inbox through the task, and what comes of them into the outbox."""

    def __init__(
        self,
        restore: Restore,
        recovered: Recovered,
        outbox: Outbox,
        report: Callable[[list[DeadLetter]], None],
    ) -> None:
        self.place = restore.place
        self.task = restore.task
        self.outbox = outbox
        self.state_partition = recovered.state_partition
        self.state_end = recovered.state_end
        self.position = recovered.offset  # of the next record to fetch
        self.committed = recovered.offset
        self.lead = Lead()
        self.ahead = False  # of the other sources, by too much
        self._report = report
        self._inbox: list[Any] = []
        self._inbox_bytes = 0  # counted only while records have to wait
        self._skipped = False  # the position has moved past the last record
        self._retry_at = 0
        self._end: int | None = None
        self._silence = Silence(self.task)
        self._note = recovered.note
        self._number = recovered.number
        # A new task commits at once, which fixes where it starts.
        self._sealed_offset = None if recovered.records is None else recovered.offset
        self._unsealed_output = False
        self._pointer = Pointer(VERSION)
        if recovered.records is None:
            self.task.skip_to(recovered.offset)

    def receive(self, records: list[Any]) -> None:
        if self._inbox:
            self._inbox_bytes += sum(map(len, records)) + _RECORD_BYTES * len(records)
            self._inbox += records
        else:
            self._inbox = records
        self.position = records[-1].offset() + 1

    def reach(self, offset: int) -> None:
        """The partition has nothing to read before `offset`: only markers, or aborted records."""
        if offset > self.position:
            self.position = offset
            self._skipped = True

    @property
    def crowded(self) -> bool:
        return self._inbox_bytes > _INBOX_BYTES

    def has_work(self, now: int) -> bool:
        if self.task.rows_due:
            return True
        return bool(self._inbox or self._skipped) and not self.ahead and now >= self._retry_at

    def work(self, now: int) -> None:
        """Take one short step. Raises Unavailable, having lost nothing."""
        task = self.task
        if task.rows_due:
            self._post(self.outbox.add_rows(task.rows(_ROWS_AT_ONCE), task.offset))
            self._unsealed_output = True
            return
        try:
            if self._inbox:
                with using("a batch in", self.place):
                    task.feed(self._inbox, now)
        except Unavailable:
            self._inbox = [record for record in self._inbox if record.offset() >= task.offset]
            self._retry_at = now + _RETRY_MS
            raise
        finally:
            self._post(task.take_dead_letters())
        self._inbox, self._inbox_bytes = [], 0
        if self._skipped:
            task.skip_to(self.position)
            self._skipped = False

    def observe(self, sighting: Sighting, now: int) -> None:
        self._end = sighting.end
        if not isinstance(self.task, Receiver):  # which takes its time from the sources
            if self.ahead or now < self._retry_at + _RETRY_MS:
                self._silence.observe(sighting, None, now)
            else:
                self._silence.observe(sighting, self._read_to(), now)

    def seal(self, state_end: int) -> None:
        """Checkpoint, if anything has changed. The state partition is `state_end` long, or more."""
        task, outbox = self.task, self.outbox
        if not (task.dirty or self._unsealed_output or task.offset != self._sealed_offset):
            return
        self._note.mark(self._number, state_end)
        checkpoint = task.checkpoint(self._note.encode())
        self._post(task.take_dead_letters())
        outbox.add_checkpoint(checkpoint)
        outbox.counts.add(task.take_counts())
        outbox.exports.update(task.take_exports())
        self.lead.sent(task.watermark, sum(len(value) for _, value in checkpoint.shuffle))
        self._number, self._sealed_offset = checkpoint.number, checkpoint.offset
        self._unsealed_output = False
        self._pointer = Pointer(
            VERSION,
            checkpoint.number,
            self.state_partition,
            self._note.advance(checkpoint.oldest),
            task.watermark,
            isinstance(task, Sender) and task.left_out,
        )

    def offset_to_commit(self) -> TopicPartition:
        offset = self.outbox.checkpoints[-1].offset
        return TopicPartition(*self.place, offset, self._pointer.encode())

    def settle(self) -> None:
        """The outbox has been committed."""
        self.committed = self.outbox.checkpoints[-1].offset
        self.outbox.clear()

    def status(self) -> PartitionStatus:
        task = self.task
        return PartitionStatus(
            *self.place,
            lag=None if self._end is None else max(0, self._end - self._read_to()),
            watermark=task.watermark,
            keys=0 if isinstance(task, Sender) else task.keys,
            waiting=task.waiting,
            sources=dict(task.sources) if isinstance(task, Receiver) else None,
        )

    def _read_to(self) -> int:
        offset: int = self._inbox[0].offset() if self._inbox else self.position
        return offset

    def _post(self, letters: list[DeadLetter]) -> None:
        if letters:
            self._report(letters)
            self.outbox.add_letters(letters)
            self._unsealed_output = True
