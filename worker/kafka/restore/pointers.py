"""What the worker stores in order to find its state: beside each offset, and in each head."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

import msgspec
from confluent_kafka import Consumer, KafkaException, TopicPartition
from msgspec.structs import replace

from worker.base.errors import NewerFormat, StateError
from worker.base.time_bounds import NEVER
from worker.engine.entry import Sender, Task
from worker.engine.messages import Incomplete, Place
from worker.kafka.client.cluster import REQUEST_SECONDS
from worker.kafka.client.topics import PipelineTopics
from worker.kafka.restore.refusals import using

VERSION = 1
_MAX_MARKS = 16
_MOST_GAP_BYTES = 2000  # brokers take 4,096 bytes of metadata
_NEWER = "it is from a newer release of twostack. Upgrade this worker"


class Promise(msgspec.Struct, frozen=True, omit_defaults=True):
    """For a pipeline that follows this one: what a partition may still write to the sink."""

    sink: str
    writers: int  # how many partitions make such a promise
    start: int | None = None  # no row will start before this, or end before the next
    end: int | None = None
    feature: str | None = None  # revise or at_once allows no promise, and sessions none of a start
    clock: tuple[int | None, int | None] | None = None  # the same two, by the clock's bound


class Pointer(msgspec.Struct, frozen=True, omit_defaults=True):
    """The metadata of a committed offset, as JSON. `reset` writes one with no checkpoint."""

    twostack: int  # the format's version
    checkpoint: int | None = None
    state_partition: int = 0
    state_offset: int = 0  # no live state lies before it
    watermark: int | None = None
    left_out: bool = False  # a source partition that does not hold the others back
    owner: str | None = None  # random, and new each time that a worker restores the partition
    promise: Promise | None = None
    incomplete: tuple[Incomplete, ...] = ()  # what is being withheld
    rereads_to: int | None = None  # the offset at which a rebuild will have caught up
    clock_bound: int | None = None  # if that is past the watermark
    keys_behind: dict[str, int] = {}  # those that rows wait for, in milliseconds of event time
    # Of a source whose events are regrouped.
    has_events: bool = False  # though no watermark yet
    reach: int | None = None  # that of `Sender`, if it is past the watermark
    backlog_at: int | None = None  # under `at_once`: the event time that it has reached in one

    @property
    def due(self) -> int | None:
        return self.watermark if self.clock_bound is None else self.clock_bound

    def of(self, task: Task, topics: PipelineTopics) -> "Pointer":
        """With all that other programs may want to know of the task."""
        withheld = task.plan.pipeline.sink.withholds
        gaps = sorted(task.incomplete if withheld else (), key=lambda x: (bool(x.column), -x.until))
        while len(msgspec.json.encode(gaps)) > _MOST_GAP_BYTES:
            gaps.pop()
        return replace(
            self,
            watermark=task.watermark,
            left_out=task.left_out,
            promise=_promise(task, topics),
            incomplete=tuple(gaps),
            rereads_to=task.rereads_to,
            keys_behind={key[:100]: by for key, by in islice(task.keys_behind.items(), 5)},
            clock_bound=None if task.due == task.watermark else task.due,
            **(_sending(task) if isinstance(task, Sender) else {}),
        )

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()


def _sending(task: Sender) -> dict[str, Any]:
    return {
        "has_events": task.seen > NEVER and task.watermark is None,
        "reach": task.reach if task.reach > task.sealed.watermark else None,
        "backlog_at": task.sealed.read_to if task.sealed.has_backlog else None,
    }


def _promise(task: Task, topics: PipelineTopics) -> Promise | None:
    if task.sends:
        return None
    pipeline, sink = task.plan.pipeline, topics.names.sink
    sources = (topics.by_name[name].partitions for name in topics.names.sources)
    writers = topics.shuffle_partitions or sum(sources)
    if pipeline.time.revise or task.plan.has_at_once:
        return Promise(sink, writers, feature="revise" if pipeline.time.revise else "at_once")
    watermark, due, _ = task.bounds
    (start, end), (due_start, due_end) = task.least_bounds(watermark), task.least_bounds(due)
    if any(window.kind == "session" for window in pipeline.windows.values()):
        clock = (None, due_end) if due > watermark else None
        return Promise(sink, writers, None, end, "sessions", clock)
    return Promise(
        sink, writers, start, end, None, (due_start, due_end) if due > watermark else None
    )


class _Versioned(msgspec.Struct):
    twostack: int


def decode_pointer(metadata: str | None) -> Pointer | None:
    """None if some other program committed the offset."""
    try:
        if msgspec.json.decode(metadata or "", type=_Versioned).twostack > VERSION:
            raise NewerFormat(_NEWER)
        return msgspec.json.decode(metadata or "", type=Pointer)
    except msgspec.DecodeError:
        return None


class Committed(msgspec.Struct, frozen=True):
    offset: int
    pointer: Pointer | None


def read_committed(consumer: Consumer, places: Iterable[Place]) -> dict[Place, Committed]:
    """The group's offsets. A read_committed consumer waits for transactions that hold some."""
    found = {}
    for at in consumer.committed([TopicPartition(*place) for place in places], REQUEST_SECONDS):
        if at.error:
            raise KafkaException(at.error)
        if at.offset >= 0:
            place = (at.topic, at.partition)
            with using("the group's offset for", place):
                found[place] = Committed(at.offset, decode_pointer(at.metadata))
    return found


class HeadNote(msgspec.Struct, array_like=True):
    """This layer's part of a head record."""

    version: int
    topic_id: str | None
    shuffle_partitions: int
    first_widths: dict[str, int]  # each source topic's partition count on the first run
    # (n, offset), ascending: checkpoints numbered above n lie at or after that state offset.
    marks: list[tuple[int, int]]
    leader_epoch: int | None = None  # of the input, as far as it had been fetched

    def mark(self, number: int, offset: int) -> None:
        """Add a mark. Past the limit, drop the one whose loss costs a restore the least."""
        marks = self.marks
        if marks and offset <= marks[-1][1]:
            return
        marks.append((number, offset))
        if len(marks) > _MAX_MARKS:
            del marks[min(range(1, _MAX_MARKS), key=lambda i: marks[i + 1][1] - marks[i - 1][1])]

    def advance(self, oldest: int) -> int:
        """Forget what lies before checkpoint `oldest`, and give the offset to restore from."""
        while len(self.marks) > 1 and self.marks[1][0] < oldest:
            del self.marks[0]
        return self.marks[0][1]

    def encode(self) -> Any:
        return msgspec.to_builtins(self)


def decode_note(stored: Any) -> HeadNote:
    match stored:
        case [int(version), *_] if version > VERSION:
            raise NewerFormat(_NEWER)
    try:
        return msgspec.convert(stored, HeadNote)
    except msgspec.ValidationError:
        raise StateError("its head record is damaged") from None
