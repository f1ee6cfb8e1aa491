"""The live part of one task's state log: which records a restore needs, and when to rewrite it."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from typing import Any, NamedTuple

import msgspec

from worker.base.errors import StateError
from worker.base.message_pack import pack, unpack
from worker.base.time_bounds import NEVER
from worker.state.log.frames import chunks, frame, unframe
from worker.state.overflow import Blob

Records = list[tuple[bytes, Blob | None]]

# A restore also reads past every checkpoint's head and transaction marker.
_CHECKPOINT_BYTES = 1000
_CHECKPOINT_ENTRIES = 20
_ENTRY_BYTES = 100
_SLACK_BYTES = 64 * 1024
# A log that is written beside a live one starts this many records further on, out of its reach.
APART = 1 << 32


def data_prefix(topic: str, partition: int) -> str:
    return f"data/{topic}/{partition}/"


def record_numbers(keys: Iterable[bytes], prefix: str) -> list[int]:
    """Of the data records that have that prefix."""
    start = prefix.encode()
    own = (key.removeprefix(start) for key in keys if key.startswith(start))
    return [int(number) for number in own if number.isdigit()]


class Section(NamedTuple):
    windows: list[str]  # ids. A pane's bits stand for these, in this order.
    kind: str
    data: bytes


class Journal:
    """A set of windows' changes since the last checkpoint, already encoded."""

    def __init__(self) -> None:
        self.sections: list[Section] = []
        self.entries = self.size = 0
        self.horizon = NEVER  # a restore needs none of it once the windows are done up to here

    def add(self, windows: list[str], kind: str, data: bytes, entries: int, horizon: int) -> None:
        self.sections.append(Section(windows, kind, data))
        self.entries += entries
        self.size += len(data)
        self.horizon = max(self.horizon, horizon)


class Segment(msgspec.Struct, array_like=True):
    """The journals of one checkpoint."""

    checkpoint: int
    slots: list[str]
    entries: int
    horizons: dict[str, int]  # by window id
    sections: list[Section]
    records: int = 0
    size: int = 0


class StateLog:
    """Segments only ever leave from the old end, so the live records are one range of numbers."""

    def __init__(self, topic: str, partition: int) -> None:
        self._prefix = data_prefix(topic, partition)
        self._segments: deque[Segment] = deque()
        self.first = self.next = 0
        self._size = self._entries = 0
        # What the last snapshot wrote, as a guide to the size of live state.
        self._snapshot_size = self._snapshot_entries = 0
        self.orphans: list[bytes] = []  # what was written apart, for a head that never came

    def oldest(self, checkpoint: int) -> int:
        return self._segments[0].checkpoint if self._segments else checkpoint

    def append(self, segment: Segment) -> Records:
        payload = pack(segment)
        first, pieces = self.next, chunks(payload)
        self._keep(segment, len(pieces), len(payload))  # which frees its sections
        return [
            (self._key(first + index), frame(bytes([index + 1 < len(pieces)]) + piece))
            for index, piece in enumerate(pieces)
        ]

    def trim(self, done: Mapping[str, int], before: int) -> Records:
        """Tombstones for segments that every window is past, or of checkpoints below `before`."""
        first = self.first
        while self._segments:
            segment = self._segments[0]
            needed = any(done.get(id, until) < until for id, until in segment.horizons.items())
            if needed and segment.checkpoint >= before:
                break
            self._segments.popleft()
            self.first += segment.records
            self._size -= segment.size
            self._entries -= segment.entries
        orphans, self.orphans = self.orphans, []
        return [(key, None) for key in (*orphans, *map(self._key, range(first, self.first)))]

    def is_bloated(self, checkpoint: int, live_entries: int) -> bool:
        """Whether the log is at least twice as large as a snapshot would be."""
        if not self._segments or not live_entries:
            return bool(self._segments)
        checkpoints = checkpoint - self.oldest(checkpoint)
        size = self._size + checkpoints * _CHECKPOINT_BYTES
        entries = self._entries + checkpoints * _CHECKPOINT_ENTRIES
        live_size = self._snapshot_size * min(1, live_entries / max(self._snapshot_entries, 1))
        if size < 1.5 * live_size + _SLACK_BYTES:
            return False
        most_bytes = 4 * max(live_size, live_entries * _ENTRY_BYTES)
        return entries > 2 * live_entries or size > most_bytes

    def snapshot_done(self, live_entries: int) -> None:
        self._snapshot_size, self._snapshot_entries = self._size, live_entries

    def read(
        self,
        records: MutableMapping[bytes, Blob],
        first: int,
        end: int,
        decode: Callable[[int, Any], Segment],
    ) -> Iterator[Segment]:
        """Removes each record as it goes, so that state is never held in both forms.

        `decode` is given a segment's format and its data.
        """
        self.first = self.next = first
        pieces = []
        for number in range(first, end):
            if self._key(number) not in records:
                raise StateError(f"its record {self._prefix}{number} is missing")
            record = bytes(records.pop(self._key(number)))
            payload = unframe(record)
            pieces.append(payload[1:])
            if not payload[0]:
                whole = b"".join(pieces)
                segment = decode(record[0], unpack(whole))
                yield segment
                self._keep(segment, len(pieces), len(whole))
                pieces = []
        if self.next != end:
            raise StateError("its last record is cut short")
        numbers = record_numbers(records, self._prefix)
        self.orphans = [self._key(number) for number in numbers if number > end + APART // 2]

    def _keep(self, segment: Segment, records: int, size: int) -> None:
        segment.sections, segment.slots, segment.records, segment.size = [], [], records, size
        self._segments.append(segment)
        self.next += records
        self._size += size
        self._entries += segment.entries

    def _key(self, number: int) -> bytes:
        return f"{self._prefix}{number}".encode()
