"""Memory that is always short, so that almost every key is on disk.

As a program, it is the real worker in such a plight.
"""

import time

from worker.memory import gauge
from worker.memory.state_file import StateFile
from worker.state.overflow import Overflow
from worker.state.shelf import Shelf


class Crowding:
    """A gauge. Some keys stay, and some are only marked, so that every state of a key is met."""

    def __init__(self, rng, pressures=(0, 0.95, 1, 1, 1)):
        self._rng, self._pressures = rng, pressures

    def pressure(self, is_urgent):
        return self._rng.choice(self._pressures)

    def is_roomy(self):
        return False


class Emptying:
    """Every key leaves twice a second, and after each step of a restore."""

    def __init__(self, memory):
        self._next = 0

    def pressure(self, is_urgent):
        if not is_urgent and time.monotonic() < self._next:
            return 0
        self._next = time.monotonic() + 0.5
        return 1

    def is_roomy(self):
        return False


def crowded(rng, folder=None, largest_key=1 << 24, **options):
    return Overflow(Shelf(StateFile(folder)), Crowding(rng, **options), largest_key)


if __name__ == "__main__":
    from worker.cli.main import main

    gauge.ResidentGauge = Emptying
    main()
