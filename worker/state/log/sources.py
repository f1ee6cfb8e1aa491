"""Sets of source partitions, at a cost that follows the workers and not the sources.

A set is an integer with a bit for each. A worker speaks for all of its own at once, so there are
about as many distinct values as workers.
"""

from collections.abc import Iterable, Sequence

import msgspec

from worker.base.time_bounds import FOREVER, NEVER
from worker.state.log.numbers import Time

Place = tuple[str, int]  # a topic and a partition


def listed(places: Iterable[Place]) -> str:
    by_topic: dict[str, list[str]] = {}
    for topic, number in sorted(places):
        by_topic.setdefault(topic, []).append(str(number))
    return "; ".join(f"{topic} {', '.join(each)}" for topic, each in by_topic.items())


def bits_of(places: Iterable[Place], topics: Sequence[str]) -> int:
    """`topics` are the sorted source topics. The numbering is part of the format."""
    return sum(1 << number * len(topics) + topics.index(topic) for topic, number in set(places))


def places_in(bits: int, topics: Sequence[str]) -> list[Place]:
    found = (divmod(bit, len(topics)) for bit in range(bits.bit_length()) if bits >> bit & 1)
    return sorted((topics[index], number) for number, index in found)


def packed(bits: int) -> bytes:
    return bits.to_bytes((bits.bit_length() + 7) // 8)


class Claim(msgspec.Struct, array_like=True, frozen=True, omit_defaults=True):
    """How far all of some sources have come."""

    sources: bytes
    watermark: Time | None  # None: they are quiet, and have never had an event
    clock_bound: Time | None = None  # if that is later
    is_quiet: bool = False
    # For `at_once` rows: the event time up to which they are read, and whether more is waiting.
    read_to: Time | None = None
    has_backlog: bool = False


class Marks:
    """A number for each of some sources."""

    def __init__(self) -> None:
        self.groups: dict[int, int] = {}  # the sources, by their number
        self.marked = 0

    def least(self, sources: int) -> int:
        """NEVER if one of them has no number, and FOREVER if there are none."""
        if sources & ~self.marked:
            return NEVER
        return min((mark for mark, own in self.groups.items() if own & sources), default=FOREVER)

    def up_to(self, most: int) -> int:
        return sum(own for mark, own in self.groups.items() if mark <= most)

    def put(self, sources: int, mark: int) -> None:
        if sources:
            self.remove(sources)
            self.groups[mark] = self.groups.get(mark, 0) | sources
            self.marked |= sources

    def raise_to(self, sources: int, mark: int) -> None:
        self.put(sources & (~self.marked | self.up_to(mark)), mark)

    def remove(self, sources: int) -> None:
        if sources & self.marked:
            self.groups = {mark: x for mark, own in self.groups.items() if (x := own & ~sources)}
            self.marked &= ~sources

    def save(self) -> list[tuple[bytes, int]]:
        return [(packed(own), mark) for mark, own in self.groups.items()]

    def load(self, saved: Iterable[tuple[bytes, int]]) -> None:
        for sources, mark in saved:
            self.put(int.from_bytes(sources), mark)
