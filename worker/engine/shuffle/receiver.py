"""Regrouping, the second half: a Receiver windows one share of the keys."""

from collections.abc import Container, Iterable, Iterator, Mapping, MutableMapping, Sequence

from worker.base.time_bounds import FOREVER, NEVER
from worker.engine.changing.inheritance import Horizon, find_donor
from worker.engine.messages import Counts, DeadLetter, Outgoing, Place
from worker.engine.partition_windows import PartitionWindows
from worker.engine.plan.plan import Plan
from worker.engine.records import Record
from worker.engine.shuffle.backlogs import Backlogs
from worker.engine.shuffle.frontier import Frontier
from worker.engine.shuffle.held_parcels import Held, HeldParcels, KeyEvents
from worker.engine.shuffle.parcels import Parcels
from worker.engine.shuffle.unfolded import Receiving
from worker.engine.tasks.checkpointer import Checkpointer
from worker.engine.tasks.task import Task
from worker.pipeline.model import Window, key_name
from worker.state.batch import Batch
from worker.state.log.codec import Codec
from worker.state.log.frames import reading
from worker.state.log.head import Head, WindowHead, check_identity
from worker.state.log.outline import Outline
from worker.state.log.parcel import RETURNED, Mail, Parcel
from worker.state.log.sources import bits_of, listed, places_in
from worker.state.overflow import Blob
from worker.windows.per_event.at_once import AtOnce
from worker.windows.time.bounds import Bounds
from worker.windows.view import View
from worker.windows.window import Late, WindowSet


def _patience(window: Window) -> int:
    return FOREVER if window.at_once else window.size


def _keys_without_heirs(outlines: Mapping[str, Outline], donors: Container[str]) -> set[str]:
    return {outline.key for id, outline in outlines.items() if outline.key and id not in donors}


