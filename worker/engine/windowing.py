"""All the windows of one partition, built from the plan and driven together."""

from worker.engine.messages import Counts, Exports, Row
from worker.engine.plan import Plan, WindowPlan
from worker.engine.rows import RowWriter
from worker.engine.source import make_grid
from worker.windows.history import Aggregation
from worker.windows.per_event import PerEvent
from worker.windows.session import Sessions
from worker.windows.stepped import Stepped
from worker.windows.track import Column
from worker.windows.watermark import NEVER
from worker.windows.window import Journal, Window

# Up to this many items, a key has no sliders. Panes can hold large sketches, so they get fewer.
FEW_PANES = 4
FEW_EVENTS = 8


class Windowing:
    def __init__(self, plan: Plan, shuffled: bool, durable: bool) -> None:
        self.plan = plan
        self._exports: Exports = {}
        self._writers = [
            RowWriter(plan.pipeline, window.name, self._exports if durable else None)
            for window in plan.windows
        ]
        self.windows = {
            window.id: self._build(window, writer, shuffled)
            for window, writer in zip(plan.windows, self._writers, strict=True)
        }
        for window in self.windows.values():
            window.journal = Journal() if durable else None
        self.complete_from = dict.fromkeys((aggregate.id for aggregate in plan.aggregates), NEVER)

    def is_due(self, watermark: int) -> bool:
        return any(window.is_due(watermark) for window in self.windows.values())

    def rows(self, watermark: int, limit: int) -> list[Row]:
        rows = []
        for window, writer in zip(self.windows.values(), self._writers, strict=True):
            limit -= window.advance(watermark, limit)
            rows += writer.take_rows()
        return rows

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
        for window in self.windows.values():
            columns = window.aggregation.columns
            for aggregate, column in zip(self.plan.aggregates, columns, strict=True):
                if aggregate.id == aggregate_id:
                    column.complete_from = before

    def _build(self, window: WindowPlan, writer: RowWriter, shuffled: bool) -> Window:
        shape, sink, codec = window.definition, self.plan.pipeline.sink, self.plan.codec(window)
        narrows = shape.kind in ("hopping", "event")
        columns = [
            Column(a.monoid, a.slot, a.over if narrows and (a.over or 0) < shape.size else None)
            for a in self.plan.aggregates
        ]
        if window.stepped:
            aggregation = Aggregation(codec, columns, FEW_PANES)
            changes, closing = sink.emit == "changes", sink.on_empty == "row"
            return Stepped(aggregation, writer, make_grid(window), changes, closing)
        daba = shape.kind == "event" and shape.algorithm == "daba"
        aggregation = Aggregation(codec, columns, FEW_EVENTS, daba)
        if shape.kind == "session":
            return Sessions(aggregation, writer, shape.size, shuffled)
        return PerEvent(aggregation, writer, shape.size, shuffled, shape.max_events)
