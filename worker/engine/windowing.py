"""All the windows of one partition, built from the plan and driven together."""

from collections.abc import Iterator, Sequence

from worker.engine.messages import Counts, Exports, Row
from worker.engine.plan import Plan, StorePlan, WindowPlan
from worker.engine.rows import RowWriter
from worker.pipeline.model import Window
from worker.state.log import Journal
from worker.times import NEVER
from worker.windows.per_event import PerEvent
from worker.windows.remembered import Remembered
from worker.windows.session import Sessions
from worker.windows.stepped import Stepped
from worker.windows.view import Column, Output, View
from worker.windows.window import WindowSet


class Windowing:
    def __init__(self, plan: Plan, shuffled: bool, durable: bool) -> None:
        self.plan = plan
        self._exports: Exports = {}
        self._writers = [
            RowWriter(plan, window.name, self._exports if durable else None)
            for window in plan.windows
        ]
        self.views = {
            window.id: self._view(window, writer)
            for window, writer in zip(plan.windows, self._writers, strict=True)
        }
        self.sets = [self._set(store, shuffled) for store in plan.stores]
        self.remembered = None
        if plan.dedupe_id:
            view = self.views[plan.dedupe_id] = View(
                plan.dedupe_id, Window("event", 0), [], Output()
            )
            self.remembered = Remembered(view)
        self.stored = self.sets + ([self.remembered] if self.remembered else [])
        for windows in self.stored:
            windows.journal = Journal() if durable else None
        self.complete_from = dict.fromkeys((aggregate.id for aggregate in plan.aggregates), NEVER)

    def is_due(self, watermark: int) -> bool:
        return any(windows.is_due(watermark) for windows in self.stored)

    def rows(self, watermark: int, limit: int) -> list[Row]:
        for windows in self.stored:
            limit -= windows.advance(watermark, limit)
        rows = []
        for writer in self._writers:
            rows += writer.take_rows()
        return rows

    def sharing(self, ids: Sequence[str]) -> Iterator[tuple[WindowSet, list[View | None]]]:
        """Each set that has some of these windows, with its view or None for each of them."""
        for windows in self.stored:
            views = [self.views[id] if id in windows.ids else None for id in ids]
            if any(views):
                yield windows, views

    def add_counts(self, counts: Counts) -> None:
        for writer in self._writers:
            if writer.written:
                counts.rows[writer.window] += writer.written
            counts.suppressed += writer.suppressed
            writer.written = writer.suppressed = 0

    def take_exports(self) -> Exports:
        exports = self._exports.copy()
        self._exports.clear()
        return exports

    def aggregate_missed(self, aggregate_id: str, before: int) -> None:
        """Notes that an aggregate has not seen all events before a time."""
        before = self.complete_from[aggregate_id] = max(self.complete_from[aggregate_id], before)
        for window in self.plan.windows:
            columns = self.views[window.id].columns
            for aggregate, column in zip(self.plan.aggregates, columns, strict=True):
                if aggregate.id == aggregate_id:
                    column.complete_from = before

    def _view(self, window: WindowPlan, writer: RowWriter) -> View:
        shape = window.definition
        narrows = shape.kind in ("hopping", "event")
        columns = [
            Column(a.monoid, a.slot, a.over if narrows and (a.over or 0) < shape.size else None)
            for a in self.plan.aggregates
        ]
        return View(window.id, shape, columns, writer)

    def _set(self, store: StorePlan, shuffled: bool) -> WindowSet:
        views, items, sink = (
            [self.views[id] for id in store.ids],
            store.items,
            self.plan.pipeline.sink,
        )
        if items.panes:
            grids = [window.grid for window in store.windows]
            return Stepped(views, items, grids, sink.emit == "changes", sink.on_empty == "row")
        return (Sessions if items.folded else PerEvent)(views, items, shuffled)
