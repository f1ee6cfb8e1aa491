"""One key's items in one window, and the aggregates over them. Every sliding kind shares this."""

from __future__ import annotations

from typing import Any

import cython
from cython import bint
from cython import longlong as i64

from worker.aggregates.monoid import Monoid, Slider
from worker.windows.daba import SpreadStacks
from worker.windows.items import Codec, Item
from worker.windows.two_stack import Stacks
from worker.windows.watermark import FOREVER, NEVER


@cython.final
@cython.no_gc
@cython.cclass
class Lane:
    """The sliders over the newest `span` of a key's window: all of it, or an aggregate's `over`."""

    span: i64
    first: i64  # the index of the oldest item in the sliders
    sliders: list[Slider]  # by slot; None where no column reads the slot over this span


@cython.final
@cython.no_gc
@cython.cclass
class History:
    """items[head:closed] are in the window, in time order. Later ones wait; earlier are gone."""

    key: str
    items: list[Item]
    head: cython.int
    closed: cython.int
    lanes: list[Lane] | None  # None while the window holds few items
    due: i64  # when the key next needs attention
    written: Any  # stepped windows: None, or what `emit` and `on_empty` remember of the last row

    def __lt__(self, other: History) -> bool:
        return self.due < other.due


@cython.final
@cython.cclass
class Column:
    monoid: Monoid
    slot: i64  # where its partial sits among an item's parts
    span: i64
    lane: i64
    complete_from: i64  # it has missed events before this time, so such rows show null

    def __init__(self, monoid: Monoid, slot: int, over: int | None) -> None:
        self.monoid, self.slot = monoid, slot
        self.span = FOREVER if over is None else over
        self.lane = 0
        self.complete_from = NEVER


