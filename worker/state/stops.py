"""What a head keeps during a rebuild: where the rows had stopped, so that none is written twice."""

from collections.abc import Mapping
from typing import Literal

import msgspec

from worker.state.numbers import Count, Offset, Time

# A topic, a partition, an offset, and the event's place in that record.
Position = tuple[str, int, int, int]


class Mark(msgspec.Struct, array_like=True, frozen=True, omit_defaults=True):
    """A window's rows are written up to this end: all of that end's, or up to a key or an event."""

    time: Time
    tie: str | Position | None = None
    at_once: bool = False  # then its rows go by `Stop.unread` instead

    def covers(self, time: int, tie: str | Position) -> bool:
        if time != self.time or type(tie) is not type(self.tie):
            return time <= self.time
        return tie <= self.tie  # type: ignore[operator]


class Stop(msgspec.Struct, array_like=True, frozen=True):
    """Of one partition that wrote rows. An event in its backlog has not yet reached it."""

    topic: str
    partition: int
    watermark: Time  # which serves for a window that it did not have
    marks: dict[str, Mark]  # by a window's label
    unread: dict[str, Offset]  # by TOPIC/PARTITION: the first offset that had not reached it
    begun: dict[str, Count] = {}  # and how many of that record's events had, if any

    def first_unread(self, source: str) -> tuple[int, int]:
        return self.unread.get(source, 0), self.begun.get(source, 0)

    def with_unread(self, firsts: Mapping[str, tuple[int, int]]) -> "Stop":
        unread = {source: offset for source, (offset, _) in firsts.items()}
        begun = {source: count for source, (_, count) in firsts.items() if count}
        return msgspec.structs.replace(self, unread=unread, begun=begun)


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
