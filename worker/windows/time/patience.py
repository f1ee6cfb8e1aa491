# cython: nonecheck=False
"""Decides how far event time has really come: the *front*, which the watermark trails by `grace`.

Steady traffic moves the front at once. Whatever is out of step waits: a leap, a run that is faster
than the clock, or the first records after a silence. The wait ends after `time.patience`, or once
`look_ahead` more records have been read. A time then counts only if most of those bear it out.

Records that are read again all wait, and for as many more as any ever did. Neither the clock nor
the size of a fetch is what it was, and this way nothing is believed sooner than the first time.
"""

from __future__ import annotations

from collections import deque
from typing import Any, Final

import cython
from cython import bint
from cython import longlong as i64

from worker.base.time_bounds import NEVER
from worker.words.array import Order, Words

LOOK_AHEAD = 100_000  # records of one partition
WORKER_LOOK_AHEAD = 1_000_000  # and of all that a worker reads
JITTER: Final = 2_000  # ms by which steady traffic may be out of step, beyond `grace`
DRIFT: Final = 10  # event time may gain one part in so many on the clock, and be steady
MOST_WITNESSES: Final = 1023
STORED_RECORDS: Final = 32
STUCK_WAITS: Final = 6


def stored_times(saved: list[int]) -> list[int]:
    """Of the records in what `Patience.save` gave."""
    return [record >> 1 for record in saved[1:]]


@cython.final
@cython.cclass
class Fetch:
    """Records that were read together."""

    end: i64  # the number after its last record's
    read_at: i64
    timestamp: i64  # of its last record
    highest: i64  # of its records, as `Patience` keeps them
    has_leap: bint

    def __init__(self, end: int, read_at: int, timestamp: int, highest: int) -> None:
        self.end, self.read_at, self.timestamp, self.highest = end, read_at, timestamp, highest
        self.has_leap = False


