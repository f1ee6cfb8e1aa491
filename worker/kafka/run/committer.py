"""Says when a commit is due, and gathers the partitions' work into bounded transactions."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from worker.engine.entry import Shipment, Shuffler
from worker.engine.messages import Counts
from worker.kafka.run.answering import Desk
from worker.kafka.run.assignment import Assignment
from worker.kafka.run.partition import Partition
from worker.kafka.run.transaction import Outcome, Transaction, Writer
from worker.monitoring.metrics import PipelineMetrics

# State past this much goes ahead in transactions of its own. Nothing reads it until a head does.
STATE_BYTES = 8 << 20
# Under a backlog, the work between two commits lasts this many times as long as a commit.
_WORK_PER_COMMIT = 4
_LONGEST_DELAY_MS = 2_000


class CommitSchedule:
    """Commits begin `every` ms apart, unless that would leave a backlog no time to be worked off.

    Slow brokers or large checkpoints would otherwise hold the worker to one batch a commit.
    """

    def __init__(self, every: int) -> None:
        self._every = every
        self._began = self._ended = 0

    def committed(self, began: int, ended: int) -> None:
        self._began, self._ended = began, ended

    def left(self, now: int, backlog: bool) -> int:
        """Milliseconds until a commit is due; 0 if it is, or if the clock was set back."""
        due = self._began + self._every
        if backlog:
            delay = min(_WORK_PER_COMMIT * (self._ended - self._began), _LONGEST_DELAY_MS)
            due = max(due, self._ended + delay)
        return max(0, due - now) if now >= self._began else 0


class Committer:
    def __init__(
        self,
        assignment: Assignment,
        writer: Writer,
        shuffler: Shuffler,
        credentials: Callable[[], Any | None],
        desk: Desk,
        metrics: PipelineMetrics,
        clock: Callable[[], int],
    ) -> None:
        self.waiting_since: int | None = None  # when work that is still not committed was ready
        self._assignment = assignment
        self._working = assignment.working
        self._writer = writer
        self._shuffler = shuffler
        self._credentials = credentials
        self._desk = desk
        self._metrics = metrics
        self._clock = clock

    def commit(self, last: bool = False) -> bool:
        """Whether everything done so far is now committed. Unless `last`, a trifle may wait."""
        began, now = time.perf_counter(), self._clock()
        ends = self._writer.state_ends
        for partition in self._working.values():
            partition.seal(ends[partition.state_partition], now, last)
        sealed = [each for each in self._working.values() if each.outbox.checkpoint]
        shipment = self._pack(sealed, now)
        if sealed or shipment:
            self.waiting_since = self.waiting_since or now
            if not (self._send_state_ahead(sealed) and self._send_rest(sealed, shipment)):
                return False
            if shipment:
                self._shuffler.settle(shipment)
                _share_out(shipment, sealed)
            self._settle(sealed, time.perf_counter() - began)
            self.waiting_since = None
        elif not self._assignment.restoring:  # where work of an unknown outcome waits
            self.waiting_since = None
        return True

    def adopt(self, partition: Partition, checkpoint: int) -> None:
        """Takes a partition that is put to work, and its last committed checkpoint's number."""
        ends, number = self._writer.state_ends, partition.state_partition
        ends[number] = max(ends.get(number, 0), partition.state_end)
        sealed = partition.outbox.checkpoint
        if sealed and sealed.number == checkpoint:
            self._settle([partition], 0)

    def _pack(self, sealed: Sequence[Partition], now: int) -> Shipment | None:
        tasks = (each.task for each in self._working.values())
        folded = {each.place: each.outbox.folded for each in sealed if each.outbox.folded}
        mail = {each.place: each.outbox.mail for each in sealed if each.outbox.mail}
        return self._shuffler.pack(tasks, folded, now, mail)

    def _send_state_ahead(self, sealed: Sequence[Partition]) -> bool:
        while sum(each.outbox.state_bytes for each in sealed) > STATE_BYTES:
            transaction, room, sent = Transaction(), STATE_BYTES, {}
            for partition in sealed:
                if records := partition.outbox.state_within(room):
                    room -= sum(len(value or b"") for _, value in records)
                    transaction.state.append((partition.state_partition, records))
                    transaction.offsets.append(partition.offset_as_committed())
                    sent[partition] = len(records)
            if not self._send(transaction, list(sent)):
                return False
            for partition, count in sent.items():
                partition.outbox.state_sent(count)
        return True

    def _send_rest(self, sealed: Sequence[Partition], shipment: Shipment | None) -> bool:
        transaction = Transaction()
        for partition in sealed:
            outbox = partition.outbox
            transaction.rows += outbox.rows
            transaction.letters += outbox.letters
            transaction.state.append((partition.state_partition, outbox.state + outbox.closing))
            transaction.offsets.append(partition.offset_as_sealed())
        if shipment:
            transaction.shuffle = shipment.records
            sender = self._working[shipment.sender]
            if not sender.outbox.checkpoint:
                transaction.offsets.append(sender.offset_as_committed())
        return self._send(transaction, sealed)

    def _send(self, transaction: Transaction, partitions: Sequence[Partition]) -> bool:
        credentials = self._credentials()
        if credentials is None:
            return False
        with self._desk.waiting():
            outcome = self._writer.commit(transaction, credentials)
        if outcome is not Outcome.COMMITTED:
            self._metrics.commit_failed()
        if outcome is Outcome.UNKNOWN:
            self._metrics.log.warning("a commit's outcome is unknown, so the worker looks it up")
            self._assignment.verify([each.place for each in partitions])
        return outcome is Outcome.COMMITTED

    def _settle(self, partitions: Sequence[Partition], seconds: float) -> None:
        counts = Counts()
        for partition in partitions:
            outbox, task = partition.outbox, partition.task
            counts.add(outbox.counts)
            if not task.sends:
                self._metrics.export(*partition.place, outbox.exports, task.due)
            partition.settle()
        self._metrics.committed(counts, seconds)


def _share_out(shipment: Shipment, sealed: Sequence[Partition]) -> None:
    """Tell each source about how many of the shuffled bytes were its own."""
    items = {each: sum(map(len, each.outbox.folded)) for each in sealed}
    size, total = sum(len(record) for _, record in shipment.records), sum(items.values())
    for partition, count in items.items():
        if count:
            partition.lead.sent(partition.task.watermark, size * count // total)
