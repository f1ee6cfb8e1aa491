"""Parcels whose events for other keys wait to hear whether the pipeline key's owner took them.

A parcel's claims wait with it, and later parcels behind it. None is stored: a restore reads them
again.
"""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from worker.base.time_bounds import FOREVER
from worker.engine.plan.plan import Plan
from worker.state.batch import Batch
from worker.state.log.sources import Claim
from worker.windows.per_event.inbox import Inbox
from worker.windows.window import WindowSet


class KeyEvents(NamedTuple):
    windows: WindowSet
    batch: Batch
    verdicts: Inbox | None  # unless its events have been judged


class Held(NamedTuple):
    shares: list[KeyEvents]
    claims: list[Claim]
    seen: int
    began_at: int  # offsets, as is the next
    ended_at: int
    sent_at: int
    read_at: int


class HeldParcels:
    def __init__(self, plan: Plan) -> None:
        self.verdicts = {key.id: Inbox(key.verdict, 0, {0: 1}) for key in plan.other_keys}
        self.released_to = 0  # every parcel that ends before this offset has been
        self._line: deque[Held] = deque()

    @property
    def first(self) -> Held | None:
        return self._line[0] if self._line else None

    @property
    def offset(self) -> int:
        return min((each.began_at for each in self._line), default=FOREVER)

    def add(self, parcel: Held) -> None:
        self._line.append(parcel)

    def release(self) -> Iterator[Held]:
        """With only the events that were taken."""
        line = self._line
        while line and all(x.has_all(batch) for _, batch, x in line[0].shares if x):
            parcel = line.popleft()
            self.released_to = parcel.ended_at + 1
            shares = [
                KeyEvents(own, x.approved(y) if x else y, None) for own, y, x in parcel.shares
            ]
            yield parcel._replace(shares=shares)
        for inbox in self.verdicts.values():
            inbox.tidy(line[0].ended_at if line else FOREVER)
