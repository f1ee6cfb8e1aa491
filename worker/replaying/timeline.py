# cython: nonecheck=False
"""Gathered events, admitted in the order in which they were sorted."""

from __future__ import annotations

from typing import Any, Final

import cython
from cython import bint
from cython import longlong as i64

from worker.aggregates.monoid import Stamp
from worker.base.time_bounds import FOREVER, NEVER
from worker.engine.intake.admission import TAKEN, Admission
from worker.engine.intake.packing import EventPacker
from worker.state.batch import Batch, Cursor
from worker.words.array import Words
from worker.words.word import Word, hash_of, put

HASHES: Final = 1 << 14


@cython.final
@cython.cclass
class Timeline:
    """`events` gives batches of gathered items, in order, and then None."""

    admission: Admission
    events: Cursor
    stamp: Stamp
    packer: EventPacker
    arrivals: i64  # the last one's number
    admitted: i64
    until: i64  # events from this time on are left out
    now: i64
    taken: Batch | None  # if they are wanted again, with no id for `dedupe`
    # By a key's hash, the number of the last event that may have had it.
    newest: Words

    def __init__(self, admission: Admission, events: Any, now: int) -> None:
        self.admission, self.events, self.stamp = admission, Cursor(events), Stamp()
        self.packer, self.now = EventPacker(admission.plan), now
        self.arrivals, self.admitted, self.until = 0, 0, FOREVER
        self.stamp.watermark, self.stamp.is_future = NEVER, False
        self.taken, self.newest = None, Words(HASHES)

    def keep_taken(self) -> Batch | None:
        """Gives those so far."""
        taken, self.taken = self.taken, Batch(self.admission.plan.packed)
        return taken

    @property
    def watermark(self) -> int:
        return self.stamp.watermark

    @property
    def next_time(self) -> int:
        """What the next event was sorted by, or FOREVER."""
        return self.events.time

    @cython.cfunc
    def may_have_had(self, key: Word, since: i64) -> bint:
        """Whether an event of that key may be among those after so many were admitted."""
        return self.newest.at[hash_of(key, 0) & HASHES - 1] > since

    @cython.ccall
    def admit_before(self, time: i64, most: i64) -> i64:
        """Up to so many of those that were sorted by an earlier time. Gives how many."""
        stamp, events, admission = self.stamp, self.events, self.admission
        count: i64 = 0
        while count < most and events.time < time:
            batch = events.batch
            id = self.packer.unpack(batch.words.at, events.index * batch.items.width, stamp)
            stamp.ceiling, stamp.is_future = stamp.time, stamp.arrival & 1 != 0
            stamp.time += stamp.arrival >> 1
            reached = min(stamp.time, stamp.ceiling, self.now) - admission.grace
            self.arrivals += 1
            stamp.origin, stamp.arrival = 0, self.arrivals
            if stamp.time < self.until:
                key = batch.keys.at[events.index]
                fate = admission.admit(key, id, self.packer.values.at, stamp, None)
                self.admitted += 1
                self.newest.at[hash_of(key, 0) & HASHES - 1] = self.admitted
                if self.taken is not None and fate == TAKEN:
                    self.taken.take(batch, events.index)
                    put(self.taken.words.at, self.taken.words.size - 1, 0)
            stamp.watermark = max(stamp.watermark, reached)
            events.move_on()
            count += 1
        return count
