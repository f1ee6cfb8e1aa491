"""One input partition and its task, for as long as no other worker has moved it on."""

import secrets
from collections import deque
from collections.abc import Callable
from typing import Any

from confluent_kafka import TopicPartition
from msgspec.structs import replace

from worker.base.errors import Unavailable
from worker.engine.entry import Sender, Task
from worker.engine.messages import DeadLetter, Place
from worker.engine.records import Records
from worker.engine.shuffle.backlogs import longest_lag
from worker.kafka.client.repeated_answers import Doubt
from worker.kafka.client.topics import PipelineTopics
from worker.kafka.client.transport import Run
from worker.kafka.restore.pointers import VERSION, Committed, Pointer
from worker.kafka.restore.recovery import Recovered
from worker.kafka.restore.refusals import using
from worker.kafka.run.idleness import Sighting, Silence
from worker.kafka.run.outbox import Outbox
from worker.kafka.run.watermark_alignment import Lead
from worker.monitoring.status import PartitionStatus

_RETRY_MS = 500
# An offset that has moved over nothing that matters is committed this much later.
_UNHURRIED_MS = 2_000
# The inbox of a partition that is held back takes this much before its fetching stops.
_INBOX_BYTES = 2 << 20
_RECORD_BYTES = 200


def _outlook(pointer: Pointer) -> tuple[Any, ...]:
    return pointer.promise, pointer.left_out, pointer.incomplete


