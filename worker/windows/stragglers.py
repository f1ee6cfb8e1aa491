# cython: nonecheck=False
"""For an answer: finds a key's waiting events that lie at their turn, and not at their time."""

from __future__ import annotations

from typing import Any

import cython
from cython import longlong as i64

from worker.sliding.items import COUNT, TIME
from worker.state.store.store import CLOSED
from worker.windows.event_windows import EventWindows
from worker.words.array import Words
from worker.words.word import Block


def stragglers_in(windows: EventWindows, id: i64) -> list[Any]:
    """The index and own time of each. It goes through the key's events or the turns, if fewer."""
    if id < 0:
        return []
    ring, items, waiting = windows.events.in_order(id), windows.events.items, windows.turns.waiting
    found = []
    if ring[COUNT] - ring[CLOSED] <= len(waiting):
        for index in range(ring[CLOSED], ring[COUNT]):
            if (noted := windows.time_and_turn(ring, items.place(ring, index))) is not None:
                found.append((index, noted[0]))
        return found
    for (origin, arrival), (time, turn, _) in waiting.items():
        index = index_of(windows, ring, windows.as_stamp([turn, origin, arrival]))
        if index >= 0:
            found.append((index, time))
    return sorted(found)


@cython.cfunc
def index_of(windows: EventWindows, ring: Block, stamp: Words) -> i64:
    """Of the waiting event with that stamp, or -1."""
    low, high = ring[CLOSED], ring[COUNT]
    while low < high:
        middle = (low + high) >> 1
        later = windows.compare(ring, windows.events.items.place(ring, middle), TIME, stamp.at)
        if not later:
            return middle
        low, high = (low, middle) if later > 0 else (middle + 1, high)
    return -1
