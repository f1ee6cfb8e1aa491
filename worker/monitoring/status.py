"""What the group loop tells monitoring about a partition."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from worker.engine.messages import Incomplete, Place


@dataclass(frozen=True, slots=True)
class PartitionStatus:
    topic: str
    partition: int
    lag: int | None = None  # None: not known yet
    watermark: int | None = None  # or the clock's bound if later, so a quiet one is not stuck
    keys: int = 0
    keys_on_disk: int = 0
    waiting: int = 0
    restore_remaining: int | None = None  # None: not being restored
    fits: bool = True  # False: there is no room for its state
    is_paused: bool = False  # a source that is too far ahead of the others
    # The watermarks of all sources, if it is a shuffle partition or paused, and so waits for them.
    sources: Mapping[Place, int | None] | None = None
    incomplete: Sequence[Incomplete] = ()
    rereads: int = 0  # records that a rebuild has yet to read again
    keys_behind: Mapping[str, int] = field(default_factory=dict)  # that rows wait for, in ms
