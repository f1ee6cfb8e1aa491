"""Without regrouping, looks for a key that two of this worker's partitions both hold."""

from collections.abc import Iterator, Mapping

from worker.engine.messages import Place
from worker.engine.previews.trial import split_key_warning
from worker.kafka.run.partition import Partition
from worker.monitoring.logs import Log

_LOOK_EVERY_MS = 1_000
_LOOKUPS = 2_000  # at a time, which is a fraction of a millisecond's work
_REPEAT_MS = 600_000


class SplitKeyWatch:
    """It goes round all the keys, a few at a time, so that events pay nothing for it."""

    def __init__(self, working: Mapping[Place, Partition], log: Log) -> None:
        self._working, self._log = working, log
        self._round: Iterator[str | None] = iter(())
        self._due = 0

    def look(self, now: int) -> None:
        if now < self._due or len(self._working) < 2:
            return
        self._due = now + _LOOK_EVERY_MS
        try:
            warning = next(self._round)
        except StopIteration:
            self._round = self._search()
            warning = next(self._round, None)
        if warning:
            self._log.warning("%s", warning)
            self._due, self._round = now + _REPEAT_MS, iter(())

    def _search(self) -> Iterator[str | None]:
        """Between two steps it holds no partition, since any may be given up meanwhile."""
        lookups = 0
        for home in list(self._working):
            start: int | None = 0
            while start is not None and home in self._working:
                count = max(1, _LOOKUPS // len(self._working))
                keys, start = self._working[home].task.fullest_store.listed(start, count)
                warning = self._compare(home, keys)
                lookups += max(1, len(keys)) * len(self._working)
                if warning or lookups >= _LOOKUPS // 2:
                    lookups = 0
                    yield warning

    def _compare(self, home: Place, keys: list[str]) -> str | None:
        for place, other in self._working.items():
            if place != home and (key := other.task.fullest_store.first_held(keys)) is not None:
                return split_key_warning(key, home, place)
        return None