class Receiver(Task):
    """A parcel that brings only a watermark is no reason for a checkpoint: it can be read again."""

    windowing: PartitionWindows
    reads_source = False

    def __init__(
        self, plan: Plan, topic: str, partition: int, now: int, durable: bool = True
    ) -> None:
        super().__init__(plan, topic, partition)
        self.windowing = PartitionWindows(plan, shuffled=True, durable=durable)
        self.checkpointer = Checkpointer(self.windowing, topic, partition) if durable else None
        self._admission = Receiving(plan, self.windowing)
        self._frontier = Frontier(plan.pipeline.time.patience)
        self._backlogs = Backlogs(plan.pipeline.time.patience, now)
        self._began_at, self._has_caught_up = now, False
        self._parcels = Parcels(plan, repeats=bool(plan.other_keys))
        self._held = HeldParcels(plan)
        self._lost_keys: set[str] = set()  # whose events were dropped, as all have yet to hear
        self._position, self._is_held = -1, False
        self._seen, self._seen_when_asked = NEVER, FOREVER
        self._counts = Counts()
        # An event that is too late for all windows is reported once, by the one that waits longest.
        self._reporter = max(plan.windows, key=lambda each: _patience(each.definition))

    @property
    def offset(self) -> int:
        """Unfinished and held parcels, and replies, are not stored but read again."""
        replies = (inbox.offset for inbox in self.windowing.inboxes.values())
        return min([self._position, self._held.offset, *self._parcels.unfinished, *replies])

    @property
    def keys_behind(self) -> dict[str, int]:
        if not self.plan.other_keys:
            return {}
        bounds, pipeline = self.bounds, self.plan.pipeline
        now = self._seen if self.plan.has_at_once else bounds.due
        behind = {key: now - turn for key, turn in self.windowing.awaited_keys(bounds).items()}
        if first := self._held.first:
            behind[key_name(pipeline.key)] = self._seen - first.seen
        return {key: max(0, by) for key, by in behind.items()}

    @property
    def bounds(self) -> Bounds:
        bounds = self._frontier.bounds
        if self.plan.has_at_once and bounds.watermark != FOREVER:
            return bounds._replace(backlog=self._backlogs.bound(self._frontier.known))
        return bounds

    @property
    def is_waiting(self) -> bool:
        return self._frontier.is_waiting

    def stop_waiting(self) -> None:
        self._frontier.stop_waiting()
        self._report_given_up("the state kept for them has grown by a tenth of --max-memory")

    def expect(self, sources: Iterable[Place]) -> None:
        self._frontier.expect(bits_of(sources, self.plan.identity["source.topic"]))

    def hold_back(self) -> None:
        """For sources that can't be known beforehand: rows then wait until it is finished."""
        self._is_held = True

    def take_history(self, parcels: Iterable[tuple[Parcel, int]], until: int) -> None:
        """For a new task. Each parcel comes with a time that no later event is before."""
        self.windowing.go_quiet()
        if self._admission.scatter:
            self._admission.scatter.asks = False
        for parcel, reached in parcels:
            for windows, batch, _ in self._absorb(parcel, -1, False):
                self._screen(windows, batch, (), "items", -1)
            self._pass_rows(min(reached, until))
        self._pass_rows(until)
        self._seen = until - 1

    def _pass_rows(self, before: int) -> None:
        self.windowing.pass_rows(before)
        self._frontier.bounds = Bounds.at(before - 1)

    def feed(self, records: Iterable[Record], now: int) -> None:
        self.windowing.finish_early_rows(self._reached())
        for record in records:
            offset = record.offset
            if parcel := self._parcels.take(record.value() or b"", offset):
                with reading():
                    check_identity(parcel.identity, self.plan.identity)
                    self._take(parcel, offset, record.timestamp() or now, now)
            self.skip_to(offset + 1)
        self.windowing.tidy_replies()
        self._report_given_up("the others have gone on for an hour")

    def _take(self, parcel: Parcel, offset: int, sent_at: int, now: int) -> None:
        began_at, is_repeat = self._parcels.began_at, self._parcels.is_repeat
        has_items = any(section.data for section in parcel.sections)
        if (parcel.claims or has_items) and offset >= self._held.released_to:
            shares = self._absorb(parcel, offset, is_repeat)
            self._held.add(Held(shares, parcel.claims, parcel.seen, began_at, offset, sent_at, now))
        for mail in parcel.mail:
            if mail.key in self.windowing.inboxes:
                self._open(mail, began_at, offset, is_repeat)
        for _, key, batch in self._admission.take_verdicts() if self.windowing.is_alone else ():
            assert batch is not None
            self._held.verdicts[key].receive(batch, offset, offset)
        for key, inbox in self.windowing.inboxes.items():
            self._held.verdicts[key].lost_to = inbox.lost_to
        for held in self._held.release():
            for windows, batch, _ in held.shares:
                self._changed = True
                self._screen(windows, batch, (), "items", held.ended_at)
            self._hear(held)

    def _open(self, mail: Mail, began_at: int, offset: int, is_repeat: bool) -> None:
        inbox = (self._held.verdicts if mail.kind == "verdict" else self.windowing.inboxes)[
            mail.key
        ]
        written = self.windowing.already_written
        moved_to = max(self._reached(), written.watermark if written else NEVER)
        if mail.kind == "reply":
            replies = Codec(inbox.items).decode(mail.data, mail.slots)
            self.windowing.receive(mail.key, replies, began_at, moved_to)
        elif mail.kind == "verdict":
            inbox.receive(Codec(inbox.items).decode(mail.data, mail.slots), began_at, offset)
        elif not is_repeat:
            window = next(key.window for key in self.plan.other_keys if key.id == mail.key)
            if self.windowing.completeness.miss({window.id: max(self._seen, moved_to) + 1}, {}):
                self._changed = True
                self.windowing.reconsider(self._reached())

    def tick(self, now: int) -> None:
        self._has_caught_up = True
        now = first.read_at if (first := self._held.first) else now
        self._frontier.tick(now)
        if self.plan.has_at_once:
            stuck, unowned = self._backlogs.tick(self._frontier.known, now)
            outcome = "at_once rows no longer wait for them, and may lack their events."
            self._warn(stuck, f"have not got on with their backlog for a minute. {outcome}")
            self._warn(unowned, f"have had no worker for a minute. {outcome}")

    def disturb(self, now: int) -> None:
        self._frontier.disturb(now)
        self._backlogs.disturb(now)

    def skip_to(self, offset: int) -> None:
        self._position = max(self._position, offset)

    def open_to_questions(self) -> tuple[PartitionWindows | None, int]:
        windowing, time = super().open_to_questions()
        return windowing, self._seen if time == NEVER else time

    def shows_all_fed(self) -> bool:
        """An `at_once` event is in no answer while it waits for other sources' backlogs."""
        self._seen_when_asked = min(self._seen_when_asked, self._seen)
        at_once = (each for each in self.windowing.keyed if isinstance(each, AtOnce))
        return all(each.first_in_backlog() > self._seen_when_asked for each in at_once)

    def finish(self) -> None:
        self._frontier.finish()

    def _hear(self, parcel: Held) -> None:
        if self._is_held:
            return
        sent_at, now = parcel.sent_at, parcel.read_at
        self._frontier.hear(parcel.claims, now)
        # What was said before a restore may be long out of date.
        said_at = now if self._has_caught_up else min(sent_at, now)
        for claim in parcel.claims if self.plan.has_at_once else ():
            self._backlogs.hear(claim, said_at, now)

    def _report_given_up(self, why: str) -> None:
        if sources := self._frontier.take_given_up():
            self._changed = True
            outcome = "Events that they bring for rows already written will be late."
            self._warn(sources, f"are quiet, and are no longer waited for: {why}. {outcome}")

    def _warn(self, sources: int, problem: str) -> None:
        if sources:
            places = listed(places_in(sources, self.plan.identity["source.topic"]))
            self.plan.advice.tell(f"these source partitions ({places}) {problem}")

    def _absorb(self, parcel: Parcel, offset: int, is_repeat: bool) -> list[KeyEvents]:
        """Gives the events of other keys. The sender may run another version of the pipeline."""
        self._seen = max(self._seen, parcel.seen)
        heirs, shares = self._heirs(parcel), []
        if (written := self.windowing.already_written) and not is_repeat:
            for topic, partition, keys in parcel.homes:
                written.note_home((topic, partition), keys)
        for section in (each for each in parcel.sections if each.data):
            self._changed = True
            self._lost_keys |= _keys_without_heirs(parcel.outlines, heirs)
            for windows, bits, views in self.windowing.heirs_of(section.windows, heirs):
                outline = self.plan.outlines[windows.ids[0]]
                if outline.key or not is_repeat:
                    batch = windows.read(section.data, parcel.slots, bits)
                if outline.key:
                    is_judged = section.kind != RETURNED
                    verdicts = None if is_judged else self._held.verdicts[outline.key]
                    shares.append(KeyEvents(windows, batch, verdicts))
                elif not is_repeat:
                    self._screen(windows, batch, views, section.kind, offset)
            if not (section.windows or is_repeat):
                self._admit(section.data, parcel.slots, offset)
        return shares

    def _heirs(self, parcel: Parcel) -> dict[str, list[str]]:
        """Which of our windows take each of the sender's, whose pipeline file may be another."""
        # Clamping here can move a parcel's events up to this partition's watermark.
        seen = max(parcel.seen, self._reached())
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
            self.windowing.reconsider(self._reached())
        return heirs

    def _admit(self, data: bytes, slots: list[str], offset: int) -> None:
        late: dict[str, int] = {}
        self._post(self._admission.admit_all(data, slots, self._reached(), late))
        self._report(late, offset)

    def _screen(
        self, windows: WindowSet, batch: Batch, views: Sequence[View], kind: str, offset: int
    ) -> None:
        clamp, written = self.plan.pipeline.time.late == "clamp", self.windowing.already_written
        is_news = written is not None and kind == RETURNED
        watermark = max(self._reached(), written.watermark if written and is_news else NEVER)
        late: Late = {view: {} for view in views}
        self.windowing.absorb(windows, windows.screen(batch, watermark, clamp, late), is_news)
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
        head.clock, head.taken_to = [self._reached(), self._seen], self._parcels.taken_to
        if self.plan.other_keys:
            head.released_to = self._held.released_to
        self._frontier.save(head)
        return []

    def _take_mail(self) -> list[Outgoing]:
        lost, self._lost_keys = self._lost_keys, set()
        notices = [Outgoing("lost", key, None) for key in sorted(lost)]
        return [*self.windowing.take_replies(), *self._admission.take_verdicts(), *notices]

    def restore(self, records: MutableMapping[bytes, Blob]) -> Iterator[None]:
        yield from super().restore(records)
        assert self.checkpointer
        adoption = self.checkpointer.adoption
        outlines = {id: each.outline for id, each in adoption.stored.items() if each.outline}
        self._lost_keys = _keys_without_heirs(outlines, set(adoption.donors.values()))

    def _load(self, head: Head) -> Horizon:
        self._position, self._parcels.taken_to = head.offset, head.taken_to
        self._held.released_to = head.taken_to if head.released_to is None else head.released_to
        watermark, self._seen = head.clock
        self._frontier.load(head, watermark, self._began_at)
        seen = max(self._seen, watermark)
        return Horizon(seen, seen, True)
