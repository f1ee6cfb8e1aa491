"""All the windows of one partition, built from the plan and driven together."""

from collections.abc import Iterator, Sequence

from worker.engine.messages import Counts, Exports, Row
from worker.engine.plan import Plan
from worker.engine.rows import RowWriter
from worker.engine.stores import StorePlan, WindowPlan, stable_id
from worker.engine.top import TopWriter
from worker.pipeline.model import Window
from worker.sliding.items import Items, Slot
from worker.state.log import Journal
from worker.times import NEVER
from worker.windows.at_once import AtOnce
from worker.windows.per_event import PerEvent
from worker.windows.ranking import Ranking
from worker.windows.remembered import Remembered
from worker.windows.revising import Revising
from worker.windows.session import Sessions
from worker.windows.stepped import Stepped
from worker.windows.summary import Summary, SummedView
from worker.windows.view import Column, Output, Stretch, View
from worker.windows.window import WindowSet

# For the view of a store that gives no rows itself.
_NO_ROWS = Window("event", 0)


class Windowing:
    def __init__(self, plan: Plan, shuffled: bool, durable: bool) -> None:
        self.plan = plan
        self._exports: Exports | None = {} if durable else None
        self._writers: list[RowWriter] = []
        self._summaries: list[WindowSet] = []
        self.views: dict[str, View] = {}
        # For each of the plan's stores: its set, and then those of its roll-ups.
        self.families = [
            [self._set(each, shuffled) for each in (store, *store.rollups)] for store in plan.stores
        ]
        self.keyed = [windows for family in self.families for windows in family] + self._summaries
        self.remembered = None
        if plan.dedupe_id:
            view = self.views[plan.dedupe_id] = View(plan.dedupe_id, _NO_ROWS, [], Output())
            self.remembered = Remembered(view)
        self.stored = self.keyed + ([self.remembered] if self.remembered else [])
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
        for windows in self.keyed:
            for name in self.plan.readings if windows.stale_readings else ():
                counts.unusable[name] += windows.stale_readings
            windows.stale_readings = 0

    def take_exports(self) -> Exports:
        if not self._exports:
            return {}
        exports = self._exports.copy()
        self._exports.clear()
        return exports

    def aggregate_missed(self, aggregate_id: str, before: int) -> None:
        """Notes that an aggregate has not seen all events before a time."""
        before = self.complete_from[aggregate_id] = max(self.complete_from[aggregate_id], before)
        for id in (id for store in self.plan.all_stores for id in store.ids):
            for aggregate, column in zip(self.plan.aggregates, self.views[id].columns, strict=True):
                if aggregate.id == aggregate_id:
                    column.complete_from = before

    def _set(self, store: StorePlan, shuffled: bool) -> WindowSet:
        views = [self._view(window, store.part is not None) for window in store.windows]
        self.views |= {view.id: view for view in views}
        items, pipeline = store.items, self.plan.pipeline
        if not items.panes:
            per_event = AtOnce if store.windows[0].definition.at_once else PerEvent
            return (Sessions if items.folded else per_event)(views, items, shuffled)
        grids = [window.grid for window in store.windows]
        if pipeline.sink.top:
            return Ranking(views, items, grids, pipeline, self.plan.group_of)
        return (Revising if pipeline.time.revise else Stepped)(views, items, grids, pipeline)

    def _view(self, window: WindowPlan, is_rollup: bool) -> View:
        plan, shape = self.plan, window.definition
        kind = TopWriter if plan.pipeline.sink.top else RowWriter
        writer = kind(plan, window.name, self._exports, is_rollup)
        self._writers.append(writer)
        spans = [min(each.over or shape.size, shape.size) for each in plan.aggregates]
        stretches = {
            span: Stretch(window.grid_for(span) if span < shape.size else None) for span in spans
        }
        columns = [
            Column(aggregate.monoid, aggregate.slot, stretches[span])
            for aggregate, span in zip(plan.aggregates, spans, strict=True)
        ]
        if not shape.panes:
            return View(window.id, shape, columns, writer)
        summaries = [
            self._summary(window, span, [each for each in columns if each.stretch is stretch])
            for span, stretch in stretches.items()
        ]
        self._summaries += summaries
        return SummedView(window.id, shape, columns, writer, window.grid, summaries)

    def _summary(self, window: WindowPlan, span: int, columns: list[Column]) -> Summary:
        """Its panes have just the slots that these columns need."""
        slots: dict[str, Slot] = {}
        for column in columns:
            whole = column.slot
            if whole.id not in slots:
                slots[whole.id] = Slot(whole.id, whole.monoid, whole.value_id, list(slots.values()))
                slots[whole.id].read_as(whole)
            column.slot = slots[whole.id]
        id = stable_id(window.id, span)
        self.views[id] = View(id, _NO_ROWS, columns, Output())
        summary = Summary(
            self.views[id], Items(list(slots.values()), "panes", True), window.grid_for(span)
        )
        summary.codec.among = self.plan.slot_ids
        return summary
