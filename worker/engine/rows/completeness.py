"""From when each window and each partial has seen every event, and what is withheld until then."""

from collections.abc import Mapping

from worker.base.time_bounds import NEVER
from worker.engine.messages import Incomplete
from worker.engine.plan.plan import Plan
from worker.engine.plan.stores import WindowPlan
from worker.windows.view import View


class Completeness:
    """It keeps the truth also under `incomplete: write`, which a later file may take back."""

    def __init__(self, plan: Plan, views: Mapping[str, View]) -> None:
        self._plan, self._views = plan, views
        self.windows = dict.fromkeys(views, NEVER)
        self.slots = dict.fromkeys(plan.slot_ids, NEVER)
        # With `panes`, each span of a window has its own partials: by window, span and slot.
        self.spans: dict[tuple[str, int, str], int] = {}
        self.gaps: list[tuple[str, Incomplete]] = []  # each with its window's id

    def miss(self, windows: Mapping[str, int], slots: Mapping[str, int]) -> bool:
        """Notes that these lack events before those times. Gives whether that is news."""
        is_news = False
        for known, missed in ((self.windows, windows), (self.slots, slots)):
            for id, before in missed.items():
                if before > max(known[id], NEVER + 1):
                    known[id], is_news = before, True
        return is_news

    def apply(self) -> None:
        self.gaps = []
        for window in self._plan.stored_windows:
            self._apply_to(window, self._views[window.id])

    def _apply_to(self, window: WindowPlan, view: View) -> None:
        plan, since = self._plan, self.windows[window.id]
        withholds = plan.pipeline.sink.withholds
        # What another key lacks costs only its columns.
        since, columns_since = (NEVER, since) if window.outline.key else (since, NEVER)
        rows_from = self._first_whole(window, window.definition.size, since)
        if since > NEVER:
            self.gaps.append((window.id, Incomplete(window.name, rows_from)))
        view.gate.shown_from = since if withholds else NEVER
        for column in view.columns:
            span, slot = column.stretch.span, column.slot.id
            own = max(
                columns_since, self.slots[slot], self.spans.get((window.id, span, slot), NEVER)
            )
            column.shown_from = own if withholds else NEVER
            column.seen_from = max(own, since)
            if (until := self._first_whole(window, span, own)) > rows_from:
                self.gaps.append((window.id, Incomplete(window.name, until, column.name)))

    def _first_whole(self, window: WindowPlan, span: int, since: int) -> int:
        if since <= NEVER + 1:
            return NEVER
        if window.definition.kind == "session":  # the end of the first that is sure to be whole
            return since + 2 * span - 1
        return window.grid_for(span).first_whole(since)