@cython.final
@cython.cclass
class Aggregation:
    """Slides and evaluates histories.

    Most keys hold few items, and sliders would be most of their memory. So up to `few` items are
    simply combined for each row, at a cost that is still bounded by a constant.
    """

    codec: Codec
    columns: list[Column]
    spans: list[Any]
    few: i64
    daba: bint

    def __init__(self, codec: Codec, columns: list[Column], few: int, daba: bool = False) -> None:
        self.codec, self.columns = codec, columns
        self.few, self.daba = few, daba
        self.spans = sorted({column.span for column in columns})
        for column in columns:
            column.lane = self.spans.index(column.span)

    @cython.cfunc
    def new_history(self, key: str, item: Item | None) -> History:
        history: History = History.__new__(History)
        history.key = key
        history.items = [] if item is None else [item]
        history.head = history.closed = 0
        history.lanes = history.written = None
        history.due = FOREVER
        return history

    @cython.cfunc
    def admit(self, history: History) -> None:
        """Takes the first waiting item into the window, as its newest."""
        if history.lanes is not None:
            parts = self.codec.parts(history.items[history.closed])
            for lane in history.lanes:
                self.push(lane, parts)
        history.closed += 1

    @cython.cfunc
    def admit_behind(self, history: History) -> bint:
        """Takes it in at its place in time. True if it was merged into an item of the same time."""
        item: Item = history.items.pop(history.closed)
        index = self.first_after(history, item.time)
        merges = index > history.head and history.items[index - 1].time == item.time
        if merges:
            self.amend(history, index - 1, item.parts)
            return True
        history.items.insert(index, item)
        history.closed += 1
        for lane in history.lanes or ():
            self.insert(lane, index, item.parts)
        return False

    @cython.cfunc
    def evict(self, history: History, start: i64, end: i64, most: i64) -> i64:
        """Slides the window to [start, end), with at most `most` items. Gives how many left it."""
        items = history.items
        head: i64 = max(history.head, history.closed - most)
        while head < history.closed and items[head].time < start:
            head += 1
        if head == history.closed:
            history.lanes = None
        elif history.lanes is not None:
            for lane in history.lanes:
                self.slide(lane, history, head, end - lane.span)
        gone = head - history.head
        for index in range(history.head, head):
            items[index] = None  # type: ignore[call-overload]
        history.head = head
        if gone and 2 * head >= len(items):
            del items[:head]
            history.head = 0
            history.closed -= head
            if history.lanes is not None:
                for lane in history.lanes:
                    lane.first -= head
        return gone

    @cython.cfunc
    def evaluate(self, history: History, start: i64, end: i64, row: list[Any], at: i64) -> None:
        """Writes the columns' results into `row` from `at` on. The window is already slid."""
        if history.lanes is None and history.closed - history.head > self.few:
            self.build_lanes(history, end)
        unpacked = None if history.lanes is not None else self.unpacked(history)
        for column in self.columns:
            low = max(start, end - column.span)
            if low < column.complete_from:
                row[at] = None
            elif history.lanes is not None:
                slider = history.lanes[column.lane].sliders[column.slot]
                row[at] = column.monoid.finalize(slider.total())
            else:
                row[at] = column.monoid.finalize(self.recompute(history, unpacked, column, low))
            at += 1

    @cython.cfunc
    def next_departure(self, history: History, end: i64) -> i64:
        """The first end past which an item will have left an aggregate's `over`."""
        departure: i64 = FOREVER
        for span in self.spans:
            index = self.first_after(history, end - span - 1)
            if span != FOREVER and index < history.closed:
                departure = min(departure, history.items[index].time + span)
        return departure

    @cython.cfunc
    def first_after(self, history: History, time: i64) -> i64:
        low: i64 = history.head
        high: i64 = history.closed
        # The answer is nearly always among the newest few, which are also the ones in cache.
        if high - low > 8 and history.items[high - 8].time <= time:
            low = high - 7
        while low < high:
            middle = (low + high) >> 1
            if history.items[middle].time <= time:
                low = middle + 1
            else:
                high = middle
        return low

    @cython.cfunc
    def unpacked(self, history: History) -> list[Any] | None:
        """The parts of each item in the window, unless none is packed."""
        if history.head == history.closed or type(history.items[history.head].parts) is list:
            return None
        return [self.codec.parts(item) for item in history.items[history.head : history.closed]]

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

    @cython.cfunc
    def build_lanes(self, history: History, end: i64) -> None:
        for item in history.items[history.head : history.closed]:
            item.parts = self.codec.parts(item)
        history.lanes = []
        for span in self.spans:
            lane: Lane = Lane.__new__(Lane)
            lane.span, lane.first = span, self.first_after(history, end - span - 1)
            lane.sliders = [None] * len(self.codec.monoids)  # type: ignore[list-item]
            for column in self.columns:
                if column.span == span:
                    lane.sliders[column.slot] = self.new_slider(column.monoid)
            for index in range(lane.first, history.closed):
                self.push(lane, history.items[index].parts)
            history.lanes.append(lane)

    @cython.cfunc
    def new_slider(self, monoid: Monoid) -> Slider:
        slider = monoid.slider()
        if slider is not None:
            return slider
        return SpreadStacks(monoid) if self.daba else Stacks(monoid)

    @cython.cfunc
    def push(self, lane: Lane, parts: list[Any]) -> None:
        for slot in range(len(parts)):
            slider = lane.sliders[slot]
            if slider is not None:
                slider.push(parts[slot])

    @cython.cfunc
    def slide(self, lane: Lane, history: History, head: i64, low: i64) -> None:
        while lane.first < history.closed:
            item = history.items[lane.first]
            if lane.first >= head and item.time >= low:
                return
            parts: list[Any] = item.parts
            for slot in range(len(parts)):
                slider = lane.sliders[slot]
                if slider is not None:
                    slider.pop(parts[slot])
            lane.first += 1

    @cython.cfunc
    def insert(self, lane: Lane, index: i64, parts: list[Any]) -> None:
        if index < lane.first:
            lane.first += 1
            return
        for slot in range(len(parts)):
            slider = lane.sliders[slot]
            if slider is not None:
                slider.insert(index - lane.first, parts[slot])

    @cython.cfunc
    def amend(self, history: History, index: i64, extra: list[Any]) -> None:
        parts: list[Any] = history.items[index].parts
        for slot in range(len(parts)):
            old = parts[slot]
            parts[slot] = self.codec.monoids[slot].combine(old, extra[slot])
            if history.lanes is not None:
                for lane in history.lanes:
                    slider = lane.sliders[slot]
                    if slider is not None and index >= lane.first:
                        slider.amend(index - lane.first, old, extra[slot], parts[slot])
