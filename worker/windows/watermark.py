"""One source partition's notion of how far event time has come."""

from __future__ import annotations

import cython
from cython import longlong as i64

from worker.times import FOREVER, NEVER


@cython.final
@cython.cclass
class Watermark:
    value: i64
    newest: i64  # no event so far has had a later time
    grace: i64
    idle: i64
    # The time and the record timestamp of the event that last raised the value.
    raised_time: i64
    raised_timestamp: i64
    quiet_since: i64

    def __init__(self, grace: int, idle: int | None, now: int) -> None:
        self.value = self.newest = self.raised_time = self.raised_timestamp = NEVER
        self.grace = grace
        self.idle = FOREVER if idle is None else idle
        self.quiet_since = now

    @cython.cfunc
    def observe(self, time: i64, timestamp: i64, now: i64) -> None:
        """`timestamp` is the record's, or `now` if it has none."""
        candidate = min(time, timestamp, now) - self.grace
        if candidate > self.value:
            self.value = candidate
            self.raised_time, self.raised_timestamp = time, timestamp
            self.quiet_since = now

    def is_idle(self, now: int) -> bool:
        return now - self.quiet_since >= self.idle

    def tick(self, now: int) -> None:
        """For a partition that is read to its end: once idle, it follows the clock."""
        if self.value != NEVER and self.is_idle(now):
            present = min(self.raised_time + now - self.raised_timestamp, now)
            self.value = max(self.value, present - self.idle - self.grace)

    def seen(self) -> int:
        """Everything read so far counts at this time or earlier, clamped events too."""
        return max(self.newest, self.value)

    def save(self) -> list[int]:
        return [self.value, self.newest, self.raised_time, self.raised_timestamp]

    def load(self, saved: list[int]) -> None:
        self.value, self.newest, self.raised_time, self.raised_timestamp = saved
