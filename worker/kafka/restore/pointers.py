"""What the worker stores in order to find its state: beside each offset, and in each head."""

from collections.abc import Iterable
from typing import Any

import msgspec
from confluent_kafka import Consumer, KafkaException, TopicPartition

from worker.engine.messages import Place
from worker.errors import StateError
from worker.kafka.client.cluster import REQUEST_SECONDS
from worker.kafka.restore.refusals import using

VERSION = 1
_MAX_MARKS = 16
_NEWER = "it is from a newer release of twostack. Upgrade this worker"


class Pointer(msgspec.Struct, frozen=True, omit_defaults=True):
    """The metadata of a committed offset, as JSON. `reset` writes one with no checkpoint."""

    twostack: int  # the format's version
    checkpoint: int | None = None
    state_partition: int = 0
    state_offset: int = 0  # no live state lies before it
    watermark: int | None = None
    left_out: bool = False  # a source partition that does not hold the others back
    owner: str | None = None  # random, and new each time that a worker restores the partition

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()


class _Versioned(msgspec.Struct):
    twostack: int


def decode_pointer(metadata: str | None) -> Pointer | None:
    """None if some other program committed the offset."""
    try:
        if msgspec.json.decode(metadata or "", type=_Versioned).twostack > VERSION:
            raise StateError(_NEWER)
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
            raise StateError(_NEWER)
    try:
        return msgspec.convert(stored, HeadNote)
    except msgspec.ValidationError:
        raise StateError("its head record is damaged") from None
