# cython: nonecheck=False
"""One source partition's notion of how far event time has come, and how far the clock has."""

from __future__ import annotations

from typing import Any

import cython
from cython import bint
from cython import longlong as i64

from worker.base.time_bounds import FOREVER, NEVER
from worker.windows.time.patience import Patience, stored_times


@cython.final
@cython.cclass
class Watermark:
    value: i64
    clock_bound: i64  # rows are due up to here too, since event time stands still
    newest: i64  # no event so far has had a later time
    # The earlier of the last two events' times, so that no single wrong one decides it.
    read_to: i64
    last_time: i64
    least_led: i64  # the least time since its leader last spoke
    grace: i64
    idle: i64
    patience: Patience | None
    # The time and the record timestamp of the event that last raised the value.
    raised_time: i64
    raised_timestamp: i64
    quiet_since: i64
    is_quiet: bint  # for `idle` or longer
    is_led: bint  # by the pipeline that writes the source, and so not by events or by the clock
    is_rereading: bint
    limit: i64  # while it is: how far it came when the records were first read

    def __init__(self, time: Any, now: int, is_led: bool) -> None:
        """`time` has the pipeline's settings."""
        self.value = self.clock_bound = self.newest = NEVER
        self.raised_time = self.raised_timestamp = self.read_to = self.last_time = NEVER
        self.least_led = FOREVER
        self.grace, self.is_led = time.grace, is_led
        self.idle = FOREVER if time.idle is None or is_led else time.idle
        self.patience = Patience(time.patience, time.grace) if time.patience else None
        self.quiet_since, self.is_quiet = now, False
        self.is_rereading, self.limit = False, FOREVER

    @cython.cfunc
    def observe(self, time: i64, timestamp: i64, now: i64) -> None:
        """`timestamp` is the record's, or `now` if it has none."""
        present = min(time, timestamp, now)
        self.read_to, self.last_time = min(present, self.last_time), present
        if self.is_led:
            self.clock_bound = min(self.clock_bound, time)
            self.least_led = min(self.least_led, time)
            return
        candidate = present - self.grace
        if self.patience is not None:
            self.patience.add(time, min(timestamp, now))
        if candidate > self.value:
            self.quiet_since, self.is_quiet = now, False
            self.clock_bound = min(self.clock_bound, candidate)
            if self.patience is None:
                self.value, self.raised_time, self.raised_timestamp = candidate, time, timestamp

    def end_fetch(self, now: int) -> None:
        """After the records that were read together."""
        if self.is_rereading:
            self.quiet_since = now
        if self.patience is not None:
            self.patience.end_fetch(now)
            self.trail(self.patience)

    def tick(self, now: int) -> None:
        """All that the partition held at that time of the clock has been read."""
        if self.is_rereading:
            return
        silence, patience = now - self.quiet_since, self.patience
        if patience is not None:
            patience.read_as_of(now)
            self.trail(patience)
            if patience.is_waiting() and silence < patience.wait:
                return
        if silence >= self.idle:
            self.is_quiet = True
            if self.value != NEVER:
                present = min(self.raised_time + now - self.raised_timestamp, now)
                self.clock_bound = max(self.clock_bound, present - self.idle - self.grace)

    def follow(self, value: int, clock_bound: int) -> None:
        """Records may have been read since the leader said that, and gone back on its clock."""
        self.value, self.clock_bound = max(self.value, value), min(clock_bound, self.least_led)
        self.least_led = FOREVER

    def disturb(self, now: int) -> None:
        """Silence so far says nothing of the producers."""
        self.quiet_since = now
        if self.patience is not None:
            self.patience.wait_again(now)

    def look_ahead(self, records: int) -> None:
        if self.patience is not None:
            self.patience.look_ahead = records

    def reread(self, limit: int) -> None:
        """For records that were judged before, by a watermark that this one must not pass."""
        self.is_rereading, self.limit = True, limit
        if self.patience is not None:
            self.patience.is_rereading = True

    def end_rereading(self, saved: Any, waiting: list[int]) -> None:
        """Goes on from the earlier one, unless its times were others and so `saved` is None."""
        self.is_rereading, self.limit = False, FOREVER
        if self.patience is not None:
            self.patience.is_rereading = False
            self.patience.wait_again(self.quiet_since)
            if saved is not None:
                self.patience.start_afresh()
                self.load_waiting(waiting)
                saved = max(saved[0], self.value), *saved[1:]
        if saved is not None:
            self.take_up(list(saved))

    def take_up(self, saved: list[int]) -> None:
        """Goes on from an earlier one, if that had come further."""
        if saved[0] >= self.value and saved[0] != NEVER:
            self.value, _, self.raised_time, self.raised_timestamp = saved
            if self.patience is not None:
                self.patience.start_from(self.value + self.grace, self.raised_timestamp)

    def seen(self) -> int:
        """Everything read so far counts at this time or earlier, clamped events too."""
        return max(self.newest, self.value)

    def save(self) -> list[int]:
        return [self.value, self.newest, self.raised_time, self.raised_timestamp]

    def load(self, saved: list[int]) -> None:
        self.newest = saved[1]
        self.take_up(saved)

    def save_waiting(self) -> list[int]:
        return [] if self.patience is None else self.patience.save()

    def load_waiting(self, saved: list[int]) -> None:
        if self.patience is not None:
            self.patience.load(saved, self.quiet_since)
            return
        for time in stored_times(saved):  # the file had patience, and has none now
            self.observe(time, saved[0], self.quiet_since)

    def save_waits(self) -> tuple[int, int]:
        return (0, 0) if self.patience is None else self.patience.save_waits()

    def load_waits(self, saved: tuple[int, int]) -> None:
        if self.patience is not None:
            self.patience.load_waits(saved[0], saved[1])

    @cython.cfunc
    def trail(self, patience: Patience) -> None:
        value = min(patience.front - self.grace, self.limit)
        if patience.front != NEVER and value > self.value:
            self.value = value
            self.raised_time, self.raised_timestamp = patience.front, patience.front_timestamp
