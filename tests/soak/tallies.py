"""The rows of the bulk pipelines, from plain totals per pane: too many events for the oracle."""

from collections import defaultdict

from tests.soak.pipelines import BULK_WINDOWS, PANE
from tests.support.oracle.rows import Expected
from tests.support.oracle.series import Row


class Pane:
    __slots__ = ("ids", "largest", "latest", "orders", "users")

    def __init__(self):
        self.orders = self.ids = self.largest = self.users = 0
        self.latest = ()


class Tallies:
    def __init__(self, key_column):
        self.key_column = key_column
        self.panes = defaultdict(lambda: defaultdict(Pane))  # by key, then by time // PANE

    def add(self, key, time, partition, number, cents, user):
        pane = self.panes[key][time // PANE]
        pane.orders += 1
        pane.ids += number
        pane.users |= 1 << user
        if cents > pane.largest:
            pane.largest = cents
        if (order := (time, partition, number)) > pane.latest:
            pane.latest = order

    def expected(self):
        series = {
            (window, (str(key),)): list(self._rows(key, window))
            for key in self.panes
            for window in BULK_WINDOWS
        }
        return Expected([self.key_column], series, {})

    def _rows(self, key, window):
        size, every = BULK_WINDOWS[window]
        panes = self.panes[key]
        first = (min(panes) * PANE // every + 1) * every
        for end in range(first, max(panes) * PANE + size + 1, every):
            held = [panes[n] for n in range((end - size) // PANE, end // PANE) if n in panes]
            if not held:
                continue
            users = 0
            for pane in held:
                users |= pane.users
            columns = {
                self.key_column: str(key),
                "window": window,
                "window_start": end - size,
                "window_end": end,
                "orders": sum(pane.orders for pane in held),
                "ids": sum(pane.ids for pane in held),
                "largest": max(pane.largest for pane in held),
                "latest": max(pane.latest for pane in held)[-1],
                "users": users.bit_count(),
            }
            yield Row(columns, str(key))
