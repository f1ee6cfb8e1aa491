"""Checkpoints and restores a partition's windows.

A checkpoint appends the windows' journals to the log. Segments go once the windows have moved past
them. When that is not enough, a snapshot writes every key again, a slice with each checkpoint, and
then all that came before it goes.
"""

from collections.abc import Iterator, MutableMapping

from worker.engine.windowing import Windowing
from worker.state.frames import reading
from worker.state.head import Head, WindowHead
from worker.state.log import Records, Segment, StateLog
from worker.state.snapshot import Snapshot
from worker.times import NEVER
from worker.windows.window import WindowSet

# A checkpoint writes this much of a snapshot, and twice as much more as its own changes.
SLICE_BYTES = 256 * 1024
MOST_ITEMS = 4096  # in one section


class Checkpointer:
    def __init__(self, windowing: Windowing, topic: str, partition: int) -> None:
        self._windowing, self._plan, self._sets = windowing, windowing.plan, windowing.stored
        self._log = StateLog(topic, partition)
        sink = self._plan.pipeline.sink
        self._remembers = f"{sink.emit}/{sink.on_empty}"
        self._heads = {id: WindowHead(0, NEVER, self._remembers, 0, []) for id in windowing.views}
        self._snapshot_from: int | None = None
        self._unwritten: dict[WindowSet, Snapshot] = {}

    def has_work(self, number: int) -> bool:
        return self._snapshot_from is not None or self._log.is_bloated(number, self._live())

    def checkpoint(self, head: Head) -> Records:
        """Fills in the head, and gives the other records."""
        records = self._log.trim(self._done(), 0)
        if self._snapshot_from is None and self._log.is_bloated(head.number, self._live()):
            self._snapshot_from = head.number
            self._unwritten = {windows: windows.begin_snapshot() for windows in self._sets}
        self._write_slice()
        if self._live():
            records += self._append_journals(head.number)
        else:
            self._discard_journals(head.number)
        if self._snapshot_from is not None and not self._unwritten:
            records += self._log.trim(self._done(), self._snapshot_from)
            self._log.snapshot_done(self._live())
            self._snapshot_from = None
        for windows in self._sets:
            for view in windows.views:
                self._heads[view.id].complete_from = view.complete_from
                self._heads[view.id].progress = windows.progress(view)
        head.windows, head.aggregates = self._heads, self._windowing.complete_from
        head.oldest = self._log.oldest(head.number)
        head.records = (self._log.first, self._log.next)
        return records

    def restore(
        self, head: Head, records: MutableMapping[bytes, bytes], seen: int
    ) -> Iterator[None]:
        """Windows and aggregates that the head lacks have missed the events up to `seen`."""
        with reading():
            self._adopt(head, seen + 1)
            for segment in self._log.read(records, *head.records, self._plan.format1.segment):
                yield from self._load(segment)
            for windows in self._sets:
                yield from windows.settle()

    def _live(self) -> int:
        return sum(windows.entries for windows in self._sets)

    def _done(self) -> dict[str, int]:
        return {id: windows.done for windows in self._sets for id in windows.ids}

    def _write_slice(self) -> None:
        for windows, snapshot in list(self._unwritten.items()):
            journal, count = windows.journal, 1
            goal = 3 * journal.size + SLICE_BYTES
            while not snapshot.finished and journal.size < goal:
                before = journal.size
                windows.snapshot(*snapshot.take(count))
                # Items can be of any size, so each section's length follows the last one's bytes.
                fitting = count * SLICE_BYTES // max(journal.size - before, 1)
                count = max(1, min(fitting, 8 * count, MOST_ITEMS))
            if snapshot.finished:
                del self._unwritten[windows]

    def _append_journals(self, number: int) -> Records:
        segment = Segment(number, self._plan.slot_ids, 0, {}, [])
        for windows in self._sets:
            journal = windows.take_journal()
            if journal.sections:
                segment.entries += journal.entries
                segment.horizons |= dict.fromkeys(windows.ids, journal.horizon)
                segment.sections += journal.sections
        return self._log.append(segment) if segment.sections else []

    def _discard_journals(self, number: int) -> None:
        """With nothing live the snapshot is complete, and the whole log is about to go."""
        for windows in self._sets:
            windows.take_journal()
        self._snapshot_from, self._unwritten = number, {}

    def _adopt(self, head: Head, new_from: int) -> None:
        number = head.number + 1
        for windows in self._sets:
            if known := [view for view in windows.views if view.id in head.windows]:
                windows.resume({view: head.windows[view.id].progress for view in known})
        for id, view in self._windowing.views.items():
            stored = head.windows.get(id) or WindowHead(
                number, new_from, self._remembers, number, []
            )
            if stored.remembers != self._remembers:
                stored.remembers, stored.remembers_since = self._remembers, number
            self._heads[id], view.complete_from = stored, stored.complete_from
        for aggregate in self._plan.aggregates:
            self._windowing.aggregate_missed(
                aggregate.id, head.aggregates.get(aggregate.id, new_from)
            )

    def _load(self, segment: Segment) -> Iterator[None]:
        for ids, kind, data in segment.sections:
            own = [id if self._is_own(id, kind, segment.checkpoint) else "" for id in ids]
            for windows, views in self._windowing.sharing(own):
                windows.load(kind, data, segment.slots, views)
                yield

    def _is_own(self, id: str, kind: str, checkpoint: int) -> bool:
        """A window that was removed and put back has no use for what it stored before."""
        stored = self._heads.get(id)
        if stored is None:
            return False
        return checkpoint >= (stored.remembers_since if kind == "written" else stored.since)
