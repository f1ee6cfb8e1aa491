"""Which source partitions `at_once` rows wait for, so that backlogs are merged by time."""

from worker.base.time_bounds import FOREVER, NEVER
from worker.state.log.sources import Claim, Marks

HEARTBEAT_MS = 2_000  # a worker speaks for its sources at least this often
LONGEST_WAIT_MS = 60_000


def longest_lag(patience: int) -> int:
    """A source that is further behind has a backlog. Its end is not known any more exactly."""
    return max(patience, 2 * HEARTBEAT_MS)


class Backlogs:
    """A source that nobody speaks for may have one too. Nothing here is stored."""

    def __init__(self, patience: int, now: int) -> None:
        self._lag = longest_lag(patience)
        self._read_to, self._heard_at = Marks(), Marks()
        self._claimed = self._stuck = self._unowned = 0
        self._now = self._disturbed_at = now
        self._least, self._least_since = FOREVER, now

    def bound(self, known: int) -> int:
        return self._read_to.least(self._awaited(known))

    def hear(self, claim: Claim, said_at: int, now: int) -> None:
        sources, self._now = int.from_bytes(claim.sources), now
        read_to = NEVER if claim.read_to is None else claim.read_to
        if read_to != self._read_to.least(sources) or not claim.has_backlog:
            self._stuck &= ~sources
        self._read_to.put(sources, read_to)
        self._heard_at.raise_to(sources, said_at)
        self._claimed = self._claimed | sources if claim.has_backlog else self._claimed & ~sources
        self._unowned &= ~sources

    def disturb(self, now: int) -> None:
        self._disturbed_at = self._least_since = now

    def tick(self, known: int, now: int) -> tuple[int, int]:
        """Gives the sources that are newly found to be stuck, and to have no owner."""
        self._now = max(self._now, now)
        stuck = unowned = 0
        if now - self._disturbed_at >= LONGEST_WAIT_MS:
            unowned = known & ~self._unowned & ~self._heard_since(now - LONGEST_WAIT_MS)
            self._unowned |= unowned
        # Those that are further on may only be paused for the slowest.
        if (least := self.bound(known)) != self._least:
            self._least, self._least_since = least, now
        elif now - self._least_since >= LONGEST_WAIT_MS:
            stuck = self._awaited(known) & self._claimed & self._read_to.up_to(least)
            self._stuck |= stuck
        return stuck, unowned

    def _awaited(self, known: int) -> int:
        unheard = known & ~self._heard_since(self._now - self._lag)
        return (self._claimed | unheard) & ~self._stuck & ~self._unowned

    def _heard_since(self, time: int) -> int:
        return self._heard_at.marked & ~self._heard_at.up_to(time - 1)
