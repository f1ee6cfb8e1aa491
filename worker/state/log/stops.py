"""What a head keeps during a rebuild: where the rows had stopped, so that none is written twice."""

from bisect import bisect_left
from typing import Literal

import msgspec

from worker.base.time_bounds import NEVER
from worker.state.log.numbers import Count, Offset, Time

# A topic, a partition, an offset, and the event's place in that record.
Position = tuple[str, int, int, int]


class Mark(msgspec.Struct, array_like=True, frozen=True, omit_defaults=True):
    """A window's rows are written up to this end: all of that end's, or up to a key or an event."""

    time: Time
    tie: str | Position | None = None
    at_once: bool = False  # then its rows go by `Stop.unread` and `waiting` instead
    done: Time | None = None  # how far the watermark had come, if the clock had gone further
    closed: list[Time] = []  # the spans of stepped ends after that at which it wrote rows
    resumes: tuple[Time, str] | None = None  # one of those, and its first key that had no row yet
    # Events that had no row yet, nor had their source's later ones from that time on.
    waiting: list[tuple[Position, Time]] = []

    @property
    def final_to(self) -> int:
        return self.time if self.done is None else self.done

    def covers(self, time: int, tie: str | Position) -> bool:
        if time != self.time or type(tie) is not type(self.tie):
            return time <= self.time
        return tie <= self.tie  # type: ignore[operator]

    def was_closed(self, end: int, key: str) -> bool:
        """Of a stepped row that it covers: whether a row may have been written there."""
        if self.resumes and end == self.resumes[0] and key >= self.resumes[1]:
            return False
        index = bisect_left(self.closed, end)
        return end <= self.final_to or index % 2 == 1 or end in self.closed[index : index + 1]

    def was_waiting(self, time: int, event: Position) -> bool:
        return any(
            first[:2] == event[:2] and first <= event and since <= time
            for first, since in self.waiting
        )


class Stop(msgspec.Struct, array_like=True, frozen=True):
    """Of one partition that wrote rows."""

    topic: str
    partition: int
    watermark: Time  # which serves for a window that it did not have
    marks: dict[str, Mark]  # by a window's label
    unread: dict[str, Offset]  # by TOPIC/PARTITION: the first offset that had not reached it
    before: "Stop | None" = None  # where it had stopped for the rebuild that it was in

    def runs(self) -> list["Stop"]:
        return [self, *(self.before.runs() if self.before else ())]

    def mark(self, label: str) -> Mark:
        return self.marks.get(label) or Mark(self.watermark)

    def has_source(self, topic: str, partition: int) -> bool:
        return f"{topic}/{partition}" in self.unread

    def read_to(self, topic: str, partition: int) -> int:
        return self.unread.get(f"{topic}/{partition}", 0)


class Stops(msgspec.Struct, array_like=True, frozen=True):
    """A row is judged by the only one, by that of its key's hash, or by that of its event's source.

    `home` is like `source`, and a stepped row goes by the source that has its key.
    """

    by: Literal["only", "key", "source", "home"]
    stops: list[Stop]


class Rebuild(msgspec.Struct, array_like=True, frozen=True):
    offset: Offset  # a source's records before this are being read again
    watermark: tuple[Time, Time, Time, Time] | None  # which it had there, as that is saved
    until: Time  # once the rows have passed this, none of the rest matters
    written: list[Stops]  # several, if a rebuild was begun during another
    rewrites: dict[str, Time] = {}  # by a window's label: from which end rows are written again
    waiting: list[Time] = []  # the records whose times a source had yet to believe
    longest_wait: Count = 0  # in records
    # From each of these offsets on, the source's watermark is known to have been that far.
    floors: list[tuple[Offset, Time]] = []
    # If rows had gone past the source's watermark: how far, and the first of its records that had
    # not reached their owner.
    passed_to: Time = NEVER
    undelivered: Offset | None = None
    new_topics: list[str] = []

    @property
    def news_from(self) -> int:
        """The first of a source's records that rows may have been written without."""
        return self.offset if self.undelivered is None else self.undelivered
