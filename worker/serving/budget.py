"""Bounds the memory that requests and answers take, however slowly their clients read."""

from collections.abc import Iterator
from contextlib import contextmanager

from worker.serving.refusals import busy

MOST_IN_FLIGHT = 64 << 20
FREE_BYTES = 64 << 10  # of each request, so that large ones can't keep small ones out


class Budget:
    def __init__(self) -> None:
        self.used = 0

    @contextmanager
    def booking(self) -> Iterator["Booking"]:
        """For one request, until its answer has been sent."""
        booking = Booking(self)
        try:
            yield booking
        finally:
            self.used -= booking.charge


class Booking:
    def __init__(self, budget: Budget) -> None:
        self._budget, self._size = budget, 0

    @property
    def charge(self) -> int:
        return max(0, self._size - FREE_BYTES)

    def add(self, size: int) -> None:
        """Refuses the request if the budget lacks so many bytes, and others have some of it."""
        budget, before = self._budget, self.charge
        self._size += size
        budget.used += self.charge - before
        if before < self.charge < budget.used > MOST_IN_FLIGHT:
            raise busy(
                f"this worker has {MOST_IN_FLIGHT >> 20} MiB of requests and answers in flight"
            )

    @contextmanager
    def briefly(self, size: int) -> Iterator[None]:
        try:
            self.add(size)
            yield
        finally:
            self.add(-size)
