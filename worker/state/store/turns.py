"""What a store of events must know beyond their stamps, once some have come out of order.

An event's *turn* is the watermark that it waits for. Nearly always that is its time, and a cursor
tells whether it has been taken. Only the exceptions are kept here, so that the rest cost nothing.
"""

from __future__ import annotations

from collections import deque
from typing import Any

import cython
import msgspec
from cython import bint
from cython import longlong as i64

from worker.base.message_pack import pack, unpack
from worker.base.time_bounds import NEVER
from worker.state.log.sections import TurnChanges
from worker.words.word import Word, value_of

MOST_OVERTAKEN = 32  # of one origin, in a head


@cython.final
@cython.cclass
class Turns:
    # By origin and arrival: the time and turn of each waiting event that came behind the
    # watermark or behind the cursor, and whether it was the watermark.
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
    def add(self, origin: i64, arrival: i64, time: i64, turn: i64, was_behind: bint) -> None:
        noted = time, turn, was_behind
        self.waiting[origin, arrival] = self.unsaved_events[origin, arrival] = noted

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
    def end_of(self, key: Word) -> i64:
        end: i64 = self.ends.get(value_of(key), NEVER) if self.ends else NEVER
        return end

    @cython.cfunc
    def note_end(self, key: str, end: i64) -> None:
        if end > self.ends.get(key, NEVER):
            self.ends[key] = self.unsaved_ends[key] = end
            self.expiry.append((end, key))

    @cython.cfunc
    def forget_ends(self, watermark: i64) -> None:
        while self.expiry and self.expiry[0][0] <= watermark:
            end, key = self.expiry.popleft()
            if self.ends.get(key) == end:
                del self.ends[key]

    def overtaken(self) -> list[Any]:
        """Each waiting event's origin and arrival, and a time from which that origin's later
        events wait too. After one that came behind the watermark, they all do."""
        return [
            (*event, NEVER if was_behind else turn)
            for event, (_, turn, was_behind) in self.waiting.items()
        ]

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


def stored_overtaken(events: list[Any]) -> list[Any]:
    """For a window's progress, from origins, arrivals and times. One that follows another of its
    origin, and has no earlier time, says nothing new."""
    numbers: list[Any] = []
    counts: dict[Any, Any] = {}
    for origin, arrival, time in sorted(events):
        if origin not in counts or time < numbers[len(numbers) - 1]:
            counts[origin] = counts.get(origin, 0) + 1
            if counts[origin] <= MOST_OVERTAKEN:
                numbers += [origin, arrival, time]
            numbers[len(numbers) - 1] = time
    return [numbers] if numbers else []


def overtaken_in(progress: list[Any]) -> list[Any]:
    numbers = progress[2] if len(progress) > 2 else []
    return list(zip(numbers[::3], numbers[1::3], numbers[2::3], strict=True))
