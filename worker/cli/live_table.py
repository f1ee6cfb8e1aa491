"""The newest row of each key and window, as a table for a terminal."""

import heapq
import json
import math
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any

from rich import box
from rich.console import Console, ConsoleOptions, JustifyMethod, RenderResult
from rich.table import Column, Table
from rich.text import Text

from worker.monitoring.logs import printable
from worker.monitoring.progress import moment
from worker.pipeline.model import Pipeline, key_column

DecodedRow = Mapping[str, Any]
_RowId = tuple[tuple[str, ...], int]  # a key's parts, and the window's position

_ALL = "(all)"  # in a roll-up's row
_KEPT_ROWS = 50_000
_CELL_WIDTH = 40
_GAP = 2
# Lines that are not rows: the title, the header with its rule, the caption and the cursor's.
_FRAME_LINES = 6


class _Cells:
    def __init__(
        self, name: str, texts: Iterable[str], style: str = "", justify: JustifyMethod = "left"
    ) -> None:
        header = _text(name)
        self.name = name
        self.heading = Column(header, style=style, justify=justify)
        self.cells = [_text(text) for text in texts]
        self.width = max(cell.cell_len for cell in (header, *self.cells))


class RowTable:
    """A Rich renderable. Every cell is plain text, so no value is read as markup or as a code."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._values = (*pipeline.aggregates, *pipeline.computed)
        # Shown before the values, since a narrow terminal loses columns from the right.
        self._labels = (
            *filter(None, [pipeline.mark_column]),
            *map(key_column, pipeline.sink.include),
        )
        self._order = {name: position for position, name in enumerate(pipeline.windows)}
        # The most recently written last.
        self._rows: OrderedDict[_RowId, DecodedRow] = OrderedDict()
        self._newest_end: dict[str, int] = {}

    def add(self, row: DecodedRow) -> None:
        """Take a row. One that is not of this pipeline's windows is left out."""
        window, end = row.get("window"), row.get("window_end")
        if not isinstance(window, str) or window not in self._order or not isinstance(end, int):
            return
        parts = map(row.get, self._pipeline.key_columns)
        row_id = (tuple(_ALL if part is None else str(part) for part in parts), self._order[window])
        if row_id in self._rows and end < self._rows[row_id]["window_end"]:
            return  # a revision of an older row
        self._rows[row_id] = row
        self._rows.move_to_end(row_id)
        if len(self._rows) > _KEPT_ROWS:
            self._rows.popitem(last=False)
        self._newest_end[window] = max(end, self._newest_end.get(window, end))

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        self._forget_expired()
        if not self._rows:
            yield Text(f"Waiting for rows in {self._pipeline.sink.topic}...", "dim")
            return
        chosen, notes = self._choose(max(1, options.size.height - _FRAME_LINES))
        columns = self._columns(chosen)
        if hidden := self._narrow(columns, options.max_width):
            notes.append(f"no room for {', '.join(hidden)}")
        table = Table(
            *(column.heading for column in columns),
            title=Text(self._pipeline.sink.topic, "bold"),
            title_justify="left",
            box=box.SIMPLE_HEAD,
            show_edge=False,
            pad_edge=False,
            collapse_padding=True,
        )
        for cells in zip(*(column.cells for column in columns), strict=True):
            table.add_row(*cells)
        yield table
        if notes:
            yield _text("; ".join(notes), options.max_width)

    def _columns(self, chosen: list[_RowId]) -> list[_Cells]:
        rows = [self._rows[row_id] for row_id in chosen]
        keys = [key for key, _ in chosen]
        # A key is named once, on the first of its rows.
        keys[1:] = [("",) * len(key) if key == above else key for above, key in pairwise(keys)]
        columns = [
            _Cells(name, (key[at] for key in keys), "cyan")
            for at, name in enumerate(self._pipeline.key_columns)
        ]
        columns.append(_Cells("window", (row["window"] for row in rows)))
        ends = (moment(row["window_end"]).partition("T")[2].removesuffix("Z") for row in rows)
        columns.append(_Cells("to (UTC)", ends, "dim"))
        for name in self._labels:
            columns.append(_Cells(name, (_cell(row.get(name)) for row in rows)))
        for name in self._values:
            columns.append(_Cells(name, (_cell(row.get(name)) for row in rows), justify="right"))
        return columns

    def _narrow(self, columns: list[_Cells], width: int) -> list[str]:
        """Whole columns go, from the right: keys and numbers that are cut short would mislead."""
        hidden: list[str] = []
        while len(hidden) < len(self._values) - 1:
            if sum(column.width + _GAP for column in columns) - _GAP <= width:
                break
            hidden.insert(0, columns.pop().name)
        return hidden

    def _choose(self, room: int) -> tuple[list[_RowId], list[str]]:
        """The rows to show, in order, and notes on how they were chosen."""
        rows = self._rows
        if self._pipeline.sink.top:
            ranked = sorted(rows, key=self._place)
            return ranked[:room], [f"{room} of {len(rows):,} rows"] * (len(rows) > room)
        if len(rows) <= room:
            return sorted(rows), []
        shown = f"{room} of {len(rows):,} rows"
        if all(window.kind in ("event", "session") for window in self._pipeline.windows.values()):
            return list(rows)[-room:], [f"{shown}: the newest"]
        first = self._values[0]
        highest = heapq.nlargest(room, rows, key=lambda row_id: _rank(rows[row_id].get(first)))
        return sorted(highest), [f"{shown}: those with the highest {first}"]

    def _place(self, row_id: _RowId) -> tuple[object, ...]:
        row, top = self._rows[row_id], self._pipeline.sink.top
        group = [str(row.get(key_column(name))) for name in (top.per if top else ())]
        return row_id[1], group, _rank(row.get("rank"))

    def _forget_expired(self) -> None:
        sink, windows = self._pipeline.sink, self._pipeline.windows
        if sink.emit != "all":  # an old row may then well be current
            return
        # Ranks of different ends don't go together.
        oldest = {
            name: end - windows[name].size * (not sink.top)
            for name, end in self._newest_end.items()
        }
        for row_id, row in list(self._rows.items()):
            if row["window_end"] < oldest[row["window"]]:
                del self._rows[row_id]


def answers_table(pipeline: Pipeline, rows: Iterable[DecodedRow]) -> Table:
    """For `twostack get`. Whatever is too wide is folded, since nothing can be scrolled to."""
    values = (*pipeline.aggregates, *pipeline.computed)
    names = (*pipeline.key_columns, "window", "as of (UTC)")
    columns = [Column(_text(name), overflow="fold") for name in names]
    columns += [Column(_text(name), justify="right", overflow="fold") for name in values]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        key = [_ALL if row.get(name) is None else row[name] for name in pipeline.key_columns]
        cells = (*key, row["window"], moment(row["as_of"]), *map(row.get, values))
        table.add_row(*(Text(printable(_cell(cell))) for cell in cells))
    return table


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
