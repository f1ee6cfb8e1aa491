"""One key's rows, recomputed from its events alone. Shares no code with any system measured."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.streams import Column, Events
from benchmarks.workloads import DAY, HOUR, MINUTE, Window, Workload


def _quantile(values: Column, percent: int) -> int:
    return int(np.sort(values)[math.ceil(percent * len(values) / 100) - 1])


def _last_10m(events: Events, held: Column) -> Column:
    return np.extract(events.ts[held] > events.ts[held[-1]] - 10 * MINUTE, held)


def _sharing(events: Events, key: Column, last: int, span: int) -> Column:
    """The events up to that one, within the span, that have its value there."""
    first = np.searchsorted(events.ts, events.ts[last] - span, side="right")
    return first + np.flatnonzero(key[first : last + 1] == key[last])


def _highest_before(events: Events, held: Column, ago: int) -> int | None:
    age = events.ts[held[-1]] - events.ts[held]
    return max(events.ms[held][(age >= ago) & (age < ago + HOUR)].tolist(), default=None)


# From the positions of the events that a window holds, oldest first.
COLUMNS: dict[str, Callable[[Events, Column], Any]] = {
    "requests": lambda e, held: len(held),
    "total": lambda e, held: int(e.ms[held].sum()),
    "low": lambda e, held: int(e.ms[held].min()),
    "high": lambda e, held: int(e.ms[held].max()),
    "users": lambda e, held: len(set(e.user[held].tolist())),
    "p50_ms": lambda e, held: _quantile(e.ms[held], 50),
    "p99_ms": lambda e, held: _quantile(e.ms[held], 99),
    "error_rate": lambda e, held: float((e.status[held] >= 500).mean()),
    "id": lambda e, held: e.stream.id_text("t", held[-1]),
    "count_10m": lambda e, held: len(_last_10m(e, held)),
    "amount_10m": lambda e, held: int(e.ms[_last_10m(e, held)].sum()) / 100,
    "count_24h": lambda e, held: len(held),
    "amount_24h": lambda e, held: int(e.ms[held].sum()) / 100,
    "merchants_24h": lambda e, held: len(set(e.user[held].tolist())),
    "merchant_1h": lambda e, held: len(_sharing(e, e.user, held[-1], HOUR)),
    "merchant_amount_1h": lambda e, held: e.ms[_sharing(e, e.user, held[-1], HOUR)].sum() / 100,
    "device_cards": lambda e, held: len(set(e.key[_sharing(e, e.device, held[-1], DAY)].tolist())),
    "high_1m_ago": lambda e, held: _highest_before(e, held, MINUTE),
    "high_7d_ago": lambda e, held: _highest_before(e, held, 7 * DAY),
    "sum": lambda e, held: int(e.ms[held].sum()) / 100,
    "min": lambda e, held: int(e.ms[held].min()) / 100,
    "max": lambda e, held: int(e.ms[held].max()) / 100,
    "mean": lambda e, held: float(e.ms[held].mean()) / 100,
    "variance": lambda e, held: float(e.ms[held].var(ddof=1)) / 100**2 if len(held) > 1 else None,
    "last": lambda e, held: int(e.ms[held[-1]]) / 100,
}


class History:
    """The events of one key in order of time, given their positions in order of arrival."""

    def __init__(self, workload: Workload, events: Events, positions: Column) -> None:
        self._events = events
        self._positions = positions[np.argsort(events.ts[positions], kind="stable")]
        self._ts = events.ts[self._positions]
        self._watermarks = events.time_before(self._positions) - workload.grace

    def ends(self, window: Window) -> list[int]:
        """The `window_end` of every row, in order."""
        if window.every is None:
            return list(self._ts.tolist())
        first = (self._ts[0] // window.every + 1) * window.every
        ends = np.arange(first, self._ts[-1] + window.size + 1, window.every)
        held = np.searchsorted(self._ts, ends) - np.searchsorted(self._ts, ends - window.size)
        return list(ends[held > 0].tolist())

    def held(self, window: Window, number: int, end: int) -> Column:
        """The positions of the events in the window's row of this number and end."""
        if window.every is None:
            pane = window.size // window.panes if window.panes else 1
            oldest = (end - window.size + 1) // pane * pane
            return self._positions[np.searchsorted(self._ts, oldest) : number + 1]
        covered = slice(*np.searchsorted(self._ts, [end - window.size, end]))
        return self._positions[covered][self._watermarks[covered] < end]
