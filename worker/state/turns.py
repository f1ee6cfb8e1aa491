"""What a store of events must know beyond their stamps, once some have come out of order.

An event's *turn* is the watermark that it waits for. Nearly always that is its time, and a cursor
tells whether it has been taken. Only the exceptions are kept here, so that the rest cost nothing.
"""

from __future__ import annotations

from collections import deque
from typing import Any

import cython
import msgspec
from cython import longlong as i64

from worker.aggregates.packing import pack, unpack
from worker.state.sections import TurnChanges
from worker.times import NEVER


@cython.final
@cython.cclass
class Turns:
    # By origin and arrival: the time and turn of each waiting event that came behind the
    # watermark, or behind the cursor.
    waiting: dict[Any, Any]
    # By key: the end of its last row, if that is past the watermark and its items don't show it.
    ends: dict[str, Any]
    expiry: Any  # those ends with their keys, in about the order in which the watermark passes them
    unsaved_events: dict[Any, Any]
    unsaved_ends: dict[str, Any]

    def __init__(self) -> None:
        self.waiting, self.ends, self.expiry = {}, {}, deque()
        self.unsaved_events, self.unsaved_ends = {}, {}

    @cython.cfunc
    def add(self, origin: i64, arrival: i64, time: i64, turn: i64) -> None:
        self.waiting[origin, arrival] = self.unsaved_events[origin, arrival] = time, turn

    @cython.cfunc
    def take(self, origin: i64, arrival: i64, turn: i64) -> i64:
        """Gives the event's own time."""
        found = self.waiting.pop((origin, arrival), None)
        if found is None:
            return turn
        self.unsaved_events[origin, arrival] = None
        time: i64 = found[0]
        return time

    @cython.cfunc
    def end_of(self, key: str) -> i64:
        end: i64 = self.ends.get(key, NEVER)
        return end

    @cython.cfunc
    def note_end(self, key: str, end: i64) -> None:
        if end > self.end_of(key):
            self.ends[key] = self.unsaved_ends[key] = end
            self.expiry.append((end, key))

    @cython.cfunc
    def forget_ends(self, watermark: i64) -> None:
        while self.expiry and self.expiry[0][0] <= watermark:
            end, key = self.expiry.popleft()
            if self.ends.get(key) == end:
                del self.ends[key]

    def unsave(self) -> None:
        """For a snapshot, which must repeat them all."""
        self.unsaved_events |= self.waiting
        self.unsaved_ends |= self.ends

    def take_changes(self) -> tuple[bytes, int, int]:
        """Encoded, and then how many there are and the latest time in them."""
        events, ends = self.unsaved_events, self.unsaved_ends
        self.unsaved_events, self.unsaved_ends = {}, {}
        turns = [times[1] for times in events.values() if times]
        latest = max(turns + list(ends.values()), default=NEVER)
        return pack([list(events.items()), ends]), len(events) + len(ends), latest

    def load(self, data: bytes) -> None:
        events, ends = msgspec.convert(unpack(data), TurnChanges)
        for event, times in events:
            if times is None:
                self.waiting.pop(event, None)
            else:
                self.waiting[event] = times
        for key, end in ends.items():
            self.note_end(key, end)
        self.unsaved_ends = {}
