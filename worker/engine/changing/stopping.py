"""Reads from a partition's last head where its rows had stopped, and which it still owed."""

from collections.abc import Iterable, Mapping
from functools import partial
from itertools import accumulate
from typing import Any

from worker.base.message_pack import unpack
from worker.base.time_bounds import FOREVER, NEVER
from worker.engine.changing.inheritance import next_end_of
from worker.engine.messages import Place
from worker.engine.plan.plan import Plan
from worker.engine.rows.already_written import last_written, runs_in, source_of
from worker.sliding.items import arrival_columns, first_row_column
from worker.state.log.head import Head
from worker.state.log.outline import Outline
from worker.state.log.parcel import RETURNED, Parcel
from worker.state.log.steps import read_progress
from worker.state.log.stops import Mark, Position, Stop
from worker.state.store.turns import overtaken_in
from worker.windows.per_event.at_once import waiting_from
from worker.windows.stepped.ends import Ends


class AtRest:
    """`sources` has the heads of all source partitions, and `parcels` what it had yet to take."""

    def __init__(
        self,
        plan: Plan,
        place: Place,
        head: Head,
        sources: Mapping[Place, Head],
        parcels: Iterable[Parcel],
    ) -> None:
        self._plan, self._head = plan, head
        self._source = place if place in sources else None
        self._watermark = NEVER if head.watermark is None else head.watermark
        own = {place: head} if self._source else sources
        self._unread = {at: each.offset for at, each in own.items()}
        # By label and kind of section: the first row of any pane in the parcels.
        self._unread_from: dict[tuple[str, str], int] = {}
        for parcel in parcels:
            self._note_unread(parcel)
        marks: dict[str, Mark] = {}
        self.owed: dict[str, int] = {}  # by label: from which end rows were to be written again
        for id, window in head.windows.items():
            if (outline := window.outline or plan.outlines.get(id)) and not outline.key:
                mark = marks[outline.label] = self._mark(outline, window.progress)
                new_label = plan.outlines.get(id, outline).label
                marks.setdefault(new_label, mark)
                if outline.every:
                    first = self._owed_from(outline, window.progress, mark)
                    self.owed |= dict.fromkeys((outline.label, new_label), first)
        written = head.rebuild.written if head.rebuild else []
        before = next((each.stops[0] for each in written if each.by == "only"), None)
        unread = {f"{topic}/{number}": at for (topic, number), at in self._unread.items()}
        self.stop = Stop(*place, self._watermark, marks, unread, before)

    def _note_unread(self, parcel: Parcel) -> None:
        for section in parcel.sections:
            outlines = [parcel.outlines.get(id) for id in section.windows]
            if not section.data or any(each is None or each.key for each in outlines):
                continue
            columns = unpack(section.data)[1]
            if labels := [each.label for each in outlines if each and each.every]:
                first = min(accumulate(first_row_column(columns)), default=FOREVER)
                for name in ((label, section.kind) for label in labels):
                    self._unread_from[name] = min(first, self._unread_from.get(name, first))
                continue
            for event in zip(*map(accumulate, arrival_columns(columns)), strict=True):
                topic, partition, offset, _ = self._position(*event)
                self._unread[topic, partition] = min(
                    offset, self._unread.get((topic, partition), 0)
                )

    def _position(self, origin: int, arrival: int) -> Position:
        source = self._source or source_of(origin, self._head.identity["source.topic"])
        return *source, *divmod(arrival, self._head.stride)

    def _mark(self, outline: Outline, progress: list[Any]) -> Mark:
        if outline.every:
            return _stepped_mark(outline, progress, self._watermark)
        if outline.at_once:
            waiting = [(self._position(*each), NEVER) for each in waiting_from(progress).items()]
            # The rows of a backlog end where its window had come to, or later.
            return Mark(progress[0] if waiting else self._watermark, at_once=True, waiting=waiting)
        waiting = [(self._position(*event), since) for *event, since in overtaken_in(progress)]
        mark = partial(Mark, waiting=waiting)
        time, *event = progress[1]
        if outline.kind == "session":
            if time == NEVER:
                return mark(NEVER)
            time, done = time + outline.size, self._watermark
        elif time < (done := progress[0]):
            return mark(done - 1)
        return mark(time, self._position(*event), done=done if done < time else None)

    def _owed_from(self, outline: Outline, progress: list[Any], mark: Mark) -> int:
        own = read_progress(progress)
        rebuild, label = self._head.rebuild, outline.label
        written = rebuild.written if rebuild else []
        folded, returned = (self._unread_from.get((label, x), FOREVER) for x in ("items", RETURNED))
        # Other folded panes can be in rows from before a rebuild only by being read again.
        first = min(own.owed_from, returned, folded if folded <= mark.time else FOREVER)
        if outline.revise:
            marks = [mark, *(run.mark(label) for run in runs_in(written))]
            is_early = any(each.done is not None for each in marks)
            # Otherwise stragglers are stragglers again, and revise their own rows.
            first = min(first, folded) if is_early or self._plan.pipeline.time.patience else FOREVER
        if rebuild and label in rebuild.rewrites:
            first = min(first, max(rebuild.rewrites[label], own.passed + 1))
        return first if first <= max(mark.time, last_written(written, label)) else FOREVER


def _stepped_mark(outline: Outline, progress: list[Any], watermark: int) -> Mark:
    next_end = next_end_of(outline, progress[0])
    own = read_progress(progress)
    time, (done, in_hand, _) = own.passed if own.last_key is None else next_end, own.step
    if done >= own.passed and (own.last_key is None or time <= watermark):
        return Mark(time, own.last_key)
    closed = Ends(own.closed)
    if in_hand != NEVER:
        closed.add(in_hand, in_hand)
    resumes = None if own.next_key is None else (in_hand, own.next_key)
    return Mark(time, own.last_key, done=done, closed=closed.save(), resumes=resumes)
