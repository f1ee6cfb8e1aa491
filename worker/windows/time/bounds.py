"""How far a partition's windows may go."""

from typing import NamedTuple

from worker.base.time_bounds import FOREVER


class Bounds(NamedTuple):
    watermark: int  # decides what is late, and what state may go. It never goes back.
    # Rows are due up to here: the watermark, or the clock's bound if that is later. It goes back
    # when a producer that had paused sends what it held.
    due: int
    backlog: int = FOREVER  # the least time that a source partition with a backlog has reached

    @classmethod
    def at(cls, watermark: int) -> "Bounds":
        return cls(watermark, watermark)
