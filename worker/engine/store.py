"""Checkpoints and restores a partition's windows.

A checkpoint appends the windows' journals to the log. Segments go once the windows have moved past
them. When that is not enough, a snapshot writes every key again, a slice with each checkpoint, and
then all that came before it goes.
"""

from collections.abc import Iterator, Mapping

from worker.engine.frames import reading
from worker.engine.head import Head, WindowHead
from worker.engine.statelog import Records, Segment, StateLog
from worker.engine.windowing import Windowing
from worker.windows.watermark import NEVER

# A checkpoint writes one slice, and as many more as outrun the changes that come with it.
SLICE_ENTRIES = 10_000


class Store:
    def __init__(self, windowing: Windowing, topic: str, partition: int) -> None:
        self._windowing, self._plan, self._windows = windowing, windowing.plan, windowing.windows
        self._log = StateLog(topic, partition)
        sink = self._plan.pipeline.sink
        self._remembers = f"{sink.emit}/{sink.on_empty}"
        self._heads = {id: WindowHead(0, NEVER, self._remembers, 0, []) for id in self._windows}
        self._snapshot_from: int | None = None
        self._unwritten: dict[str, list[str]] = {}  # the snapshot's keys, by window

    def has_work(self, number: int) -> bool:
        return self._snapshot_from is not None or self._log.is_bloated(number, self._live())

    def checkpoint(self, head: Head) -> Records:
        """Fills in the head, and gives the other records."""
        records = self._log.trim(self._done(), 0)
        if self._snapshot_from is None and self._log.is_bloated(head.number, self._live()):
            self._snapshot_from = head.number
            self._unwritten = {id: window.begin_snapshot() for id, window in self._windows.items()}
        self._write_slice()
        if self._live():
            records += self._append_journals(head.number)
        else:
            self._discard_journals(head.number)
        if self._snapshot_from is not None and not any(self._unwritten.values()):
            records += self._log.trim(self._done(), self._snapshot_from)
            self._log.snapshot_done(self._live())
            self._snapshot_from = None
        for id, window in self._windows.items():
            self._heads[id].complete_from = window.complete_from
            self._heads[id].progress = window.progress()
        head.windows, head.aggregates = self._heads, self._windowing.complete_from
        head.oldest = self._log.oldest(head.number)
        head.records = (self._log.first, self._log.next)
        return records

    def restore(self, head: Head, records: Mapping[bytes, bytes], seen: int) -> Iterator[None]:
        """Windows and aggregates that the head lacks have missed the events up to `seen`."""
        with reading():
            self._adopt(head, seen + 1)
            for segment in self._log.read(records, *head.records):
                yield from self._load(segment)
            for window in self._windows.values():
                yield from window.settle()

    def _live(self) -> int:
        return sum(window.items for window in self._windows.values())

    def _done(self) -> dict[str, int]:
        return {id: window.done for id, window in self._windows.items()}

    def _write_slice(self) -> None:
        for id, keys in self._unwritten.items():
            window = self._windows[id]
            changed = window.journal.entries if window.journal else 0
            for _ in range(1 + 4 * changed // SLICE_ENTRIES):
                window.snapshot(keys, SLICE_ENTRIES)

    def _append_journals(self, number: int) -> Records:
        segment = Segment(number, self._plan.slot_ids, 0, {}, [])
        for id, window in self._windows.items():
            journal = window.take_journal()
            if journal.sections:
                segment.entries += journal.entries
                segment.horizons[id] = journal.horizon
                segment.sections += [(id, kind, data) for kind, data in journal.sections]
        return self._log.append(segment) if segment.sections else []

    def _discard_journals(self, number: int) -> None:
        """With nothing live the snapshot is complete, and the whole log is about to go."""
        for window in self._windows.values():
            window.take_journal()
        self._snapshot_from, self._unwritten = number, {}

    def _adopt(self, head: Head, new_from: int) -> None:
        number = head.number + 1
        for id, window in self._windows.items():
            stored = head.windows.get(id)
            if stored is None:
                stored = WindowHead(number, new_from, self._remembers, number, [])
            else:
                window.resume(stored.progress)
            if stored.remembers != self._remembers:
                stored.remembers, stored.remembers_since = self._remembers, number
            self._heads[id], window.complete_from = stored, stored.complete_from
        for aggregate in self._plan.aggregates:
            self._windowing.aggregate_missed(
                aggregate.id, head.aggregates.get(aggregate.id, new_from)
            )

    def _load(self, segment: Segment) -> Iterator[None]:
        codecs = {w.id: self._plan.codec(w, segment.slots) for w in self._plan.windows}
        for id, kind, data in segment.sections:
            stored = self._heads.get(id)
            if stored is not None:
                since = stored.remembers_since if kind == "written" else stored.since
                if segment.checkpoint >= since:
                    self._windows[id].load(kind, data, codecs[id])
                    yield
