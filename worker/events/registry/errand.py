"""Work with the registry, done aside so that it does not hold up the poll loop."""

from collections.abc import Callable
from concurrent.futures import wait
from typing import Generic, TypeVar

from worker.base.background import in_background

_Outcome = TypeVar("_Outcome")


class Errand(Generic[_Outcome]):
    """Waits `patience` seconds at its start. If that is not enough, the work goes on by itself."""

    def __init__(
        self, work: Callable[[], _Outcome], turn: int, clock: Callable[[], float], patience: float
    ) -> None:
        self.turn = turn  # see Schemas.turn
        self.began = self.ended = clock()
        self.outcome = in_background(lambda: self._run(work, clock))
        wait([self.outcome], patience)

    def _run(self, work: Callable[[], _Outcome], clock: Callable[[], float]) -> _Outcome:
        try:
            return work()
        finally:
            self.ended = clock()
