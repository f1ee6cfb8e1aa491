"""How far a stepped window's rows are written, as its head keeps that."""

from typing import Any, NamedTuple

import msgspec

from worker.base.time_bounds import FOREVER, NEVER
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

    def stored(self) -> list[Any]:
        owed = [] if self.owed_from == FOREVER else self[5:]
        return [*self[:3], list(self.step), self.closed, *owed]


def read_progress(stored: list[Any], next_end: int) -> tuple[StepProgress, tuple[str, int] | None]:
    """Also the key and the next end of a revision in hand, which format 2 kept here.

    Before format 3 the watermark had passed every end, and only `revise` added a `final_to`.
    """
    passed, last_key, *rest = stored
    if len(rest) >= 3 and type(rest[1]) is list:
        return msgspec.convert(stored, StepProgress), None
    in_hand = NEVER if last_key is None else next_end
    final_to, key, end = rest or (max(passed, in_hand), None, 0)
    progress = StepProgress(passed, last_key, final_to, (passed, in_hand, 0), [])
    revision = None if key is None else msgspec.convert((key, end), tuple[str, Time])
    return msgspec.convert(tuple(progress), StepProgress), revision
