"""Tells one pipeline how urgently its keys should leave memory."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from math import inf
from pathlib import Path

from worker.memory.limit import Memory, release_freed
from worker.memory.state_file import StateFile
from worker.state.overflow import Overflow

# Shares of the ceiling. The room above the second is for an index that doubles, and for commits.
_FIRST_KEYS_LEAVE, _ALL_KEYS_LEAVE = 0.8, 0.92
_ROOMY = 0.5  # stored records take about a third of what their state does
_MEASURE_SECONDS = 0.002
_WORK_PER_TRIM = 100
_KEYS_THAT_MUST_FIT = 64  # as they are on disk; in memory they are several times as large


class ResidentGauge:
    def __init__(self, memory: Memory, clock: Callable[[], float] = time.monotonic) -> None:
        self._memory, self._clock = memory, clock
        self._measure_at = self._trim_at = -inf

    def is_roomy(self) -> bool:
        return self._memory.used() < self._memory.ceiling * _ROOMY

    def pressure(self, is_urgent: bool) -> float:
        now = self._clock()
        if now < self._measure_at and not is_urgent:
            return 0
        self._measure_at, pressure = now + _MEASURE_SECONDS, self._measured()
        # What keys have freed counts as resident until it is trimmed.
        if pressure >= 1 or (pressure > 0 and now >= self._trim_at):
            release_freed()
            ended, pressure = self._clock(), self._measured()
            self._trim_at = ended + (ended - now) * _WORK_PER_TRIM * (1 - pressure)
        return pressure

    def _measured(self) -> float:
        share = self._memory.used() / self._memory.ceiling
        return (share - _FIRST_KEYS_LEAVE) / (_ALL_KEYS_LEAVE - _FIRST_KEYS_LEAVE)


@contextmanager
def overflowing(limit: int | None, folder: Path | None) -> Iterator[Overflow | None]:
    """For a command. It makes no file until one is needed, and with no limit none is."""
    with closing(StateFile(folder)) as file:
        yield overflow_of(Memory(limit, file=file if limit else None))


def overflow_of(memory: Memory) -> Overflow | None:
    """A new one, for one thread's pipeline."""
    if memory.shelf is None:
        return None
    return Overflow(memory.shelf, ResidentGauge(memory), memory.limit // _KEYS_THAT_MUST_FIT)
