"""A local time that occurs twice, because the clocks went back, has two readings."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from typing import Any

from worker.base.time_text import EPOCH

_DAY = 86_400_000


def nearer_reading(
    read: Callable[[str, tzinfo], Any], text: str, zone: tzinfo, first: int, previous: int
) -> int:
    """The reading that is nearer to `previous`, or the later in a tie. `read` gave `first`."""
    if zone is UTC or not _clocks_go_back(zone, first // _DAY):
        return first
    second: int = read(text, _SecondPass(zone))
    # In spring's gap the other reading is the earlier, and no clock ever showed it.
    return second if first < second and second - previous <= previous - first else first


@lru_cache(maxsize=4096)
def _clocks_go_back(zone: tzinfo, day: int) -> bool:
    """Whether they do so on this day since the epoch, or on the next."""
    try:
        before, after = ((EPOCH + timedelta(days)).astimezone(zone) for days in (day, day + 2))
    except OverflowError:
        return False
    return (before.utcoffset() or timedelta()) > (after.utcoffset() or timedelta())


class _SecondPass(tzinfo):
    """A zone, with each repeated local time at its second reading."""

    def __init__(self, zone: tzinfo) -> None:
        self._zone = zone

    def utcoffset(self, local: datetime | None) -> timedelta | None:
        return self._zone.utcoffset(local and local.replace(fold=1))

    def dst(self, local: datetime | None) -> timedelta | None:
        return self._zone.dst(local and local.replace(fold=1))

    def tzname(self, local: datetime | None) -> str | None:
        return self._zone.tzname(local and local.replace(fold=1))