@cython.final
@cython.cclass
class Patience:
    wait: i64
    grace: i64
    stride: i64  # a longer step of event time is a leap
    look_ahead: i64
    longest_wait: i64  # in records: the most that have waited, or might have
    dropped: i64  # at a restore, of those that the first fetch stands for
    is_rereading: bint
    front: i64
    front_timestamp: i64  # that of a record which came with it
    moved_at: i64
    # The records that wait, by number. Each is twice its time, plus 1 if its clock is fast.
    records: Words
    base: i64  # the number of the first word
    first: i64  # and of the first record that still waits
    fetches: Any
    steady: i64  # how many of the fetches have been found steady, but for their leaps
    timestamp: i64  # of the last record
    highest: i64  # since the last fetch ended
    heard_at: i64  # when that was read
    held_to: i64  # nothing counts as steady until the partition has been read as of this time
    # The least that the front has lately been ahead of the clock, and when that was worked out.
    lead: i64
    lead_at: i64
    median: i64
    median_to: i64  # it serves the records before this one

    def __init__(self, wait: int, grace: int) -> None:
        self.wait, self.grace, self.stride = wait, grace, grace + JITTER
        self.look_ahead, self.longest_wait, self.is_rereading = LOOK_AHEAD, 0, False
        self.start_afresh()

    def start_afresh(self) -> None:
        self.records, self.fetches, self.dropped = Words(), deque(), 0
        self.front = self.front_timestamp = self.moved_at = self.timestamp = self.highest = NEVER
        self.heard_at = self.held_to = self.lead = self.lead_at = self.median = NEVER
        self.base = self.first = self.steady = self.median_to = 0

    @cython.cfunc
    @cython.inline
    def add(self, time: i64, ceiling: i64) -> None:
        """`ceiling` is the earlier of the record's timestamp and the clock."""
        self.records.append(2 * min(time, ceiling) + (time > ceiling + self.stride))
        self.timestamp = ceiling
        self.highest = max(self.highest, self.records.at[self.records.size - 1])

    def end_fetch(self, now: int) -> None:
        """After the records that were read together have been added."""
        end: i64 = self.base + self.records.size
        if end == (self.fetches[len(self.fetches) - 1].end if self.fetches else self.first):
            return
        is_first = self.front == NEVER and not (self.fetches or self.is_rereading)
        if is_first and self.is_on_time(self.first, now):
            self.start_from(self.time(self.first) - 1, self.timestamp)
        if now - self.heard_at > max(self.grace, JITTER):
            self.held_to = now + self.wait
        self.heard_at = now
        highest, self.highest = self.highest, NEVER
        if not self.fetches and highest >> 1 <= self.front:
            self.forget(end)
            return
        self.fetches.append(Fetch(end, now, self.timestamp, highest))
        self.longest_wait = max(self.longest_wait, self.look_ahead)
        if self.is_rereading:
            self.decide_to(end - self.longest_wait)
        else:
            self.longest_wait = max(self.longest_wait, end - self.first + self.dropped)
            self.decide_to(end - self.look_ahead)
            self.take_steady()

    def read_as_of(self, time: int) -> None:
        """Every record that the partition held at that time of the clock has been added."""
        while self.fetches and self.fetches[0].read_at + self.wait <= time:
            fetch: Fetch = self.fetches[0]
            front, was_steady = self.front, self.steady > 0
            self.decide(fetch.end)
            if self.front > front or not was_steady:  # the others are judged afresh from here
                self.lead, self.lead_at, self.steady = self.front - fetch.read_at, fetch.read_at, 0
        if time >= self.held_to:
            self.held_to = NEVER
        self.take_steady()

    def wait_again(self, now: int) -> None:
        """The partition could not be read, so its producers may still have more to say."""
        for fetch in self.fetches:
            fetch.read_at, self.held_to = now, now + self.wait

    def is_waiting(self) -> bool:
        return bool(self.fetches)

    def start_from(self, front: int, timestamp: int) -> None:
        """As if an event of that time had just come on time."""
        self.front, self.front_timestamp = front, timestamp
        self.heard_at = self.moved_at = self.lead_at = front
        self.lead = 0

    def save(self) -> list[int]:
        """The newest records that wait, which bear out the same leaps as all of them would."""
        highest = max([fetch.highest for fetch in self.fetches], default=NEVER)
        if not self.fetches or highest >> 1 <= self.front:
            return []
        start = max(self.first - self.base, self.records.size - STORED_RECORDS)
        newest = [self.records.at[index] for index in range(start, self.records.size)]
        return [self.timestamp, *([] if highest in newest else [highest]), *newest]

    def load(self, saved: list[int], now: int) -> None:
        if len(saved) > 1:
            for record in saved[1:]:
                self.records.append(record)
            end = self.base + self.records.size
            self.fetches.append(Fetch(end, now, saved[0], max(saved[1:])))
            self.timestamp, self.held_to = saved[0], now + self.wait

    def save_waits(self) -> tuple[int, int]:
        waiting = self.base + self.records.size - self.first + self.dropped
        return waiting, self.longest_wait

    def load_waits(self, waiting: int, longest: int) -> None:
        """After `load`."""
        self.dropped = max(0, waiting - self.records.size) if self.fetches else 0
        self.longest_wait = longest

    @cython.cfunc
    def decide_to(self, end: i64) -> None:
        while self.first < end:
            self.decide(min(self.fetches[0].end, end))

    @cython.cfunc
    def take_steady(self) -> None:
        fetch: Fetch
        while self.held_to == NEVER and self.steady < len(self.fetches):
            fetch = self.fetches[self.steady]
            start: i64 = self.fetches[self.steady - 1].end if self.steady else self.first
            front = self.run_through(fetch, start)
            lead = self.lead + max(0, fetch.read_at - self.lead_at) // DRIFT
            if front > self.front and front - fetch.read_at > lead + self.stride:
                self.held_to = fetch.read_at + self.wait
                break
            self.move_to(front, fetch)
            self.lead, self.lead_at = min(lead, front - fetch.read_at), fetch.read_at
            self.steady += 1
        while self.steady and not self.fetches[0].has_leap:
            self.forget(self.fetches[0].end)

    @cython.cfunc
    def run_through(self, fetch: Fetch, start: i64) -> i64:
        """Where the front would come to, with no leap."""
        front, fetch.has_leap = self.front, False
        for number in range(start, fetch.end):
            if self.time(number) > front:
                if self.time(number) <= front + self.stride and not self.is_fast(number):
                    front = self.time(number)
                else:
                    fetch.has_leap = True
        return front

    @cython.cfunc
    def decide(self, end: i64) -> None:
        """Ends the wait of the first fetch's records, up to that one."""
        fetch: Fetch = self.fetches[0]
        front = self.front
        for number in range(self.first, end):
            if self.time(number) > front and self.is_borne_out(number, fetch.read_at):
                front = self.time(number)
        self.move_to(front, fetch)
        self.forget(end)

    @cython.cfunc
    @cython.inline
    def is_borne_out(self, number: i64, read_at: i64) -> bint:
        """Whether most of the records since would still be on time if it counted."""
        if number >= self.median_to:
            # A device whose clock has stopped at the front must not hold it there for ever.
            is_stuck = read_at - self.moved_at > STUCK_WAITS * self.wait
            self.find_median(number, self.front + 1 if is_stuck else NEVER)
        return self.time(number) - self.grace <= self.median

    @cython.cfunc
    def find_median(self, start: i64, least: i64) -> None:
        """Of the records from `start` on, or of a sample. Fast clocks count only if all are."""
        count = self.base + self.records.size - start
        asked = min(count, MOST_WITNESSES)
        right, fast = Words(), Words()
        for index in range(asked):
            # Unevenly, or it might meet only every tenth record.
            number = start + index * count // asked + index * index % 1009 % (count // asked)
            if self.time(number) >= least:
                (fast if self.is_fast(number) else right).append(self.time(number))
        times = right if right.size else fast
        Order().sort(times)
        self.median = times.at[times.size - 1 >> 1] if times.size else self.time(start)
        self.median_to = start + 1 + count // 8

    @cython.cfunc
    def move_to(self, front: i64, fetch: Fetch) -> None:
        if front > self.front:
            self.front, self.front_timestamp, self.moved_at = front, fetch.timestamp, fetch.read_at

    @cython.cfunc
    def forget(self, end: i64) -> None:
        self.first = end
        if self.fetches and self.fetches[0].end == end:
            self.fetches.popleft()
            self.steady, self.dropped = max(0, self.steady - 1), 0
        if 4 * (end - self.base) >= self.records.size:
            self.records.cut(0, end - self.base)
            self.base = end

    @cython.cfunc
    def is_on_time(self, number: i64, now: i64) -> bint:
        return not self.is_fast(number) and now - self.time(number) <= self.stride

    @cython.cfunc
    @cython.inline
    def time(self, number: i64) -> i64:
        return self.records.at[number - self.base] >> 1

    @cython.cfunc
    @cython.inline
    def is_fast(self, number: i64) -> bint:
        return self.records.at[number - self.base] & 1 == 1
