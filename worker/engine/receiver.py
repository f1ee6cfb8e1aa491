"""Regrouping, the second half: a Receiver windows one share of the keys."""

from collections.abc import Iterable, Sequence

from worker.engine.checkpointer import Checkpointer
from worker.engine.inheritance import Horizon, find_donor
from worker.engine.messages import Counts, DeadLetter, Place
from worker.engine.parcels import Parcels
from worker.engine.plan import Plan
from worker.engine.records import Record
from worker.engine.task import Task
from worker.engine.unfolded import Receiving
from worker.engine.windowing import Windowing
from worker.pipeline.model import Window
from worker.state.batch import Batch
from worker.state.frames import reading
from worker.state.frontier import Frontier, bits_of
from worker.state.head import Head, WindowHead, check_identity
from worker.state.parcel import Parcel
from worker.times import FOREVER, NEVER
from worker.windows.bounds import Bounds
from worker.windows.view import View
from worker.windows.window import Late, WindowSet


def _patience(window: Window) -> int:
    return FOREVER if window.at_once else 0 if window.kind == "event" else window.size


class Receiver(Task):
    """A parcel that brings only a watermark is no reason for a checkpoint: it can be read again."""

    windowing: Windowing
    reads_source = False

    def __init__(
        self, plan: Plan, topic: str, partition: int, now: int, durable: bool = True
    ) -> None:
        super().__init__(plan, topic, partition)
        self.windowing = Windowing(plan, shuffled=True, durable=durable)
        self.checkpointer = Checkpointer(self.windowing, topic, partition) if durable else None
        self._admission = Receiving(plan, self.windowing)
        self._frontier = Frontier()
        self._parcels = Parcels(plan.format1)
        self._position, self._is_held = -1, False
        self._watermark = self._seen = NEVER
        self._counts = Counts()
        # An event that is too late for all windows is reported once, by the one that waits longest.
        self._reporter = max(plan.windows, key=lambda each: _patience(each.definition))

    @property
    def offset(self) -> int:
        """Pieces of an unfinished parcel are not stored, but read again."""
        return min([self._position, *self._parcels.unfinished])

    @property
    def bounds(self) -> Bounds:
        return Bounds.at(self._watermark)

    def expect(self, sources: Iterable[Place]) -> None:
        self._frontier.expect(bits_of(sources, self.plan.identity["source.topic"]))

    def hold_back(self) -> None:
        """For sources that can't be known beforehand: rows then wait until it is finished."""
        self._is_held = True

    def feed(self, records: list[Record], now: int) -> None:
        for record in records:
            offset = record.offset
            if parcel := self._parcels.take(record.value() or b"", offset):
                with reading():
                    self._take(parcel, offset)
            self.skip_to(offset + 1)

    def skip_to(self, offset: int) -> None:
        self._position = max(self._position, offset)

    def open_to_questions(self) -> tuple[Windowing | None, int]:
        windowing, time = super().open_to_questions()
        return windowing, self._seen if time == NEVER else time

    def finish(self) -> None:
        self._watermark = FOREVER

    def _take(self, parcel: Parcel, offset: int) -> None:
        check_identity(parcel.identity, self.plan.identity)
        self._absorb(parcel, offset)
        for claim in () if self._is_held else parcel.claims:
            self._frontier.hear(claim)
        self._watermark = max(self._watermark, self._frontier.least)

    def _absorb(self, parcel: Parcel, offset: int) -> None:
        """The sender may run another version of the pipeline, which lacks parts of this one."""
        self._seen = max(self._seen, parcel.seen)
        heirs = self._heirs(parcel)
        for topic, partition, keys in parcel.homes if self.windowing.mute else ():
            self.windowing.mute.note_home((topic, partition), keys)  # type: ignore[union-attr]
        for section in (each for each in parcel.sections if each.data):
            self._changed = True
            for windows, bits, views in self.windowing.heirs_of(section.windows, heirs):
                self._screen(windows, windows.read(section.data, parcel.slots, bits), views, offset)
            if not section.windows:
                self._admit(section.data, parcel.slots, offset)

    def _heirs(self, parcel: Parcel) -> dict[str, list[str]]:
        """Which of our windows take each of the sender's, whose pipeline file may be another."""
        # Clamping here can move a parcel's events up to this partition's watermark.
        seen = max(parcel.seen, self._watermark)
        ids = [*parcel.outlines] or [id for section in parcel.sections for id in section.windows]
        donors = {id: WindowHead(0, NEVER, "", 0, [], parcel.outlines.get(id)) for id in ids}
        heirs: dict[str, list[str]] = {}
        missed = {}
        for id, outline in self.plan.outlines.items():
            found = find_donor(id, outline, donors, Horizon(seen, seen, False))
            missed[id] = found.complete_from if found else seen + 1
            heirs.setdefault(found.donor if found else "", []).append(id)
        slots = dict.fromkeys(set(self.plan.slot_ids) - set(parcel.slots), seen + 1)
        if self.windowing.completeness.miss(missed, slots):
            self.windowing.reconsider(self._watermark)
        return heirs

    def _admit(self, data: bytes, slots: list[str], offset: int) -> None:
        late: dict[str, int] = {}
        self._admission.catch_up(self._watermark)
        self._post(self._admission.admit_all(data, slots, late))
        self._report(late, offset)
        sets = [windows for family in self.windowing.families for windows in family]
        for windows, batch in zip(sets, self._admission.take_all(), strict=True):
            self._screen(windows, batch, windows.views, offset)

    def _screen(self, windows: WindowSet, batch: Batch, views: Sequence[View], offset: int) -> None:
        clamp = self.plan.pipeline.time.late == "clamp"
        late: Late = {view: {} for view in views}
        windows.absorb(windows.screen(batch, self._watermark, clamp, late))
        for planned in self.plan.windows:
            if counts := late.get(self.windowing.views[planned.id]):
                self._counts.late[planned.name] += sum(counts.values())
                if planned is self._reporter and not clamp:
                    self._report(counts, offset)

    def _report(self, late: dict[str, int], offset: int) -> None:
        for key, count in late.items():
            detail = f"{count} of this key's events came after their windows were written"
            value = b'{"count":%d}' % count
            place = self.topic, self.partition, offset
            self._post([DeadLetter("late", detail, key.encode(), value, *place)])

    def _post(self, late: list[DeadLetter]) -> None:
        self._dead_letters += late
        self._counts.dead_letters.update(letter.reason for letter in late)

    def _take_input_counts(self) -> Counts:
        counts, self._counts = self._counts, Counts()
        self._admission.add_counts(counts)
        return counts

    def _save(self, head: Head) -> list[Batch]:
        head.clock = [self._watermark, self._seen]
        head.claims, head.taken_to = self._frontier.save(), self._parcels.taken_to
        return []

    def _load(self, head: Head) -> Horizon:
        self._position, self._parcels.taken_to = head.offset, head.taken_to
        self._watermark, self._seen = head.clock
        self._frontier.load(head.claims)
        seen = max(self._seen, self._watermark)
        return Horizon(seen, seen, True)
