"""How far the source partitions have come, at a cost that follows the workers and not the sources.

A set of source partitions is an integer with a bit for each. A worker speaks for all of its own at
once, so there are about as many distinct watermarks as workers.
"""

from collections.abc import Iterable, Sequence

import msgspec

from worker.state.numbers import Time
from worker.times import NEVER

Place = tuple[str, int]  # a topic and a partition


def bits_of(places: Iterable[Place], topics: Sequence[str]) -> int:
    """`topics` are the sorted source topics. The numbering is part of the format."""
    return sum(1 << number * len(topics) + topics.index(topic) for topic, number in set(places))


def packed(bits: int) -> bytes:
    return bits.to_bytes((bits.bit_length() + 7) // 8)


class Claim(msgspec.Struct, array_like=True, frozen=True):
    """These sources have reached the watermark or, with none, are left out."""

    sources: bytes
    watermark: Time | None


class Frontier:
    """A source goes from awaited to left out to ever later watermarks, and never back.

    So claims may come in any order, and from a worker that has since lost the source.
    """

    def __init__(self) -> None:
        self._awaited = self._left_out = self._marked = 0
        self._by_watermark: dict[int, int] = {}

    @property
    def least(self) -> int:
        return NEVER if self._awaited else min(self._by_watermark, default=NEVER)

    def expect(self, sources: int) -> None:
        self._awaited |= sources & ~self._marked & ~self._left_out

    def hear(self, claim: Claim) -> None:
        sources, watermark = int.from_bytes(claim.sources), claim.watermark
        self._awaited &= ~sources
        if watermark is None:
            self._left_out |= sources & ~self._marked
            return
        self._marked |= sources
        self._left_out &= ~sources
        groups = {}
        for known, group in self._by_watermark.items():
            if known > watermark:
                sources &= ~group
            elif known == watermark:
                sources |= group
            else:
                group &= ~sources
            if group and known != watermark:
                groups[known] = group
        if sources:
            groups[watermark] = sources
        self._by_watermark = groups

    def save(self) -> list[tuple[bytes, int | None]]:
        """As claims. The awaited are stored at a watermark that holds everything back."""
        groups = [(self._left_out, None), (self._awaited, NEVER)]
        groups += [(group, watermark) for watermark, group in self._by_watermark.items()]
        return [(packed(group), watermark) for group, watermark in groups if group]

    def load(self, saved: Iterable[tuple[bytes, int | None]]) -> None:
        for sources, watermark in saved:
            if watermark == NEVER:
                self.expect(int.from_bytes(sources))
            else:
                self.hear(Claim(sources, watermark))
