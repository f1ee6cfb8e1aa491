"""Sets of rows' ends: those that the clock has closed, and those that a key is owed."""

from bisect import bisect_left
from collections.abc import Iterable
from itertools import chain
from operator import itemgetter

from worker.base.time_bounds import FOREVER

_LAST = itemgetter(1)


class Ends:
    """As spans of time, each with its first and its last moment. They are sorted, and apart."""

    def __init__(self, saved: Iterable[int] = ()) -> None:
        self._spans: list[tuple[int, int]] = []
        self.add_saved(saved)

    def __bool__(self) -> bool:
        return bool(self._spans)

    @property
    def first(self) -> int:
        return self._spans[0][0] if self._spans else FOREVER

    @property
    def last(self) -> int:
        return self._spans[-1][1] if self._spans else -FOREVER

    def has_any(self, first: int, last: int) -> bool:
        return self._start_near(first) <= last

    def has_all(self, first: int, last: int) -> bool:
        return self._start_near(last) <= first

    def add(self, first: int, last: int) -> None:
        if first > last:
            return
        spans = self._spans
        start = stop = bisect_left(spans, first - 1, key=_LAST)
        while stop < len(spans) and spans[stop][0] <= last + 1:
            first, last = min(first, spans[stop][0]), max(last, spans[stop][1])
            stop += 1
        spans[start:stop] = [(first, last)]

    def keep_between(self, after: int, last: int) -> None:
        spans = ((max(start, after + 1), min(stop, last)) for start, stop in self._spans)
        self._spans = [(start, stop) for start, stop in spans if start <= stop]

    def coarsen(self, most: int) -> None:
        """Fills the narrowest gaps, until there are only so many spans."""
        spans = self._spans
        while len(spans) > most:
            index = min(range(1, len(spans)), key=lambda at: spans[at][0] - spans[at - 1][1])
            self.add(spans[index - 1][1], spans[index][0])

    def save(self) -> list[int]:
        return list(chain.from_iterable(self._spans))

    def add_saved(self, saved: Iterable[int]) -> None:
        times = iter(saved)
        for first, last in zip(times, times, strict=True):
            self.add(first, last)

    def _start_near(self, time: int) -> int:
        """The start of the first span that is not over at that time."""
        index = bisect_left(self._spans, time, key=_LAST)
        return self._spans[index][0] if index < len(self._spans) else FOREVER + 1


class OwedRows:
    """One window's rows that have gained events since their ends were passed."""

    def __init__(self) -> None:
        self.by_key: dict[str, Ends] = {}
        self.changed: set[str] = set()  # since the last checkpoint
        self._least = FOREVER  # since none was owed

    @property
    def least(self) -> int:
        """None is owed before this."""
        return self._least if self.by_key else FOREVER

    def add(self, key: str, first: int, last: int) -> None:
        if first <= last:
            self._least = min(self.least, first)
            self.by_key.setdefault(key, Ends()).add(first, last)
            self.changed.add(key)

    def first(self, key: str) -> int:
        return self.by_key[key].first if key in self.by_key else FOREVER

    def has(self, key: str, end: int) -> bool:
        return key in self.by_key and self.by_key[key].has_any(end, end)

    def keep_between(self, key: str, after: int, last: int) -> None:
        if ends := self.by_key.get(key):
            ends.keep_between(after, last)
            self.changed.add(key)
            if not ends:
                del self.by_key[key]

    def take_changes(self) -> dict[str, list[int]]:
        changed, self.changed = self.changed, set()
        return {key: self.by_key[key].save() if key in self.by_key else [] for key in changed}

    def load(self, changes: dict[str, list[int]]) -> None:
        for key, saved in changes.items():
            self.by_key.pop(key, None)
            if ends := Ends(saved):
                self._least = min(self.least, ends.first)
                self.by_key[key] = ends
