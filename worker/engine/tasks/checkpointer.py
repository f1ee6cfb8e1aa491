"""Checkpoints and restores a partition's windows.

A checkpoint appends the windows' journals to the log. Segments go once the windows have moved past
them. When that is not enough, a snapshot writes every key again, a slice with each checkpoint, and
then all that came before it goes. After a window has taken another's items, one checkpoint holds
a whole snapshot, so the log never has to explain more than one change.
"""

from collections.abc import Iterator, MutableMapping
from functools import partial

from worker.engine.changing.adoption import Adoption
from worker.engine.changing.inheritance import Horizon
from worker.engine.partition_windows import PartitionWindows
from worker.engine.tasks.in_parts import PartwiseLoader
from worker.engine.tasks.older_formats import read_segment
from worker.state.log.frames import reading
from worker.state.log.head import Head
from worker.state.log.log import Journal, Records, Segment, StateLog
from worker.state.overflow import Blob
from worker.state.store.snapshot import Snapshot
from worker.windows.pane_windows import PaneWindows
from worker.windows.window import WindowSet

# A checkpoint writes this much of a snapshot, and twice as much more as its own changes.
SLICE_BYTES = 256 * 1024
SEGMENT_BYTES = 2 << 20  # from which a snapshot goes on in another
MOST_ITEMS = 4096  # in one section


class Checkpointer:
    def __init__(self, windowing: PartitionWindows, topic: str, partition: int) -> None:
        self._windowing, self._plan, self._sets = windowing, windowing.plan, windowing.stored
        self._log = StateLog(topic, partition)
        self.adoption = Adoption(windowing)
        self._is_outdated = self._rewrites = False  # the head, and the log too
        self._snapshot_from: int | None = None
        self._unwritten: dict[WindowSet, Snapshot] = {}

    def has_work(self, number: int) -> bool:
        is_under_way = self._is_outdated or self._snapshot_from is not None
        return is_under_way or self._log.is_bloated(number, self._live())

    @property
    def is_in_snapshot(self) -> bool:
        return self._snapshot_from is not None

    def begin_log(self, first_record: int) -> None:
        """For windows that were filled with no journal. No head counts until the snapshot ends."""
        self._log.first = self._log.next = first_record
        for windows in self._sets:
            windows.journal = Journal()
        self._begin_snapshot(0)

    def checkpoint(self, head: Head) -> Records:
        """Fills in the head, and gives the other records."""
        records = self._log.trim(self._done(), 0)
        is_due = self._rewrites or self._log.is_bloated(head.number, self._live())
        if self._snapshot_from is None and is_due:
            self._begin_snapshot(head.number)
        if self._live():
            records += self._write_slices(head.number)
            records += self._append_journals(head.number)
        else:
            self._discard_journals(head.number)
        if self._snapshot_from is not None and not self._unwritten:
            records += self._log.trim(self._done(), self._snapshot_from)
            self._log.snapshot_done(self._live())
            self._snapshot_from = None
        self._is_outdated = self._rewrites = False
        head.windows, head.slots = self.adoption.heads(), self._windowing.completeness.slots
        head.oldest = self._log.oldest(head.number)
        head.records = (self._log.first, self._log.next)
        return records

    def restore(
        self, head: Head, records: MutableMapping[bytes, Blob], horizon: Horizon
    ) -> Iterator[None]:
        with reading():
            adoption = self.adoption
            adoption.adopt(head, horizon)
            self._is_outdated, self._rewrites = adoption.is_change, adoption.moves_items
            loader = PartwiseLoader(self._plan.keep)
            for segment in self._log.read(
                records, *head.records, partial(read_segment, self._plan)
            ):
                yield from adoption.load(segment, loader.load)
            yield from loader.finish()
            for windows in self._sets:
                yield from windows.settle()
                # Even under an unchanged file, new rules for a zone may have moved the panes.
                if isinstance(windows, PaneWindows) and windows.has_misfits:
                    self._is_outdated = self._rewrites = True

    def _begin_snapshot(self, number: int) -> None:
        self._snapshot_from = number
        self._unwritten = {windows: windows.begin_snapshot() for windows in self._sets}

    def _live(self) -> int:
        return sum(windows.entries for windows in self._sets)

    def _done(self) -> dict[str, int]:
        return {id: windows.done for windows in self._sets for id in windows.ids}

    def _write_slices(self, number: int) -> Iterator[tuple[bytes, Blob]]:
        """Gives the records of what grew too large to wait in the journals."""
        goals = {windows: 2 * windows.journal.size + SLICE_BYTES for windows in self._unwritten}
        for windows, goal in goals.items():
            snapshot, count = self._unwritten[windows], 1
            while not snapshot.finished and (goal > 0 or self._rewrites):
                if windows.journal.size >= SEGMENT_BYTES:
                    for key, value in self._append_journals(number):
                        yield key, self._plan.keep(bytes(value or b""))
                    self._plan.make_room()
                before = windows.journal.size
                windows.snapshot(*snapshot.take(count))
                written = windows.journal.size - before
                goal -= written
                # Items can be of any size, so each section's length follows the last one's bytes.
                count = max(1, min(count * SLICE_BYTES // max(written, 1), 8 * count, MOST_ITEMS))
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
