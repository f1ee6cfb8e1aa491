"""Counts the readings whose step a row lacks, because it had no reading to measure from."""

from collections import Counter
from itertools import islice
from typing import Any

MOST_KEYS = 50_000


class LostSteps:
    """Of one partition. It is not stored: after a restore, a lapsed key looks like a new one."""

    def __init__(self) -> None:
        # By aggregate, and whether the key is known to have had an earlier reading.
        self.counts: Counter[tuple[str, bool]] = Counter()
        # Both go by hashes, so that long keys cost no more.
        self._lapsed: dict[int, int] = {}  # the time of a slot's last reading that was let go
        self._counted: dict[int, int] = {}  # the time of an aggregate's last reading counted

    def lapse(self, slot: str, key: str, time: int) -> None:
        """A key's last reading has grown too old to keep."""
        self._lapsed = _with_room(self._lapsed)
        self._lapsed[hash((slot, key))] = time

    def had_reading(self, slot: str, key: str, before: int) -> bool:
        return self._lapsed.get(hash((slot, key)), before) < before

    def count(self, aggregate: str, key: str, time: int, is_certain: bool) -> None:
        """Once for the reading of that time, however many rows and windows lack its step."""
        name = hash((aggregate, key))
        if self._counted.get(name, time - 1) < time:
            self._counted = _with_room(self._counted)
            self._counted[name] = time
            self.counts[aggregate, is_certain] += 1


def _with_room(known: dict[int, Any]) -> dict[int, Any]:
    """Forgets every second key and not the oldest, which are the next to come back."""
    return known if len(known) < MOST_KEYS else dict(islice(known.items(), 1, None, 2))
