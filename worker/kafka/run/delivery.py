"""How far the source partitions, whoever owns them, have sent their events to the shuffle."""

from collections.abc import Callable, Mapping

from worker.base.time_bounds import NEVER
from worker.engine.messages import Place

Offsets = Callable[[list[Place]], Mapping[Place, int]]


class Delivery:
    """A source's offset is committed together with what it sends."""

    def __init__(self, ends: Offsets, committed: Offsets, clock: Callable[[], int]) -> None:
        self.wanted_from = NEVER  # written by the group loop
        self.whole_as_of = NEVER  # all that the sources held at this time has been sent
        self._ends, self._committed, self._clock = ends, committed, clock
        self._goal: Mapping[Place, int] = {}
        self._goal_at = NEVER

    @property
    def is_awaited(self) -> bool:
        return self.whole_as_of < self.wanted_from

    def check(self, sources: list[Place]) -> None:
        if not self.is_awaited:
            return
        if self._goal_at <= self.whole_as_of:
            asked_at = self._clock()
            ends = self._ends(sources)
            if len(ends) < len(sources):  # a leader did not answer
                return
            self._goal, self._goal_at = ends, asked_at
        committed = self._committed(sources)
        if all(committed.get(place, 0) >= end for place, end in self._goal.items()):
            self.whole_as_of = self._goal_at
