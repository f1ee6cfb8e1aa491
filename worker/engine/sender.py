"""Regrouping, the first half: Senders fold source partitions, and a Shuffler ships the result."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from worker.engine.admission import Admission
from worker.engine.inheritance import Horizon
from worker.engine.messages import Place
from worker.engine.plan import Plan
from worker.engine.routing import owner_of, split
from worker.engine.source_task import SourceTask
from worker.engine.task import Task
from worker.engine.unfolded import Forwarding
from worker.state.batch import Batch
from worker.state.codec import Codec
from worker.state.frontier import Claim, bits_of, packed
from worker.state.head import Head
from worker.state.log import Section
from worker.state.parcel import Parcel, encode_parcel
from worker.times import FOREVER, NEVER

# A watermark that makes no row due is passed on this seldom, for the metrics' sake.
UNHURRIED_MS = 5_000
# An idle watermark moves all the time, and each move that is passed on costs a checkpoint.
IDLE_STEP_MS = 500
# News for every shuffle partition costs a record for each, so a wide topic gets it less often.
NEWS_PER_SECOND = 400


def makes_rows_due(plan: Plan, old: int, new: int) -> bool:
    """Whether a row can be due at one watermark and not at the other."""
    waiting = (window for window in plan.windows if not window.definition.at_once)
    return any(w.grid.crosses(old, new) if w.definition.every else old != new for w in waiting)


class Standing(NamedTuple):
    watermark: int
    left_out: bool
    seen: int


class Sender(SourceTask):
    sends = True

    def __init__(self, plan: Plan, topic: str, partition: int, now: int) -> None:
        admission = Forwarding(plan, topic, partition) if plan.unfolds else Admission(plan, None)
        super().__init__(admission, topic, partition, now)
        self.bit = bits_of([(topic, partition)], plan.identity["source.topic"])
        self.sealed = Standing(NEVER, False, NEVER)  # as of the last checkpoint
        self.tells_keys = False  # the owners need to know which source a key is from

    @property
    def dirty(self) -> bool:
        old, new = self.sealed.watermark, self._reached()
        if new - old >= IDLE_STEP_MS:
            return self._changed or new - old >= UNHURRIED_MS or makes_rows_due(self.plan, old, new)
        return self._changed or self.left_out != self.sealed.left_out

    def _save(self, head: Head) -> list[Batch]:
        super()._save(head)
        written = self.rebuild.written if self.rebuild else []
        self.tells_keys = any(each.by == "home" for each in written)
        self.sealed = Standing(self._reached(), self.left_out, self.source.watermark.seen())
        return self.source.admission.take_all()

    def _load(self, head: Head) -> Horizon:
        horizon = super()._load(head)
        self.sealed = Standing(self._reached(), self.left_out, horizon.seen)
        return horizon


class _News(NamedTuple):
    marked: int  # the sources that have a watermark
    least: int
    left_out: int


@dataclass(frozen=True, slots=True)
class Shipment:
    """A worker's shuffle records for one transaction, which must hold the sender's offset."""

    sender: Place
    records: list[tuple[int, bytes]]  # partition and value
    told_all: tuple[_News, int] | None  # what every partition hears, and when


class Shuffler:
    """One for each worker. A transaction has at most one parcel for each shuffle partition.

    Those that get no events get a parcel only when the worker has news for all of them.
    """

    def __init__(self, plan: Plan, targets: int) -> None:
        self._plan, self._targets = plan, targets
        self._codecs = [Codec(store.items) for store in plan.shipped]
        self._slots = [slot.id for slot in plan.shipped[0].items.slots]
        self._told, self._told_at = _News(0, NEVER, 0), NEVER

    def pack(
        self, tasks: Iterable[Task], folded: Mapping[Place, list[Batch]], now: int
    ) -> Shipment | None:
        """`folded` is from all the checkpoints of these tasks that are not yet committed."""
        senders = [task for task in tasks if isinstance(task, Sender)]
        news = _gather(senders)
        to_all = self._is_worth_telling(news, now)
        shares = [
            split(each, self._targets, self._plan.owner_part)
            for each in zip(*folded.values(), strict=True)
        ]
        shares = shares or [{} for _ in self._codecs]
        targets = range(self._targets) if to_all else sorted(set().union(*shares))
        if not (targets and senders):
            return None
        claims = [Claim(packed(news.marked), news.least)] if news.marked else []
        claims += [Claim(packed(news.left_out), None)] if news.left_out else []
        plan, seen = self._plan, max(each.sealed.seen for each in senders)
        sender = next(iter(folded), (senders[0].topic, senders[0].partition))
        homes = self._homes(senders, folded)

        def encode(target: int) -> list[bytes]:
            sections = [
                Section(store.ids, "items", codec.encode(share[target]) if target in share else b"")
                for store, codec, share in zip(plan.shipped, self._codecs, shares, strict=True)
            ]
            own = plan.outlines, homes.get(target, [])
            parcel = Parcel(plan.identity, claims, seen, self._slots, sections, *own)
            return encode_parcel(parcel, sender)

        records = [(target, record) for target in targets for record in encode(target)]
        return Shipment(sender, records, (news, now) if to_all else None)

    def settle(self, shipment: Shipment) -> None:
        """The shipment has been committed."""
        if shipment.told_all:
            self._told, self._told_at = shipment.told_all

    def _homes(
        self, senders: Sequence[Sender], folded: Mapping[Place, list[Batch]]
    ) -> dict[int, list[tuple[str, int, list[str]]]]:
        """By target, the keys of each source that is to tell them."""
        homes: dict[int, list[tuple[str, int, list[str]]]] = {}
        for place in ((each.topic, each.partition) for each in senders if each.tells_keys):
            batches = zip(self._plan.shipped, folded.get(place, ()), strict=False)
            by_target: dict[int, list[str]] = {}
            for key in {key for store, batch in batches if not store.part for key in batch.keys}:
                target = owner_of(key, self._targets, self._plan.owner_part)
                by_target.setdefault(target, []).append(key)
            for target, keys in by_target.items():
                homes.setdefault(target, []).append((*place, keys))
        return homes

    def _is_worth_telling(self, news: _News, now: int) -> bool:
        told, waited = self._told, abs(now - self._told_at)
        if news == told or not (news.marked or news.left_out):
            return False
        # A source that is no longer left out must hold the rows back at once.
        if news.marked & told.left_out:
            return True
        same_sources = (news.marked, news.left_out) == (told.marked, told.left_out)
        if same_sources and not makes_rows_due(self._plan, told.least, news.least):
            return waited >= UNHURRIED_MS
        return waited * NEWS_PER_SECOND >= self._targets * 1000


def _gather(senders: Sequence[Sender]) -> _News:
    marked, least, left_out = 0, FOREVER, 0
    for sender in senders:
        if sender.sealed.watermark != NEVER:
            marked |= sender.bit
            least = min(least, sender.sealed.watermark)
        elif sender.sealed.left_out:
            left_out |= sender.bit
    return _News(marked, least, left_out)
