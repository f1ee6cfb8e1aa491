"""Tells a task as of when its partition has been read, and when silence says nothing."""

from collections import deque
from dataclasses import dataclass

from worker.base.time_bounds import NEVER
from worker.engine.entry import Task
from worker.windows.time.bounds import Bounds

# Longer than this without an answer is an outage, or a time when the worker itself stood still.
_GAP_MS = 3_000
_MOST_UNREACHED = 1000


@dataclass(frozen=True, slots=True)
class Sighting:
    """A partition's true end, from its leader."""

    end: int
    asked_at: int  # the partition held nothing more at this time
    outages: int  # how many times the question had gone unanswered before
    promised: Bounds | None = None  # under `follows`: for the records from `end` on
    # For a shuffle partition: all that the sources held at this time lies before `end`.
    delivered_as_of: int = NEVER


class Silence:
    def __init__(self, task: Task) -> None:
        self.read_as_of = NEVER  # all that was committed by then has been read
        self._task = task
        self._last: Sighting | None = None
        self._unreached: deque[Sighting] = deque()

    def observe(self, sighting: Sighting, read_to: int | None, is_at_end: bool, now: int) -> None:
        """`read_to` is how far the task has been fed, or None while it is held back.

        `is_at_end`: the last fetch found no more, though an open transaction may hold some.
        """
        last, self._last, unreached = self._last, sighting, self._unreached
        if sighting is not last:
            if len(unreached) >= _MOST_UNREACHED:
                unreached.pop()
            unreached.append(sighting)
            is_broken = not last or last.outages != sighting.outages
            if is_broken or read_to is None or (last and now - last.asked_at > _GAP_MS):
                # Producers get all of `idle` and `patience` to deliver what they could not.
                self._task.disturb(now)
            elif is_at_end:
                self.read_as_of = sighting.asked_at
        reached = promised = None
        while unreached and read_to is not None and unreached[0].end <= read_to:
            reached = unreached.popleft()
            promised = reached.promised or promised
        if promised:
            self._task.follow(promised)
        if reached:
            self.read_as_of = max(self.read_as_of, reached.asked_at)
            self._task.tick(reached.asked_at)
