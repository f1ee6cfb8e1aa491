"""How far several source partitions have come together.

Rows don't wait for a quiet one, but the watermark does, so that it loses nothing when it returns.
That holds state, and so ends once the others have gone on for an hour.
"""

from worker.base.time_bounds import FOREVER, NEVER
from worker.state.log.head import Head
from worker.state.log.sources import Claim, Marks, packed
from worker.windows.time.bounds import Bounds

WAIT_MS = 3_600_000
_TRANSIT_MS = 2_000  # for the news of one source to come after that of another


class Frontier:
    def __init__(self, patience: int) -> None:
        self.known = 0
        self.bounds = Bounds.at(NEVER)
        self._patience = patience
        self._watermarks = Marks()  # a worker gives the least of its own, so the best claim counts
        self._dues = Marks()  # and here the latest
        self._quiet = Marks()  # since when, by `_busy`
        self._busy = 0  # for how long some source has not been quiet
        self._heard_at: int | None = None
        self._roused_until: int | None = None  # every source counts until then
        self._reported = 0

    @property
    def is_waiting(self) -> bool:
        """Whether state is kept for a quiet source, while others go on."""
        return bool(self._quiet.marked & ~self._given_up and self.known & ~self._quiet.marked)

    def expect(self, sources: int) -> None:
        self.known |= sources

    def hear(self, claims: list[Claim], now: int) -> None:
        was_quiet = self.known == self._quiet.marked
        if self._heard_at is not None and not was_quiet:
            self._busy += max(0, now - self._heard_at)
        self._heard_at = now
        for claim in claims:
            self._take(claim)
        # Whatever woke one source of a quiet topic with old events is likely to wake the others.
        if was_quiet and self.known != self._quiet.marked and self._patience:
            due = self._dues.least(self.known & ~self._quiet.marked)
            if due < self.bounds.due or self.bounds.due == NEVER:
                self._roused_until = now + self._patience + _TRANSIT_MS
        self._update()

    def tick(self, now: int) -> None:
        """Every claim that had been made by then has been heard."""
        if self._roused_until is not None and now >= self._roused_until:
            self._roused_until = None
            self._update()

    def disturb(self, now: int) -> None:
        self._heard_at = now
        if self._roused_until is not None:
            self._roused_until = now + self._patience + _TRANSIT_MS

    def stop_waiting(self) -> None:
        self._quiet.put(self._quiet.marked, self._busy - WAIT_MS)
        self._update()

    def take_given_up(self) -> int:
        """The sources that are no longer waited for, and were when this was last asked."""
        reported, self._reported = self._reported, self._given_up
        return self._reported & ~reported

    def finish(self) -> None:
        self.bounds = Bounds.at(FOREVER)

    def save(self, head: Head) -> None:
        others = (self.known & ~self._watermarks.marked & ~self._empty, NEVER), (self._empty, None)
        head.claims = [*self._watermarks.save(), *((packed(own), x) for own, x in others if own)]
        if self._quiet.marked or self.bounds.due > self.bounds.watermark:
            head.dues = self._dues.save()
        head.quiet = [(own, self._busy - since) for own, since in self._quiet.save()]
        head.is_roused = self._roused_until is not None

    def load(self, head: Head, watermark: int, now: int) -> None:
        for sources, mark in head.claims:
            self._take(Claim(sources, mark))
        self._dues.load(head.dues)
        self._quiet.load((own, -waited) for own, waited in head.quiet)
        self.bounds, self._reported = Bounds.at(watermark), self._given_up
        self._roused_until = now + self._patience + _TRANSIT_MS if head.is_roused else None
        self._update()

    @property
    def _empty(self) -> int:
        return self._quiet.marked & ~self._dues.marked

    @property
    def _given_up(self) -> int:
        return self._quiet.up_to(self._busy - WAIT_MS)

    def _take(self, claim: Claim) -> None:
        sources, watermark = int.from_bytes(claim.sources), claim.watermark
        self.known |= sources
        if watermark is None:
            sources &= ~self._watermarks.marked
            self._dues.remove(sources)
        else:
            self._watermarks.raise_to(sources if watermark > NEVER else 0, watermark)
            self._dues.put(sources, watermark if claim.clock_bound is None else claim.clock_bound)
        if watermark is None or claim.is_quiet:
            self._quiet.put(sources & ~self._quiet.marked, self._busy)
        else:
            self._quiet.remove(sources)

    def _update(self) -> None:
        """For a source that is no longer waited for, the clock's bound serves as its watermark."""
        counted = self.known & ~self._empty
        if not counted:
            return
        given_up = self._given_up
        least = self._watermarks.least(self.known & ~given_up)
        watermark = max(self.bounds.watermark, min(least, self._dues.least(counted & given_up)))
        due = self._dues.least(counted) if self._roused_until is None else NEVER
        self.bounds = Bounds(watermark, max(watermark, due))
