"""Makes one partition's windows from the plan: their sets, their views, and where rows go."""

from worker.engine.plan.other_keys import OtherKey
from worker.engine.plan.plan import Plan
from worker.engine.plan.stores import StorePlan, WindowPlan, stable_id
from worker.engine.rows.replying import ReplyWriter
from worker.engine.rows.top import TopWriter
from worker.engine.rows.writer import AnswerWriter, RowWriter
from worker.pipeline.model import Window
from worker.sliding.items import Items, Slot
from worker.windows.dedupe import RememberedIds
from worker.windows.per_event.at_once import AtOnce
from worker.windows.per_event.counting import Counting
from worker.windows.per_event.deferring import Deferring
from worker.windows.per_event.in_panes import SpanPanes, ViewInPanes
from worker.windows.per_event.inbox import Inbox, Replies
from worker.windows.per_event.windows import PerEventWindows
from worker.windows.sessions import Sessions
from worker.windows.stepped.ranking import Ranking
from worker.windows.stepped.revising import Revising
from worker.windows.stepped.windows import SteppedWindows
from worker.windows.view import Column, Output, Stretch, View
from worker.windows.window import WindowSet

# For the view of a store that gives no rows itself.
NO_ROWS = Window("event", 0)


class BuiltWindows:
    def __init__(self, plan: Plan, shuffled: bool, exports: bool, answers: bool) -> None:
        self.plan, self.is_asked, self._shuffled, self._exports = plan, answers, shuffled, exports
        self._answers: list[bytes] = []
        self.writers: list[RowWriter] = []
        self.reply_writers: list[ReplyWriter] = []  # for each other key
        self.spans: dict[str, tuple[str, int]] = {}  # the window and length of each, by its id
        self.views: dict[str, View] = {}
        # For each of the plan's stores: its set, and then those of its roll-ups or other keys.
        self.families = [list(map(self._set, (x, *x.rollups))) for x in plan.stores]
        own = [windows for family in self.families for windows in family]
        others = [self._set(key.store, key) for key in plan.other_keys]
        self.families[0] += others
        self.replies = self._await_replies(own[0]) if others else None
        # By the id of a key, empty for the pipeline's: all the sets that hold it.
        self.sets_of = {
            x.id: _with_spans([y]) for x, y in zip(plan.other_keys, others, strict=True)
        }
        self.sets_of[""] = _with_spans(own)
        # Other keys go first, so that their replies are there for the rows.
        self.keyed = [windows for sets in self.sets_of.values() for windows in sets]
        self.stored = self.keyed + [x.counting for x in self.views.values() if x.counting]
        self.remembered = None
        if plan.dedupe_id:
            self.remembered = RememberedIds(self._silent_view(plan.dedupe_id))
            self.stored.append(self.remembered)

    def _silent_view(self, id: str, columns: list[Column] | None = None) -> View:
        return self.views.setdefault(id, View(id, NO_ROWS, columns or [], Output()))

    def _set(self, store: StorePlan, key: OtherKey | None = None) -> WindowSet:
        views = [self._view(window, store.part is not None, key) for window in store.windows]
        self.views |= {view.id: view for view in views}
        items, pipeline = store.items, self.plan.pipeline
        if items.kind == "sessions":
            return Sessions(views, items, self._shuffled)
        if items.kind == "events":
            return self._per_event(store, views, key)
        grids = [window.grid for window in store.windows]
        windows: SteppedWindows
        if pipeline.sink.top:
            windows = Ranking(views, items, grids, pipeline, self.plan.group_of)
        else:
            kind = Revising if pipeline.time.revise else SteppedWindows
            windows = kind(views, items, grids, pipeline)
        windows.newest_slot, windows.is_rollup = self.plan.newest, store.part is not None
        return windows

    def _per_event(self, store: StorePlan, views: list[View], key: OtherKey | None) -> WindowSet:
        pipeline, shapes = self.plan.pipeline, [window.definition for window in store.windows]
        # Only the pipeline's key finds an event too late.
        late = "keep" if key and pipeline.time.late == "reject" else pipeline.time.late
        kind = AtOnce if shapes[0].at_once else Deferring
        windows = kind(views, store.items, self._shuffled, late)
        if key:
            windows.takes_all, windows.codec.among = True, self.plan.slot_ids
        if pipeline.serve and not any(shape.max_events or shape.panes for shape in shapes):
            windows.slack = pipeline.time.grace
        for dependent in (each for view in views for each in view.dependents()):
            dependent.leader = windows
        return windows

    def _await_replies(self, own: WindowSet) -> Replies:
        assert isinstance(own, PerEventWindows)
        first, inboxes = self.writers[0].first_value, []
        for key in self.plan.other_keys:
            places = {first + column: slot.value_at for column, slot in key.columns.items()}
            inboxes.append(Inbox(key.reply, key.slot.value_at, places))
        replies = Replies(inboxes)
        own.await_replies(replies)
        return replies

    def _writer(self, window: WindowPlan, is_rollup: bool, key: OtherKey | None) -> Output:
        if key:
            self.reply_writers.append(ReplyWriter(key, self.writers[0]))
            return self.reply_writers[-1]
        if self.is_asked:
            self.writers.append(AnswerWriter(self.plan, window.name, is_rollup, self._answers))
        else:
            kind = TopWriter if self.plan.pipeline.sink.top else RowWriter
            self.writers.append(kind(self.plan, window.name, self._exports, is_rollup))
        return self.writers[-1]

    def _view(self, window: WindowPlan, is_rollup: bool, key: OtherKey | None) -> View:
        plan, shape, writer = self.plan, window.definition, self._writer(window, is_rollup, key)
        stretches: dict[tuple[int, int], Stretch] = {}
        columns = []
        for at, (name, each) in enumerate(
            zip(plan.pipeline.aggregates, plan.aggregates, strict=True)
        ):
            if each.key == window.outline.key:
                span = window.span_of(each.reach)
                grid = window.grid_for(span) if span < shape.size else None
                stretch = Stretch(span, grid, window.grid_for(each.ago) if each.ago else None)
                stretch = stretches.setdefault((span, each.ago), stretch)
                columns.append(Column(name, at, each.monoid, each.slot, stretch))
        view = View(window.id, shape, columns, writer)
        if shape.panes:
            span_panes = [
                self._panes_of(window, span, [x for x in columns if x.stretch is stretch])
                for (span, _), stretch in stretches.items()
            ]
            view = ViewInPanes(window.id, shape, columns, writer, window.grid, span_panes)
        if shape.every_events > 1 and not self.is_asked:
            counts = self._silent_view(stable_id("count", window.name))
            view.counting = Counting(counts, shape.every_events, shape.size)
        return view

    def _panes_of(self, window: WindowPlan, span: int, columns: list[Column]) -> SpanPanes:
        """Its panes have just the slots that these columns need."""
        slots: dict[str, Slot] = {}
        for column in columns:
            whole = column.slot
            if whole.id not in slots:
                slots[whole.id] = Slot(whole.id, whole.monoid, whole.value_id, list(slots.values()))
                slots[whole.id].read_as(whole)
            column.slot = slots[whole.id]
        id = stable_id(window.id, span)
        self.spans[id], items = (window.id, span), Items(list(slots.values()), "panes", True)
        panes = SpanPanes(self._silent_view(id, columns), items, window.grid_for(span))
        panes.codec.among = self.plan.slot_ids
        return panes


def _with_spans(sets: list[WindowSet]) -> list[WindowSet]:
    views = (view for windows in sets for view in windows.views)
    return [*sets, *(span for x in views if isinstance(x, ViewInPanes) for span in x.spans)]
