"""The newest row of each key and window, as a table for a terminal."""

import heapq
import json
import math
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

from rich import box
from rich.console import Console, ConsoleOptions, RenderResult
from rich.table import Table
from rich.text import Text

from worker.monitoring.logs import printable
from worker.monitoring.progress import moment
from worker.pipeline.model import Pipeline

Row = Mapping[str, Any]

_KEPT_ROWS = 50_000
_CELL_WIDTH = 40
# Lines that are not rows: the title, the header with its rule, the caption and the cursor's.
_FRAME_LINES = 6


class RowTable:
    """A Rich renderable. Every cell is plain text, so no value is read as markup or as a code."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._values = (*pipeline.aggregates, *pipeline.derive)
        self._order = {name: position for position, name in enumerate(pipeline.windows)}
        # By key and window, the most recently written last.
        self._rows: OrderedDict[tuple[tuple[str, ...], int], Row] = OrderedDict()
        self._newest_end: dict[str, int] = {}

    def add(self, row: Row) -> None:
        """Take a row. One that is not of this pipeline's windows is left out."""
        window, end = row.get("window"), row.get("window_end")
        if not isinstance(window, str) or window not in self._order or not isinstance(end, int):
            return
        key = tuple(str(row.get(column)) for column in self._pipeline.key_columns)
        place = (key, self._order[window])
        self._rows[place] = row
        self._rows.move_to_end(place)
        if len(self._rows) > _KEPT_ROWS:
            self._rows.popitem(last=False)
        self._newest_end[window] = max(end, self._newest_end.get(window, end))

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        self._forget_expired()
        if not self._rows:
            yield Text(f"Waiting for rows in {self._pipeline.sink.topic}...", "dim")
            return
        chosen, caption = self._choose(max(1, options.size.height - _FRAME_LINES))
        table = self._frame()
        previous = None
        for place in chosen:
            key, row = place[0], self._rows[place]
            table.add_row(
                *(_text("" if key == previous else part) for part in key),
                _text(row["window"]),
                _text(moment(row["window_end"]).partition("T")[2].removesuffix("Z")),
                *(_text(_cell(row.get(column))) for column in self._values),
            )
            previous = key
        yield table
        if caption:
            yield _text(caption, options.max_width)

    def _frame(self) -> Table:
        table = Table(
            title=Text(self._pipeline.sink.topic, "bold"),
            title_justify="left",
            box=box.SIMPLE_HEAD,
            show_edge=False,
            pad_edge=False,
            collapse_padding=True,
        )
        for column in self._pipeline.key_columns:
            table.add_column(_text(column), style="cyan")
        table.add_column("window")
        table.add_column("to (UTC)", style="dim")
        for column in self._values:
            table.add_column(_text(column), justify="right")
        return table

    def _choose(self, room: int) -> tuple[list[tuple[tuple[str, ...], int]], str]:
        """The rows to show, in order, and a note on how they were chosen."""
        rows = self._rows
        if len(rows) <= room:
            return sorted(rows), ""
        shown = f"{room} of {len(rows):,} rows"
        if all(window.kind in ("event", "session") for window in self._pipeline.windows.values()):
            return list(rows)[-room:], f"{shown}: the newest"
        first = self._values[0]
        highest = heapq.nlargest(room, rows, key=lambda place: _rank(rows[place].get(first)))
        return sorted(highest), f"{shown}: those with the highest {first}"

    def _forget_expired(self) -> None:
        # Under `emit: changes`, an old row may well be current.
        if self._pipeline.sink.emit == "changes":
            return
        windows = self._pipeline.windows
        oldest = {name: end - windows[name].size for name, end in self._newest_end.items()}
        for place, row in list(self._rows.items()):
            if row["window_end"] < oldest[row["window"]]:
                del self._rows[place]


def _text(text: str, width: int = _CELL_WIDTH) -> Text:
    cell = Text(printable(text[: width + 1]), no_wrap=True, overflow="ellipsis")
    cell.truncate(width)
    return cell


def _cell(value: object) -> str:
    if value is None:
        return "-"
    if isinstance(value, str):
        return value
    if type(value) is int:
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:,.1f}" if 10 <= abs(value) < 1e15 else f"{value:.3g}"
    return json.dumps(value, ensure_ascii=False)


def _rank(value: object) -> float:
    return value if isinstance(value, int | float) else -math.inf
