"""Tells true silence on a partition from a backlog, an open transaction or an outage."""

from collections import deque
from dataclasses import dataclass

from worker.engine.tasks import Task

# Longer than this without an answer is an outage, or a time when the worker itself stood still.
_GAP_MS = 3_000
_MOST_PROMISES = 1000


@dataclass(frozen=True, slots=True)
class Sighting:
    """A partition's true end, from its leader."""

    end: int
    asked_at: int  # the partition held nothing more at this time
    outages: int  # how many times the question had gone unanswered before
    promised: int | None = None  # under `follows`: no record from `end` on has an earlier time


class Silence:
    def __init__(self, task: Task) -> None:
        self._task = task
        self._last: Sighting | None = None
        self._promised: deque[Sighting] = deque()  # whose ends are yet to be reached

    def observe(self, sighting: Sighting, read_to: int | None, now: int) -> None:
        """`read_to` is how far the task has been fed, or None while it is held back."""
        last, self._last = self._last, sighting
        self._follow(None if sighting is last else sighting, read_to)
        if sighting is last:
            return
        unbroken = (
            last is not None and last.outages == sighting.outages and now - last.asked_at <= _GAP_MS
        )
        if not unbroken or read_to is None:
            # Producers get the whole of `idle` to deliver what they could not in the meantime.
            self._task.disturb(now)
        elif read_to >= sighting.end:
            self._task.tick(sighting.asked_at)

    def _follow(self, sighting: Sighting | None, read_to: int | None) -> None:
        promised = self._promised
        if sighting and sighting.promised is not None:
            if promised and (len(promised) >= _MOST_PROMISES or promised[-1].end == sighting.end):
                promised.pop()
            promised.append(sighting)
        while promised and read_to is not None and promised[0].end <= read_to:
            self._task.follow(promised.popleft().promised or 0)
