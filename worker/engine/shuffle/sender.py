"""Regrouping, the first half: Senders fold source partitions, and a Shuffler ships the result."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from worker.base.time_bounds import FOREVER, NEVER
from worker.engine.changing.inheritance import Horizon
from worker.engine.messages import Outgoing, Place
from worker.engine.plan.plan import Plan
from worker.engine.plan.routing import owner_of, split
from worker.engine.records import Records
from worker.engine.shuffle.claiming import (
    UNHURRIED_MS,
    Standing,
    gather,
    is_worth_telling,
    makes_rows_due,
)
from worker.engine.shuffle.unfolded import Forwarding, name_records_once
from worker.engine.tasks.source_task import SourceTask
from worker.engine.tasks.task import Task
from worker.state.batch import Batch
from worker.state.log.codec import Codec
from worker.state.log.head import Head
from worker.state.log.log import Section
from worker.state.log.parcel import RETURNED, Mail, MailKind, Parcel, encode_parcel
from worker.state.log.sources import bits_of
from worker.state.log.stops import Rebuild
from worker.windows.time.bounds import Bounds

# The clock's bound moves all the time, and each move that is passed on costs a checkpoint.
IDLE_STEP_MS = 500


class Sender(SourceTask):
    """Rows may go on without a quiet source. So when it returns, only the owners can judge its
    events, and it ships them unfolded until it has caught up."""

    sends = True

    def __init__(self, plan: Plan, topic: str, partition: int, now: int) -> None:
        self._forwarding = Forwarding(plan, topic, partition)
        super().__init__(self._forwarding, topic, partition, now)
        bit = bits_of([(topic, partition)], plan.identity["source.topic"])
        self.sealed, self.seen = Standing(bit), NEVER  # as of the last checkpoint
        self.tells_keys = False  # the owners need to know which source a key is from
        self._has_backlog = False
        self._caught_up_at = FOREVER

    @property
    def dirty(self) -> bool:
        old, new = self.sealed.due, self.bounds.due
        if self._changed or new < old:
            return True
        is_step = new - old >= IDLE_STEP_MS
        return is_step and (new - old >= UNHURRIED_MS or makes_rows_due(self.plan, old, new))

    @property
    def is_back(self) -> bool:
        """Whether its last checkpoint says so, and it has yet to hear how far it must catch up."""
        is_unaware = self._forwarding.is_returning and self._caught_up_at == FOREVER
        return is_unaware and not (self.sealed.is_quiet or self._is_passed())

    @property
    def reach(self) -> int:
        """Whatever this source has done, an event from this time on can still count in full."""
        sink = self.plan.pipeline.sink
        if sink.rewrites or self.seen == NEVER:
            return self.sealed.watermark
        return (
            max(each.grid.first_whole(self.seen + 1) for each in self.plan.windows) + sink.fill_for
        )

    def begin_return(self) -> None:
        self._forwarding.is_returning, self._caught_up_at = True, FOREVER

    def catch_up_to(self, watermark: int) -> None:
        self._caught_up_at = watermark

    def note_backlog(self, has_backlog: bool) -> None:
        if self.plan.has_at_once and has_backlog != self._has_backlog:
            self._has_backlog, self._changed = has_backlog, True

    def tick(self, now: int) -> None:
        super().tick(now)
        if self._is_passed():
            self.begin_return()

    def follow(self, bounds: Bounds) -> None:
        super().follow(bounds)
        if self._is_passed():
            self.begin_return()

    def _feed(self, records: Records, now: int) -> None:
        rebuild = self.rebuild
        is_passed = rebuild and self.offset >= rebuild.news_from and self._is_behind(rebuild)
        if records and is_passed and not self._forwarding.is_returning:
            self.begin_return()
        super()._feed(records, now)

    def _needs(self, rebuild: Rebuild) -> bool:
        return self._is_behind(rebuild) or super()._needs(rebuild)

    def _is_behind(self, rebuild: Rebuild) -> bool:
        """Whether rows had gone further before the rebuild than this source has come."""
        return self._reached() < rebuild.passed_to

    def _is_passed(self) -> bool:
        """Whether the owners may be going on without it."""
        watermark = self.source.watermark
        is_final = watermark.clock_bound > watermark.value and not self.plan.pipeline.sink.rewrites
        return bool(watermark.is_quiet or is_final)

    def _seal(self) -> None:
        watermark, bounds = self.source.watermark, self.bounds
        read_to = max(watermark.read_to, bounds.watermark) if self.plan.has_at_once else NEVER
        state = watermark.is_quiet, read_to, self._has_backlog
        self.sealed = Standing(self.sealed.sources, bounds.watermark, bounds.due, *state)
        self.seen = watermark.seen()

    def _save(self, head: Head) -> list[Batch]:
        super()._save(head)
        written = self.rebuild.written if self.rebuild else []
        self.tells_keys = any(each.by == "home" for each in written)
        self._seal()
        if self._reached() >= self._caught_up_at:
            self._forwarding.is_returning = False
        head.is_returning = self._forwarding.is_returning
        return self._forwarding.take_all()

    def _load(self, head: Head) -> Horizon:
        horizon = super()._load(head)
        self._forwarding.is_returning = head.is_returning or head.left_out
        self._seal()
        return horizon


@dataclass(frozen=True, slots=True)
class Shipment:
    """A worker's shuffle records for one transaction, which must hold the sender's offset."""

    sender: Place
    records: list[tuple[int, bytes]]  # partition and value
    told_all: tuple[list[Standing], int] | None  # what every partition hears, and when


class Shuffler:
    """One for each worker. A transaction has at most one parcel for each shuffle partition.

    Those that get no events get a parcel only when the worker has news for all of them.
    """

    def __init__(self, plan: Plan, targets: int) -> None:
        self._plan, self._targets = plan, targets
        self._codecs = [Codec(store.items) for store in plan.shipped]
        for store, codec in zip(plan.shipped, self._codecs, strict=True):
            codec.among = plan.slot_ids if store.is_branch else None
        self._told: list[Standing] = []
        self._told_at = NEVER

    def pack(
        self,
        tasks: Iterable[Task],
        folded: Mapping[Place, list[Batch]],
        now: int,
        mail: Mapping[Place, list[Outgoing]] | None = None,
    ) -> Shipment | None:
        """`folded` and `mail` are from all of these tasks' checkpoints that are uncommitted."""
        plan, senders = self._plan, [task for task in tasks if isinstance(task, Sender)]
        news = gather(each.sealed for each in senders)
        to_all = is_worth_telling(plan, self._told, news, abs(now - self._told_at), self._targets)
        shares = self.share_out(folded.values())
        posted = self._post(each for own in (mail or {}).values() for each in own)
        targets = range(self._targets) if to_all else sorted(set(posted).union(*shares))
        if not (targets and (senders or mail)):
            return None
        claims = [each.claim(plan.has_at_once) for each in news]
        seen = max((each.seen for each in senders), default=NEVER)
        sender = [*folded, *(mail or ()), *((each.topic, each.partition) for each in senders)][0]
        homes = self._homes(senders, folded)
        for batch in shares[-1].values() if plan.stride > 1 else ():
            name_records_once(batch)

        def encode(target: int) -> list[bytes]:
            parcel = self.parcel(shares, target, seen)
            parcel.claims, parcel.homes = claims, homes.get(target, [])
            parcel.mail = posted.get(target, [])
            return encode_parcel(parcel, sender)

        records = [(target, record) for target in targets for record in encode(target)]
        return Shipment(sender, records, (news, now) if to_all else None)

    def share_out(self, folded: Iterable[list[Batch]]) -> list[dict[int, Batch]]:
        """For each store that the plan ships, the items of each target that has some."""
        together = zip(*folded, strict=True)
        shares = [split(each, self._targets, self._plan.owner_part) for each in together]
        return shares or [{} for _ in self._codecs]

    def parcel(self, shares: list[dict[int, Batch]], target: int, seen: int) -> Parcel:
        plan = self._plan
        parts = zip(plan.shipped, plan.shipped_kinds, self._codecs, shares, strict=True)
        sections = [
            Section(store.ids, kind, codec.encode(share[target]) if target in share else b"")
            for store, kind, codec, share in parts
            if target in share or (store.ids and kind != RETURNED)
        ]
        slots = [slot.id for slot in plan.unfolded.items.slots]
        return Parcel(plan.identity, [], seen, slots, sections, plan.outlines)

    def settle(self, shipment: Shipment) -> None:
        """The shipment has been committed."""
        if shipment.told_all:
            self._told, self._told_at = shipment.told_all

    def _post(self, mail: Iterable[Outgoing]) -> dict[int, list[Mail]]:
        together: dict[tuple[MailKind, str], list[Batch]] = {}
        for kind, key, batch in mail:
            together.setdefault((kind, key), []).extend([] if batch is None else [batch])
        posted: dict[int, list[Mail]] = {}
        for (kind, key), batches in together.items():
            for target in () if batches else range(self._targets):
                posted.setdefault(target, []).append(Mail(kind, key, [], b""))
            for target, share in split(tuple(batches), self._targets, None).items():
                slots, data = (
                    [slot.id for slot in share.items.slots],
                    Codec(share.items).encode(share),
                )
                posted.setdefault(target, []).append(Mail(kind, key, slots, data))
        return posted

    def _homes(
        self, senders: Sequence[Sender], folded: Mapping[Place, list[Batch]]
    ) -> dict[int, list[tuple[str, int, list[str]]]]:
        """By target, the keys of each source that is to tell them."""
        homes: dict[int, list[tuple[str, int, list[str]]]] = {}
        for place in ((each.topic, each.partition) for each in senders if each.tells_keys):
            batches = zip(self._plan.shipped, folded.get(place, ()), strict=False)
            by_target: dict[int, list[str]] = {}
            for key in {
                key
                for store, batch in batches
                if not store.is_branch
                for key in batch.keys.listed()
            }:
                target = owner_of(key, self._targets, self._plan.owner_part)
                by_target.setdefault(target, []).append(key)
            for target, keys in by_target.items():
                homes.setdefault(target, []).append((*place, keys))
        return homes
