"""One key's items in one window, and the aggregates over them. Every sliding kind shares this."""

from __future__ import annotations

from typing import Any

import cython
from cython import bint
from cython import longlong as i64

from worker.windows.integer_track import IntegerTrack
from worker.windows.items import Batch, Codec, Item
from worker.windows.slider_track import SliderTrack
from worker.windows.track import Column, Track
from worker.windows.watermark import FOREVER


@cython.final
@cython.no_gc
@cython.cclass
class History:
    """items[:head] are gone, items[head:closed] are in the window, by time, and the rest wait.

    Once the window holds more than a few items, they move to `track`, and `head` equals `closed`.
    """

    key: str
    items: list[Item]
    head: cython.int
    closed: cython.int
    track: Track | None  # never empty
    due: i64  # when the key next needs attention
    written: Any  # stepped windows: None, or what `emit` and `on_empty` remember of the last row

    def __lt__(self, other: History) -> bool:
        return self.due < other.due


@cython.final
@cython.cclass
class Aggregation:
    """Slides and evaluates histories.

    Most keys hold few items, and sliders would be most of their memory. So up to `few` items are
    simply combined for each row, at a cost that is still bounded by a constant.
    """

    codec: Codec
    columns: list[Column]
    lanes: list[Column]  # the first column of each lane
    few: i64
    daba: bint
    integral: bint  # whether a track may start as an IntegerTrack

    def __init__(self, codec: Codec, columns: list[Column], few: int, daba: bool = False) -> None:
        self.codec, self.columns, self.few, self.daba = codec, columns, few, daba
        self.integral = not daba and all(monoid.integral for monoid in codec.monoids)
        self.lanes = []
        numbers: dict[Any, Any] = {}
        for column in columns:
            column.lane = numbers.setdefault((column.slot, column.span), len(numbers))
            if column.lane == len(self.lanes):
                self.lanes.append(column)

    @cython.cfunc
    def new_history(self, key: str, item: Item | None) -> History:
        history: History = History.__new__(History)
        history.key = key
        history.items = [] if item is None else [item]
        history.head = history.closed = 0
        history.track = history.written = None
        history.due = FOREVER
        return history

    @cython.cfunc
    def is_empty(self, history: History) -> bint:
        """Of the window, as are the next two. Waiting items are not in it."""
        return history.track is None and history.head == history.closed

    @cython.cfunc
    def newest(self, history: History) -> i64:
        if history.track is not None:
            return history.track.time(history.track.tail - 1)
        return history.items[history.closed - 1].time

    @cython.cfunc
    def oldest_from(self, history: History, low: i64) -> i64:
        """The earliest time that is at least `low`, or FOREVER."""
        track = history.track
        if track is not None:
            number = track.first_after(low - 1)
            return track.time(number) if number < track.tail else FOREVER
        for index in range(history.head, history.closed):
            if history.items[index].time >= low:
                return history.items[index].time
        return FOREVER

    @cython.cfunc
    def append(self, history: History, item: Item) -> None:
        """Adds the window's newest item, to a history in which none waits."""
        if history.track is not None:
            self.append_to_track(history, item)
        else:
            history.items.append(item)
            history.closed += 1

    @cython.cfunc
    def admit(self, history: History) -> bint:
        """Takes in the first waiting item. False if it was merged into one of the same time."""
        item, track = history.items[history.closed], history.track
        if track is None:
            return self.admit_among_few(history, item)
        history.closed += 1
        self.drop_to(history, history.closed)
        track = self.track_for(history, item.parts)
        if track.time(track.tail - 1) < item.time:
            track.append(item, item.parts)
            return True
        number = track.first_after(item.time)
        if number > track.head and track.time(number - 1) == item.time:
            track.amend(number - 1, item.parts)
            return False
        track.insert(number, item, item.parts)
        return True

    @cython.cfunc
    def slide(self, history: History, start: i64, end: i64, most: i64) -> i64:
        """To [start, end), with at most `most` items. Gives how many left."""
        track = history.track
        if track is not None:
            gone = track.slide(start, end, most)
            if track.head == track.tail:
                history.track = None
            return gone
        head: i64 = max(history.head, history.closed - most)
        while head < history.closed and history.items[head].time < start:
            head += 1
        gone = head - history.head
        if history.closed - head > self.few:
            history.track = self.new_track(self.integral)
            for index in range(head, history.closed):
                self.append_to_track(history, history.items[index])
            history.track.slide(start, end, most)
            head = history.closed
        self.drop_to(history, head)
        return gone

    @cython.cfunc
    def evaluate(self, history: History, start: i64, end: i64, row: list[Any], at: i64) -> None:
        """Writes the columns' results into `row` from `at` on. The window is already slid."""
        track = history.track
        unpacked = self.unpacked(history)
        for column in self.columns:
            low = max(start, end - column.span)
            if low < column.complete_from:
                row[at] = None
            elif track is not None:
                row[at] = column.monoid.finalize(track.total(column))
            else:
                row[at] = column.monoid.finalize(self.recompute(history, unpacked, column, low))
            at += 1

    @cython.cfunc
    def collect(self, history: History, batch: Batch) -> None:
        """Adds all the history's items to a batch, waiting ones too."""
        if history.track is not None:
            for number in range(history.track.head, history.track.tail):
                batch.add(history.key, history.track.item(number))
        for index in range(history.head, len(history.items)):
            batch.add(history.key, history.items[index])

    @cython.cfunc
    def new_track(self, integral: bint) -> Track:
        if integral:
            return IntegerTrack(self.codec, self.lanes)
        return SliderTrack(self.codec, self.lanes, self.daba)

    @cython.cfunc
    def track_for(self, history: History, parts: list[Any]) -> Track:
        """The history's track, moved to one that takes anything if it can't take these."""
        old: Track = history.track  # type: ignore[assignment]
        if old.takes(parts):
            return old
        history.track = track = self.new_track(False)
        for number in range(old.head, old.tail):
            item = old.item(number)
            track.append(item, item.parts)
        return track

    @cython.cfunc
    def append_to_track(self, history: History, item: Item) -> None:
        parts = self.codec.parts(item)
        self.track_for(history, parts).append(item, parts)

    @cython.cfunc
    def admit_among_few(self, history: History, item: Item) -> bint:
        items = history.items
        index: i64 = history.closed
        while index > history.head and items[index - 1].time > item.time:
            index -= 1
        if index > history.head and items[index - 1].time == item.time:
            parts: list[Any] = items[index - 1].parts
            for slot in range(len(parts)):
                parts[slot] = self.codec.monoids[slot].combine(parts[slot], item.parts[slot])
            del items[history.closed]
            return False
        if index < history.closed:
            items.insert(index, items.pop(history.closed))
        history.closed += 1
        return True

    @cython.cfunc
    def drop_to(self, history: History, head: i64) -> None:
        """Moves `head`. The list closes up only when that costs no more than what was dropped."""
        if head and 2 * head >= len(history.items):
            del history.items[:head]
            history.closed -= head
            head = 0
        for index in range(history.head, head):
            history.items[index] = None  # type: ignore[call-overload]
        history.head = head

    @cython.cfunc
    def unpacked(self, history: History) -> list[Any] | None:
        """The parts of each of a few items, if they are packed."""
        if history.head == history.closed or type(history.items[history.head].parts) is list:
            return None
        # All are fetched first, so that their cache misses overlap.
        stored = [history.items[index].parts for index in range(history.head, history.closed)]
        return [self.codec.opened(parts) for parts in stored]

    @cython.cfunc
    def recompute(
        self, history: History, unpacked: list[Any] | None, column: Column, low: i64
    ) -> Any:
        total: Any = None
        for index in range(history.head, history.closed):
            item = history.items[index]
            if item.time >= low:
                parts: list[Any] = unpacked[index - history.head] if unpacked else item.parts
                if total is None and index == history.closed - 1:
                    return parts[column.slot]
                total = column.monoid.merge(total, parts[column.slot])
        return total
