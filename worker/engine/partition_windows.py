"""All the windows of one partition, built from the plan and driven together."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from worker.base.time_bounds import FOREVER, NEVER
from worker.engine.messages import Counts, Exports, Incomplete, Outgoing, Place
from worker.engine.plan.plan import Plan
from worker.engine.rows.already_written import AlreadyWritten, Rewrite, written_to
from worker.engine.rows.completeness import Completeness
from worker.engine.rows.run import Rows
from worker.engine.rows.window_gate import WindowGate
from worker.engine.window_building import BuiltWindows
from worker.state.batch import Batch
from worker.state.log.log import Journal
from worker.state.log.stops import Rebuild
from worker.state.store.store import Store
from worker.windows.dedupe import RememberedIds
from worker.windows.per_event.at_once import AtOnce
from worker.windows.per_event.inbox import Inbox
from worker.windows.per_event.windows import PerEventWindows
from worker.windows.stepped.ends import Ends
from worker.windows.stepped.lost_steps import LostSteps
from worker.windows.time.bounds import Bounds
from worker.windows.view import View
from worker.windows.window import WindowSet

_HOMES = "homes"
_WORK_AT_ONCE = 10_000


class PartitionWindows(BuiltWindows):
    def __init__(self, plan: Plan, shuffled: bool, durable: bool, answers: bool = False) -> None:
        """With `answers` it gives those, and writes no rows."""
        super().__init__(plan, shuffled, durable, answers)
        self.is_alone = not (shuffled and durable)  # then it has all keys, and replies to itself
        self._lost_steps = LostSteps()
        self._ready = Rows()  # written, but not yet taken
        for windows in self.stored:
            windows.journal = Journal() if durable else None
        for view in self.views.values():
            view.lost_steps = self._lost_steps
        self._gates = {each.id: WindowGate(each, answers) for each in plan.stored_windows}
        for id, gate in self._gates.items():
            self.views[id].gate = gate
        self.set_of = {id: windows for windows in self.stored for id in windows.ids}
        self.completeness = Completeness(plan, self.views)
        self.already_written: AlreadyWritten | None = None
        self._news: list[Incomplete] = []
        inboxes = self.replies.inboxes if self.replies else []
        self.inboxes: dict[str, Inbox] = dict(zip(self.sets_of, inboxes, strict=False))
        if plan.overflow:
            plan.overflow.owners.add(self)

    @property
    def stores(self) -> list[Store]:
        return [windows.store for windows in self.stored]

    def is_due(self, bounds: Bounds) -> bool:
        return bool(self._ready) or any(windows.is_due(bounds) for windows in self.stored)

    def finish_early_rows(self, watermark: int) -> None:
        """Before more events are judged. It has work only if it is fed while rows are due."""
        for windows in self.keyed:
            windows.finish_early_rows(watermark)
        self._ready = self._take_rows()

    def rows(self, bounds: Bounds, limit: int) -> Rows:
        for windows in self.stored:
            limit -= windows.advance(bounds, limit)
            for _, key, batch in self.take_replies() if self.is_alone else ():
                self.receive(key, batch, -1, bounds.watermark)
        self.tidy_replies()
        return self._take_rows()

    def take_replies(self) -> list[Outgoing]:
        own = zip(self.inboxes, self.reply_writers, strict=True)
        return [Outgoing("reply", key, x.take_replies()) for key, x in own if len(x.replies)]

    def receive(self, key: str, replies: Batch | None, offset: int, latest_turn: int) -> None:
        """No event here has been moved to a turn after that."""
        assert replies is not None
        self.inboxes[key].receive(replies, offset, max(latest_turn, replies.newest()))

    def tidy_replies(self) -> None:
        for inbox in self.inboxes.values():
            inbox.tidy(self._asking.first_waiting())

    def awaited_keys(self, bounds: Bounds) -> dict[str, int]:
        """By name, those that the next row waits for, with the turn of its event."""
        if self.replies is None or not self._asking.awaits_replies(bounds):
            return {}
        return {self.plan.other_keys[x].name: self.replies.turn for x in self.replies.awaited()}

    @property
    def _asking(self) -> PerEventWindows:
        own = self.families[0][0]
        assert isinstance(own, PerEventWindows)
        return own

    def rows_at_once(self, bounds: Bounds) -> Rows:
        for windows in self.stored:
            if isinstance(windows, AtOnce):
                windows.advance(bounds, FOREVER)
        return self._take_rows()

    def _take_rows(self) -> Rows:
        rows, self._ready = self._ready, Rows()
        for writer in () if self.is_asked else self.writers:
            rows = rows.joined(writer.take_rows())
        return rows

    def absorb(self, windows: WindowSet, batch: Batch, is_news: bool) -> None:
        """`is_news`: in a rebuild, the rows written before it could not have had these items."""
        if is_news and self.already_written and windows in self.sets_of[""]:
            windows.expect_news(batch, self.closed_before(windows))
        windows.absorb(batch)
        self.plan.make_room()

    def closed_before(self, windows: WindowSet) -> list[Ends]:
        """In a rebuild: for each window, the ends that the clock had closed for good, if any."""
        written, plans = self.already_written, {each.id: each for each in self.plan.all_windows}
        closed = [written.closed(plans[id]) for id in windows.ids] if written else []
        return closed if any(closed) else []

    def close_sessions_again(self, watermark: int) -> None:
        """In a rebuild that has read all that it had: those that the clock closed stay closed."""
        for window in self.plan.windows:
            if self.already_written and window.definition.kind == "session":
                due = self.already_written.sessions_closed_to(window)
                if due > watermark:
                    self.set_of[window.id].advance(Bounds(watermark, due), FOREVER)
        self._ready = self._take_rows()

    def take_answers(self) -> list[bytes]:
        try:
            for writer in self.writers:
                writer.release()
            return self._answers.copy()
        finally:
            self._answers.clear()
            for writer in self.writers:
                writer.waiting = writer.waiting and []

    def lack_as(self, other: "PartitionWindows") -> None:
        """Makes these windows as incomplete as the other's."""
        own, theirs = self.completeness, other.completeness
        if own.gaps != theirs.gaps:
            own.windows, own.slots, own.spans = theirs.windows, theirs.slots, theirs.spans
            own.apply()

    def heirs_of(
        self, ids: Sequence[str], heirs: Mapping[str, Sequence[str]]
    ) -> Iterator[tuple[WindowSet, list[int], list[View]]]:
        """Each set that takes items of these windows: its bits for each one, and those views."""
        for windows in self.stored:
            own = [[self.views[x] for x in heirs.get(id, ()) if x in windows.ids] for id in ids]
            if any(own):
                bits = [sum(view.bit for view in views) for views in own]
                yield windows, bits, [view for views in own for view in views]

    def least_bounds(self, watermark: int) -> tuple[int, int]:
        """The least start and the least end of any row that may still be written."""
        starts, ends = [], []
        for window in self.plan.all_windows:
            shape, end = window.definition, self.set_of[window.id].first_owed(watermark)
            starts.append(window.grid.oldest(end - 1) if shape.every else end - shape.size)
            ends.append(end)
        return min(starts), min(ends)

    def incomplete(self, watermark: int) -> list[Incomplete]:
        """What rows still to come will lack."""
        gaps = self.completeness.gaps
        return [gap for id, gap in gaps if self._first_owed(id, watermark) < gap.until]

    def reconsider(self, watermark: int) -> None:
        """After `completeness` has changed."""
        self.completeness.apply()
        for key in self.plan.other_keys:
            self.inboxes[key.id].lost_to = self.completeness.windows[key.window.id]
        self._news = self.incomplete(watermark)

    def start_at(self, time: int) -> None:
        """For empty windows, which will see every event from that time on."""
        self.completeness.miss(dict.fromkeys(self.plan.outlines, time), {})
        self.completeness.apply()

    def go_quiet(self) -> None:
        """For windows that take history: nothing is journalled, and no row is wanted."""
        sink = self.plan.pipeline.sink
        for windows in self.stored:
            windows.journal = None
        # Otherwise a row depends on those before it, which must then be worked out.
        if (sink.emit == "all" and sink.on_empty == "nothing") or self.plan.other_keys:
            for gate in self._gates.values():
                gate.shut()

    def pass_rows(self, before: int) -> None:
        """Drops every row that ends before that time. No earlier event may come."""
        for windows in self.stored:
            # After a shuffle, an event waits until the watermark is past it.
            bounds = Bounds.at(before if isinstance(windows, PerEventWindows) else before - 1)
            while windows.advance(bounds, _WORK_AT_ONCE) >= _WORK_AT_ONCE:
                self._take_rows()
        self._take_rows()
        self.take_exports()

    def rewrites(self) -> Iterator[tuple[str, Rewrite]]:
        """In a rebuild: by a window's name, the rows that are to be written again."""
        for window in self.plan.all_windows:
            if self.already_written and (rewrite := self.already_written.rewrite_of(window)):
                yield window.name, rewrite

    def begin_rebuild(self, rebuild: Rebuild, place: Place | None) -> None:
        written = AlreadyWritten(rebuild, self.plan, place, self.completeness)
        self._follow(written)
        if written.needs_homes:
            homes = written.homes = self.set_of[_HOMES] = RememberedIds(self._silent_view(_HOMES))
            homes.journal, self.completeness.windows[_HOMES] = Journal(), NEVER
            self.stored.append(homes)

    def catch_up(self, bounds: Bounds) -> None:
        """Before a checkpoint, so that it records all the progress that costs no work."""
        watermark = bounds.watermark
        for windows in (windows for family in self.families for windows in family):
            if watermark > NEVER and not windows.is_due(bounds):
                windows.advance(bounds, 0)
        written = self.already_written
        if written and min(watermark, self.least_bounds(watermark)[1]) > written.rebuild.until:
            self._follow(None)

    def progress(self, id: str) -> list[Any]:
        progress = self.set_of[id].progress(self.views[id])
        return self._gates[id].furthest(progress) if id in self._gates else progress

    def resume(self, windows: WindowSet, progress: dict[View, list[Any]]) -> None:
        """The set goes on from its windows' least position, and each skips what it has written."""
        windows.resume(progress)
        if len(progress) > 1:
            stored = {self._gates[view.id]: own for view, own in progress.items()}
            least = min(gate.position_in(own) for gate, own in stored.items())
            for gate, own in stored.items():
                gate.skip_to(own if gate.position_in(own) > least else None)

    def _follow(self, written: AlreadyWritten | None) -> None:
        self.already_written = written
        for window in self.plan.all_windows:
            self._gates[window.id].follow(written)

    def _first_owed(self, id: str, watermark: int) -> int:
        end = self.set_of[id].first_owed(watermark)
        if self.already_written is None:
            return end
        own = (each for each in self.plan.all_windows if each.id == id)
        window = next(own, self.plan.windows[0])  # whose rows have another key's columns
        written = written_to(self.already_written.rebuild.written, window)
        return max(end, window.grid.end_after(written - 1) if window.definition.every else written)

    def add_counts(self, counts: Counts) -> None:
        counts.incomplete, self._news = self._news, []
        for writer in self.writers:
            if writer.written:
                counts.rows[writer.window] += writer.written
            counts.suppressed += writer.suppressed
            writer.written = writer.suppressed = 0
        for window in self.plan.all_windows:
            view = self.views[window.id]
            if view.stragglers:
                counts.stragglers[window.name] += view.stragglers
            if view.late:
                counts.late[window.name] += view.late
            view.stragglers = view.late = 0
        for windows in self.keyed:
            for name in self.plan.readings if windows.stale_readings else ():
                counts.unusable[name] += windows.stale_readings
            windows.stale_readings = 0
        for (name, is_certain), count in self._lost_steps.counts.items():
            counts.unusable[name] += count
            self.plan.advice.lost_step(name, is_certain)
        self._lost_steps.counts.clear()

    def take_exports(self) -> Exports:
        return {
            name: newest for each in self.writers for name, newest in each.take_exports().items()
        }
