"""One source partition's notion of how far event time has come."""

from __future__ import annotations

import cython
from cython import bint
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
    is_led: bint  # by the pipeline that writes the source, and so not by events or by the clock

    def __init__(self, grace: int, idle: int | None, now: int, is_led: bool) -> None:
        self.value = self.newest = self.raised_time = self.raised_timestamp = NEVER
        self.grace, self.is_led = grace, is_led
        self.idle = FOREVER if idle is None or is_led else idle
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

    def take_up(self, saved: list[int]) -> None:
        """In a rebuild: goes on from an earlier one, which the clock may have taken further."""
        if saved[0] > self.value:
            self.value, _, self.raised_time, self.raised_timestamp = saved

    def seen(self) -> int:
        """Everything read so far counts at this time or earlier, clamped events too."""
        return max(self.newest, self.value)

    def save(self) -> list[int]:
        return [self.value, self.newest, self.raised_time, self.raised_timestamp]

    def load(self, saved: list[int]) -> None:
        self.value, self.newest, self.raised_time, self.raised_timestamp = saved
