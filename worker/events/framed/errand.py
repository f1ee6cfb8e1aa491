"""Work with the registry, done aside so that it does not hold up the poll loop."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Generic, TypeVar

_Outcome = TypeVar("_Outcome")


class Errand(Generic[_Outcome]):
    """Waits `patience` seconds at its start. If that is not enough, the work goes on by itself."""

    def __init__(
        self, work: Callable[[], _Outcome], turn: int, clock: Callable[[], float], patience: float
    ) -> None:
        self.turn = turn  # see Schemas.turn
        self.began = self.ended = clock()
        self.outcome: Future[_Outcome] = Future()
        # A daemon, so that a hanging registry does not delay the worker's exit.
        threading.Thread(target=self._run, args=(work, clock), daemon=True).start()
        wait([self.outcome], patience)

    def _run(self, work: Callable[[], _Outcome], clock: Callable[[], float]) -> None:
        try:
            try:
                result = work()
            finally:
                self.ended = clock()
        except Exception as error:
            self.outcome.set_exception(error)
        else:
            self.outcome.set_result(result)
