"""Leaves the pipelines at least half of the interpreter's time, however many requests come.

A thread that has called Kafka's library waits milliseconds for the GIL if another one is at work.
"""

import time
from collections.abc import Callable

STINT_SECONDS = 0.005


class Rests:
    def __init__(
        self,
        worked: Callable[[], float] = time.thread_time,
        clock: Callable[[], float] = time.monotonic,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        """To be made and used on the HTTP thread."""
        self._worked, self._clock, self._sleep = worked, clock, sleep
        self._began = worked(), clock()

    def take(self) -> None:
        """Stops the whole thread, if it has worked for more than half of the time of late."""
        worked = self._worked() - self._began[0]
        if worked >= STINT_SECONDS:
            if (rest := 2 * worked - (self._clock() - self._began[1])) > 0:
                self._sleep(rest)
            self._began = self._worked(), self._clock()
