"""What the group loop tells monitoring about a partition."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from worker.engine.messages import Incomplete, Place


@dataclass(frozen=True, slots=True)
class PartitionStatus:
    topic: str
    partition: int
    lag: int | None = None  # None: not known yet
    watermark: int | None = None  # or the clock's bound if later, so a quiet one is not stuck
    keys: int = 0
    waiting: int = 0
    restore_remaining: int | None = None  # None: not being restored
    fits: bool = True  # False: there is no room for its state
    sources: Mapping[Place, int | None] | None = None  # a shuffle partition's source watermarks
    incomplete: Sequence[Incomplete] = ()
    rereads: int = 0  # records that a rebuild has yet to read again
