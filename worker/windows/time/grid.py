# cython: nonecheck=False
"""The bounds of a tumbling, hopping or cumulative window."""

from __future__ import annotations

import cython
from cython import bint
from cython import longlong as i64


@cython.cclass
class Grid:
    size: i64
    step: i64
    offset: i64
    cumulative: bint

    def __init__(self, size: int, step: int, offset: int, cumulative: bool) -> None:
        self.size, self.step, self.offset, self.cumulative = size, step, offset, cumulative

    @cython.cfunc
    def floor(self, time: i64) -> i64:
        """The last bound that is not after `time`."""
        return time - (time - self.offset) % self.step

    @cython.cfunc
    def after(self, time: i64) -> i64:
        """The first bound after `time`."""
        return self.floor(time) + self.step

    @cython.cfunc
    def nearest(self, time: i64) -> i64:
        """The bound that is closest to `time`."""
        low, high = self.floor(time), self.after(time)
        return low if time - low <= high - time else high

    @cython.cfunc
    def start(self, end: i64) -> i64:
        """The start of the window that ends at `end`."""
        if self.cumulative:
            return end - 1 - (end - 1 - self.offset) % self.size
        return end - self.size

    @cython.cfunc
    def last_end(self, pane: i64) -> i64:
        """The end of the last window that covers the step that starts at `pane`."""
        return (self.start(pane + 1) if self.cumulative else pane) + self.size

    def step_of(self, time: int) -> int:
        return self.floor(time)

    def end_after(self, time: int) -> int:
        return self.after(time)

    def oldest(self, watermark: int) -> int:
        """The first time that is in a row still to come at that watermark."""
        return self.start(self.after(watermark) if self.step else watermark + 1)

    def first_whole(self, since: int) -> int:
        """The end of the first row that covers no time before `since`."""
        if not self.step:
            return since + self.size - 1
        return self.after(self.last_end(self.floor(since - 1)))

    def crosses(self, old: int, new: int) -> bool:
        """Whether a bound lies after one time and not after the other."""
        return self.floor(old) != self.floor(new)


@cython.cclass
class Rounded(Grid):
    """For a per-event window with `panes`, whose end is anywhere: it starts where a pane does."""

    @cython.cfunc
    def start(self, end: i64) -> i64:
        return self.floor(end - self.size)

    def oldest(self, watermark: int) -> int:
        return self.start(watermark + 1)

    def first_whole(self, since: int) -> int:
        return self.after(since - 1) + self.size - 1