class Partition:
    """Records go from the inbox through the task, and what comes of them into the outbox.

    Once it is sealed, it does no more work until that checkpoint is committed.
    """

    def __init__(
        self,
        task: Task,
        recovered: Recovered,
        outbox: Outbox,
        topics: PipelineTopics,
        assigned_at: int,
        report: Callable[[list[DeadLetter]], None],
    ) -> None:
        self.place: Place = task.topic, task.partition
        self.task = task
        self.outbox = outbox
        self.state_partition = recovered.state_partition
        self.state_end = recovered.state_end
        self.position = recovered.offset  # of the next record to fetch
        # Of the leader that wrote what lies just before it. A truncated log can't vouch for both.
        self.epoch = recovered.note.leader_epoch
        self.loss = Doubt()  # whether the log still holds that position
        self.committed = recovered.offset
        self.lead = Lead()
        self.fed = 0  # the bytes of input that its last step took
        self.ahead = False  # of the other sources, by too much
        self.is_at_end = False  # of what is committed, when it was last fetched
        self.assigned_at = assigned_at
        # Whether answers hold all that the sources did by then, so that none goes back.
        self.has_caught_up = False
        self._topics = topics
        self._report = report
        self._inbox: deque[Records] = deque()
        self._waiting_bytes = 0  # the memory of those that came while others were there
        self._skipped = False  # the position has moved past the last record
        self._retry_at = 0
        self._end: int | None = None
        self._first_end: int | None = None
        self._silence = Silence(task)
        self._note = recovered.note
        self._number = recovered.number
        # What is to be shuffled is folded input, once for each window.
        self._copies = len(task.plan.windows) if task.sends else 0
        # A new task commits at once, which fixes where it starts.
        self._unsealed_output = recovered.records is None
        self._sealed_at = 0
        if recovered.records is None:
            task.skip_to(recovered.offset)
            # Rows may have gone on before the owners heard of a partition that was added.
            is_added = task.partition >= self._note.first_widths.get(task.topic, 0)
            if isinstance(task, Sender) and is_added:
                task.begin_return()
            if not is_added:
                task.begin_first_run()
        task.note_backlog(True)
        self._found = recovered.committed
        self._pointer = self._next_pointer = Pointer(
            VERSION,
            recovered.number if recovered.number >= 0 else None,
            self.state_partition,
            self._note.marks[0][1] if self._note.marks else self.state_end,
            owner=secrets.token_hex(6),
        ).of(task, topics)
        self._told = (self._found and self._found.pointer) or Pointer(VERSION)  # to other programs
        self._judged = task.bounds, task.left_out
        self._has_news = _outlook(self._pointer) != _outlook(self._told)

    def receive(self, run: Run) -> None:
        if self._inbox:
            self._waiting_bytes += run.size + _RECORD_BYTES * len(run.records)
        self._inbox.append(run.records)
        self.position, self.epoch = run.offset + 1, run.epoch

    def reach(self, offset: int, epoch: int | None) -> None:
        """The partition has nothing to read before `offset`: only markers, or aborted records."""
        self.position, self.epoch = offset, epoch
        self._skipped = True

    @property
    def pointer(self) -> Pointer:
        """As last committed, and so as other workers see it."""
        return self._pointer

    @property
    def crowded(self) -> bool:
        return self._waiting_bytes > _INBOX_BYTES

    def has_work(self, now: int) -> bool:
        if self.outbox.checkpoint:
            return False
        fed = (self._inbox or self._skipped) and not self.ahead and now >= self._retry_at
        return bool(fed) or self.task.rows_due

    def work(self, now: int, most_bytes: int) -> None:
        """One short step, of about that much input. Raises Unavailable, having lost nothing."""
        task, self.fed = self.task, 0
        if task.rows_due:
            self._post(self.outbox.add_rows(task.rows(self.outbox.portion.count), task.offset))
            self._unsealed_output = True
            return
        while self._inbox and most_bytes > 0 and not task.rows_due:
            most_bytes -= self._feed(now, most_bytes)
        self._post(task.take_dead_letters())
        if self._inbox:
            return
        self._waiting_bytes = 0
        if self._skipped:
            task.skip_to(self.position)
            self._skipped = False

    def _feed(self, now: int, most_bytes: int) -> int:
        """Of the first run. Gives about how much memory that has freed."""
        records, rest = self._inbox[0].split_after(most_bytes)
        try:
            with using("a batch in", self.place):
                self.task.feed(records, now)
        except Unavailable:
            self._inbox[0] = self._inbox[0].split_at(self.task.offset)[1]
            self._retry_at = now + _RETRY_MS
            self._post(self.task.take_dead_letters())
            raise
        self._inbox.popleft()
        if rest:
            self._inbox.appendleft(rest)
        size = records.size()
        self.fed += size
        freed = size + _RECORD_BYTES * len(records)
        self.outbox.weight += self._copies * size
        self._waiting_bytes = max(0, self._waiting_bytes - freed)
        return freed

    def observe(self, sighting: Sighting, now: int) -> None:
        self._end = sighting.end
        whole_as_of = sighting.asked_at if self.task.reads_source else sighting.delivered_as_of
        if self._first_end is None and whole_as_of >= self.assigned_at:
            self._first_end = sighting.end
        if not self.has_caught_up and self._first_end is not None:
            self.has_caught_up = self._read_to() >= self._first_end and self.task.shows_all_fed()
        held = self.ahead or self.loss.raised or now < self._retry_at + _RETRY_MS
        is_at_end = self.is_at_end and not self._inbox
        self._silence.observe(sighting, None if held else self._read_to(), is_at_end, now)
        lag = longest_lag(self.task.plan.pipeline.time.patience)
        self.task.note_backlog(now - self._silence.read_as_of > lag)

    def seal(self, state_end: int, now: int, last: bool) -> None:
        """Checkpoint, if anything has changed. The state partition is `state_end` long, or more."""
        task, outbox = self.task, self.outbox
        if outbox.checkpoint:
            return
        overdue = last or abs(now - self._sealed_at) >= _UNHURRIED_MS
        is_behind = overdue and (task.offset != self.committed or self._outlook_moved())
        if not (self._unsealed_output or task.dirty or is_behind):
            return
        self._post(outbox.add_rows(task.rows_at_once(), task.offset))
        self._note.mark(self._number, state_end)
        self._note.leader_epoch = self.epoch
        checkpoint = task.checkpoint(self._note.encode())
        self._post(task.take_dead_letters())
        outbox.seal(checkpoint)
        outbox.counts.add(task.take_counts())
        outbox.exports.update(task.take_exports())
        self._number, self._sealed_at, self._unsealed_output = checkpoint.number, now, False
        self._next_pointer = replace(
            self._pointer,
            checkpoint=checkpoint.number,
            state_offset=self._note.advance(checkpoint.oldest),
        ).of(task, self._topics)
        self._told, self._has_news = self._next_pointer, False

    def offset_as_committed(self) -> TopicPartition:
        """It changes nothing, but lets the group reject a transaction of a stale owner."""
        return TopicPartition(*self.place, self.committed, self._pointer.encode())

    def offset_as_sealed(self) -> TopicPartition:
        assert self.outbox.checkpoint
        offset = self.outbox.checkpoint.offset
        return TopicPartition(*self.place, offset, self._next_pointer.encode())

    def settle(self) -> None:
        """The outbox has been committed."""
        assert self.outbox.checkpoint
        self.committed, self._pointer = self.outbox.checkpoint.offset, self._next_pointer
        self.outbox.clear()

    def is_current(self, committed: Committed) -> bool:
        """Whether the group's offset shows that no other worker has written since."""
        pointer = committed.pointer
        if pointer is None or pointer.checkpoint is None:
            return False
        return pointer.owner == self._pointer.owner or committed == self._found

    @property
    def newest_state_offset(self) -> int:
        """Any checkpoint after the last one committed here lies at or after this offset."""
        return self._note.marks[-1][1] if self._note.marks else self.state_end

    def status(self) -> PartitionStatus:
        task = self.task
        return PartitionStatus(
            *self.place,
            lag=None if self._end is None else max(0, self._end - self._read_to()),
            watermark=task.due,
            keys=task.keys,
            keys_on_disk=task.keys_on_disk,
            waiting=task.waiting,
            is_paused=self.ahead,
            incomplete=task.incomplete,
            rereads=(task.rereads_to or task.offset) - task.offset,
            keys_behind=task.keys_behind,
        )

    def _outlook_moved(self) -> bool:
        """Time alone can do that, with no record and no row."""
        if (now := (self.task.bounds, self.task.left_out)) != self._judged:
            pointer, self._judged = self._pointer.of(self.task, self._topics), now
            # Exported series expire at a commit.
            expires = self.task.plan.pipeline.export and pointer.due != self._told.due
            self._has_news = bool(expires) or _outlook(pointer) != _outlook(self._told)
        return self._has_news

    def _read_to(self) -> int:
        return self._inbox[0].at(0).offset if self._inbox else self.position

    def _post(self, letters: list[DeadLetter]) -> None:
        if letters:
            self._report(letters)
            self.outbox.add_letters(letters)
            self._unsealed_output = True
