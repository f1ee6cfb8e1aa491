"""Holds back a source partition that runs far ahead, so that a backfill fits in memory.

What a source sends beyond the least watermark of all sources makes no row due, and waits in the
memory of whichever worker receives it. So each source may have only so many bytes out there. The
slowest source has none, and so is never held: holding the others delays no row.
"""

import math
from collections import deque
from collections.abc import Iterable

_BUDGET_BYTES = 16 << 20
_LEAST_SHARE_BYTES = 256 << 10


def least_watermark(watermarks: Iterable[int | None]) -> float:
    """Of the sources that are not left out. None stands for one that has no watermark yet."""
    return min((-math.inf if mark is None else mark for mark in watermarks), default=math.inf)


class Lead:
    """The bytes that one source has shuffled beyond the least watermark."""

    def __init__(self) -> None:
        self._sent: deque[tuple[int, int]] = deque()  # a watermark, and the bytes sent with it
        self._bytes = 0

    def sent(self, watermark: int | None, size: int) -> None:
        if watermark is not None and size:
            self._sent.append((watermark, size))
            self._bytes += size

    def too_far(self, least: float, sources: int) -> bool:
        while self._sent and self._sent[0][0] <= least:
            self._bytes -= self._sent.popleft()[1]
        return self._bytes > max(_LEAST_SHARE_BYTES, _BUDGET_BYTES // sources)
