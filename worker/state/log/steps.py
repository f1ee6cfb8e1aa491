"""How far a stepped window's rows are written, as its head keeps that."""

from typing import Any, NamedTuple

import msgspec

from worker.base.time_bounds import FOREVER
from worker.state.log.numbers import Time


class StepProgress(NamedTuple):
    passed: Time  # every key has been through this end
    last_key: str | None  # and the keys up to this one through the next
    final_to: Time  # no row up to here can change
    # The watermark has passed this end too. Then the end in hand, and 1 if that was closed before.
    step: tuple[Time, Time, Time]
    closed: list[Time]  # the spans of later ends at which it has written rows
    # For a rebuild, which reads only the head. No row before this end is owed again.
    owed_from: Time = FOREVER
    next_key: str | None = None  # in a step that goes over a passed end, and is the first to write
    revision: tuple[str, Time] | None = None  # a key and an end that are owed, but in no segment

    def stored(self) -> list[Any]:
        owed = [] if self.owed_from == FOREVER else [self.owed_from, self.next_key]
        return [*self[:3], list(self.step), self.closed, *owed]


def read_progress(stored: list[Any]) -> StepProgress:
    return msgspec.convert(stored, StepProgress)
