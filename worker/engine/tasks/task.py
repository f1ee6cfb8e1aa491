"""The work of one input partition, as a driver sees it."""

from collections.abc import Iterable, Iterator, MutableMapping
from typing import Any

from worker.base.errors import StateError
from worker.base.time_bounds import NEVER
from worker.engine.changing.inheritance import Horizon
from worker.engine.intake.source import SourceReader
from worker.engine.messages import (
    Checkpoint,
    Counts,
    DeadLetter,
    Exports,
    Incomplete,
    Outgoing,
    Place,
)
from worker.engine.partition_windows import PartitionWindows
from worker.engine.plan.plan import Plan
from worker.engine.records import Record
from worker.engine.rows.run import Rows
from worker.engine.tasks.checkpointer import Checkpointer
from worker.engine.tasks.older_formats import read_head
from worker.state.batch import Batch
from worker.state.log.frames import reading
from worker.state.log.head import Head, check_identity, encode_head, head_key, is_head
from worker.state.log.log import data_prefix
from worker.state.log.stops import Rebuild
from worker.state.overflow import Blob
from worker.state.store.store import Store
from worker.windows.time.bounds import Bounds


class Task:
    """Feeding only folds. Rows come from `rows`, as few at a time as the driver likes.

    A task has a `source`, or `windowing`, or both. Times are in milliseconds since the epoch.
    """

    source: SourceReader | None = None
    windowing: PartitionWindows | None = None
    checkpointer: Checkpointer | None = None
    reads_source = True  # or else a shuffle partition, which takes its time from the sources
    sends = False  # whether its events go on to the shuffle topic, so that it writes no rows

    def __init__(self, plan: Plan, topic: str, partition: int) -> None:
        self.plan, self.topic, self.partition = plan, topic, partition
        self.head_key = head_key(topic, partition)
        self._number = 0  # of the next checkpoint
        self._changed = False
        self._dead_letters: list[DeadLetter] = []
        self.rebuild: Rebuild | None = None

    @property
    def offset(self) -> int:
        """Where to resume reading, or -1 while that is unknown."""
        raise NotImplementedError

    @property
    def bounds(self) -> Bounds:
        raise NotImplementedError

    @property
    def watermark(self) -> int | None:
        return None if self._reached() == NEVER else self._reached()

    @property
    def due(self) -> int | None:
        """The later of the watermark and the clock's bound."""
        return None if (due := self.bounds.due) == NEVER else due

    @property
    def keys(self) -> int:
        return self.fullest_store.count if self.windowing else 0

    @property
    def keys_on_disk(self) -> int:
        return self.fullest_store.cold if self.windowing else 0

    @property
    def fullest_store(self) -> Store:
        """The one with the most keys, of a task that has windows."""
        assert self.windowing
        return max(
            (each.store for each in self.windowing.sets_of[""]), key=lambda store: store.count
        )

    @property
    def waiting(self) -> int:
        """Panes and events held for rows that are not yet written."""
        return sum(each.waiting for each in self.windowing.keyed) if self.windowing else 0

    @property
    def rows_due(self) -> bool:
        """Feeding the task while this holds is safe, but lets its memory grow."""
        return self.windowing is not None and self.windowing.is_due(self.bounds)

    @property
    def dirty(self) -> bool:
        """Whether a checkpoint would store anything that matters."""
        return self._changed or (
            self.checkpointer is not None and self.checkpointer.has_work(self._number)
        )

    @property
    def left_out(self) -> bool:
        """Whether rows no longer wait for this source."""
        return False

    @property
    def incomplete(self) -> list[Incomplete]:
        return self.windowing.incomplete(self._reached()) if self.windowing else []

    @property
    def keys_behind(self) -> dict[str, int]:
        """By name, the keys that rows wait for, and how far behind each is in event time."""
        return {}

    @property
    def rereads_to(self) -> int | None:
        """While a rebuild reads records again, the offset at which that ends."""
        return self.rebuild.offset if self.rebuild and self.offset < self.rebuild.offset else None

    def least_bounds(self, reached: int) -> tuple[int, int] | tuple[None, None]:
        """The least start and end of a row still to be written, if no event comes before that."""
        if self.windowing is None or reached == NEVER:
            return None, None
        return self.windowing.least_bounds(reached)

    def follow(self, bounds: Bounds) -> None:
        """Under `source.follows`: the leader's, for the records after those fed so far."""

    def note_backlog(self, has_backlog: bool) -> None:
        """Whether its partition holds records that should have been read by now."""

    def begin_first_run(self) -> None:
        """It has no state, and nor had the pipeline when it began."""

    def begin_rebuild(self, rebuild: Rebuild) -> None:
        """For a new task, which is then to read its input again."""
        self._join_rebuild(rebuild)

    def expect(self, sources: Iterable[Place]) -> None:
        """Hears of the source partitions that there are."""

    def feed(self, records: Iterable[Record], now: int) -> None:
        """On `Unavailable`, `offset` is that of the first record not taken."""
        raise NotImplementedError

    def skip_to(self, offset: int) -> None:
        """The position moved without records, as it does over transaction markers."""
        raise NotImplementedError

    def tick(self, now: int) -> None:
        """It has been fed all that its partition held at that time of the clock."""

    def disturb(self, now: int) -> None:
        """Silence so far was no idleness: the partition was paused, or out of reach."""

    def finish(self) -> None:
        """No more records will ever come, so every row is due."""
        raise NotImplementedError

    def rows(self, limit: int) -> Rows:
        """Up to `limit` due rows. It may give none while `rows_due` still holds."""
        self.plan.make_room()
        if self.windowing is None or not self.rows_due:
            return Rows()
        self._changed = True
        return self.windowing.rows(self.bounds, limit)

    def open_to_questions(self) -> tuple[PartitionWindows | None, int]:
        """Its windows, with every event that it has taken, and the time that an answer is as of."""
        due = self.bounds.due
        return self.windowing, due + self.plan.pipeline.time.grace * (due != NEVER)

    def shows_all_fed(self) -> bool:
        """Whether answers hold all that it had been fed when this was first called."""
        return True

    def rows_at_once(self) -> Rows:
        """To be taken before a checkpoint: a rebuild can't tell which of these were still owed."""
        return self.windowing.rows_at_once(self.bounds) if self.windowing else Rows()

    def take_dead_letters(self) -> list[DeadLetter]:
        letters = self._dead_letters.copy()
        self._dead_letters.clear()
        return letters

    def take_counts(self) -> Counts:
        counts = self._take_input_counts()
        if self.windowing:
            self.windowing.add_counts(counts)
        scope = self.plan.shape.scope
        counts.early_lookups.update(scope.early)
        scope.early.clear()
        counts.unusable.update(scope.unusable)
        scope.unusable.clear()
        counts.warnings = self.plan.advice.take()
        return counts

    def take_exports(self) -> Exports:
        return self.windowing.take_exports() if self.windowing else {}

    def checkpoint(self, note: Any = None) -> Checkpoint:
        """Covers exactly the records fed and the rows given. `note` is kept in the head."""
        number, identity = self._number, self.plan.identity
        head = Head(identity, number, number, self.offset, self.watermark, note)
        folded = self._save(head)
        if self.windowing:
            self.windowing.catch_up(self.bounds)
        if self.rebuild and not self._needs(self.rebuild):
            self.rebuild = None
        head.stride, head.rebuild = self.plan.stride, self.rebuild
        records = self.checkpointer.checkpoint(head) if self.checkpointer else []
        records.append((self.head_key, encode_head(head)))
        self._number += 1
        self._changed = False
        return Checkpoint(number, head.oldest, head.offset, records, folded, self._take_mail())

    def needs(self, key: bytes) -> bool:
        """Whether a record of a shared state partition matters to this task."""
        return is_head(key) or key.startswith(data_prefix(self.topic, self.partition).encode())

    def peek(self, head: Blob) -> Head:
        """Reads the head of any task of this pipeline."""
        found = read_head(self.plan, bytes(head))
        with reading():
            check_identity(found.identity, self.plan.identity)
        return found

    def restore(self, records: MutableMapping[bytes, Blob]) -> Iterator[None]:
        """Rebuilds a new task, in short steps. Uses up the records, the latest of each key."""
        if self.head_key not in records:
            raise StateError("its head record is missing")
        head = self.peek(records[self.head_key])
        self._number = head.number + 1
        with reading():
            horizon = self._load(head)
            if head.rebuild:
                self._join_rebuild(head.rebuild)
        if self.checkpointer and self.windowing:
            for _ in self.checkpointer.restore(head, records, horizon):
                self.plan.make_room(is_urgent=True)
                yield
            with reading():
                self.windowing.reconsider(self._reached())

    def _reached(self) -> int:
        return self.bounds.watermark

    def _join_rebuild(self, rebuild: Rebuild) -> None:
        self.rebuild = rebuild
        if self.windowing:
            place = (self.topic, self.partition) if self.reads_source else None
            self.windowing.begin_rebuild(rebuild, place)

    def _needs(self, rebuild: Rebuild) -> bool:
        return bool(self.rereads_to or (self.windowing and self.windowing.already_written))

    def _take_mail(self) -> list[Outgoing]:
        return []

    def _take_input_counts(self) -> Counts:
        raise NotImplementedError

    def _save(self, head: Head) -> list[Batch]:
        """Hands on all that is folded, and fills in the head. Gives what is to be shuffled."""
        raise NotImplementedError

    def _load(self, head: Head) -> Horizon:
        """The reverse of `_save`."""
        raise NotImplementedError
