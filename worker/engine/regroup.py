"""Regrouping: a Sender folds a source partition, and a Receiver windows one share of the keys."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from worker.engine.frames import reading
from worker.engine.head import Head, check_identity
from worker.engine.messages import Counts, DeadLetter, Place, Record
from worker.engine.plan import Plan
from worker.engine.routing import split
from worker.engine.shuffle import Parcel, decode_parcel, decode_piece, encode_parcel
from worker.engine.store import Store
from worker.engine.task import SourceTask, Task
from worker.engine.windowing import Windowing
from worker.errors import StateError
from worker.windows.watermark import FOREVER, NEVER

# An idle watermark moves all the time, and each announcement costs a record for every target.
ANNOUNCE_EVERY = 500


class Sender(SourceTask):
    def __init__(self, plan: Plan, topic: str, partition: int, now: int, targets: int) -> None:
        super().__init__(plan, topic, partition, now)
        self._targets = targets
        self._codecs = [plan.codec(window) for window in plan.windows]
        self._was_idle = False
        self._announced = (NEVER, False, NEVER)

    @property
    def left_out(self) -> bool:
        """It has never held an event, and has been idle."""
        return self._was_idle and self.watermark is None

    @property
    def dirty(self) -> bool:
        watermark, left_out, _ = self._announced
        moved = self._reached() >= watermark + ANNOUNCE_EVERY
        return super().dirty or moved or self.left_out != left_out

    def tick(self, now: int) -> None:
        super().tick(now)
        self._was_idle = self._was_idle or self.source.watermark.is_idle(now)

    def _save(self, head: Head) -> list[tuple[int, bytes]]:
        super()._save(head)
        head.left_out = self.left_out
        seen = self.source.watermark.seen()
        news = (self._reached(), self.left_out, seen)
        shares = [split(intake.take(FOREVER), self._targets) for intake in self.source.intakes]
        records = []
        for target in range(self._targets):
            batches = {
                window.id: codec.encode(share[target]) if share[target] else b""
                for window, codec, share in zip(
                    self.plan.windows, self._codecs, shares, strict=True
                )
            }
            if news != self._announced or any(batches.values()):
                plan = self.plan
                parcel = Parcel(
                    plan.identity, self.watermark, self.left_out, seen, plan.slot_ids, batches
                )
                records += [(target, r) for r in encode_parcel(parcel, self.topic, self.partition)]
        self._announced = news
        return records

    def _load(self, head: Head) -> int:
        seen = super()._load(head)
        self._was_idle = head.left_out
        self._announced = (self._reached(), self.left_out, seen)
        return seen


@dataclass
class _Peer:
    """What a Receiver knows of one source partition."""

    watermark: int | None = None
    left_out: bool = False
    applied: int = -1  # the offset of the record that completed its last parcel
    pieces: list[bytes] = field(default_factory=list)
    pieces_from: int = 0


class Receiver(Task):
    windowing: Windowing

    def __init__(self, plan: Plan, topic: str, partition: int, now: int) -> None:
        super().__init__(plan, topic, partition)
        self.windowing = Windowing(plan, shuffled=True, durable=True)
        self.store = Store(self.windowing, topic, partition)
        self._peers: dict[Place, _Peer] = {}
        self._position = -1
        self._watermark = self._seen = NEVER
        self._counts = Counts()
        # An event that is too late for all windows is reported once, by the one that waits longest.
        self._reporter = max(plan.windows, key=lambda w: w.stepped * w.definition.size)

    @property
    def offset(self) -> int:
        """Pieces of an unfinished parcel are not stored, but read again."""
        return min([self._position, *(p.pieces_from for p in self._peers.values() if p.pieces)])

    @property
    def sources(self) -> dict[Place, int | None]:
        """The watermark of each source partition that counts, or None if it has sent none."""
        return {source: p.watermark for source, p in self._peers.items() if not p.left_out}

    def expect(self, sources: Iterable[Place]) -> None:
        for source in sources:
            self._peers.setdefault(source, _Peer())

    def feed(self, records: list[Record], now: int) -> None:
        for record in records:
            self._changed = True
            offset = record.offset() or 0
            with reading():
                self._take(record.value(), offset)
            self._position = offset + 1

    def skip_to(self, offset: int) -> None:
        self._position = max(self._position, offset)

    def finish(self) -> None:
        self._watermark = FOREVER

    def _take(self, value: bytes | None, offset: int) -> None:
        piece = decode_piece(value)
        peer = self._peers.setdefault((piece.topic, piece.partition), _Peer())
        if offset <= peer.applied:
            return
        if piece.number != len(peer.pieces):
            raise StateError("a shuffle record is missing")
        if not peer.pieces:
            peer.pieces_from = offset
        peer.pieces.append(piece.data)
        if len(peer.pieces) == piece.total:
            parcel = decode_parcel(peer.pieces)
            check_identity(parcel.identity, self.plan.identity)
            self._absorb(parcel, offset)
            peer.pieces, peer.applied = [], offset
            peer.watermark, peer.left_out = parcel.watermark, parcel.left_out
            marks = [NEVER if mark is None else mark for mark in self.sources.values()]
            self._watermark = max(self._watermark, min(marks, default=NEVER))

    def _absorb(self, parcel: Parcel, offset: int) -> None:
        """The sender may run another version of the pipeline, which lacks parts of this one."""
        plan, clamp = self.plan, self.plan.pipeline.time.late == "clamp"
        self._seen = max(self._seen, parcel.seen)
        for aggregate in plan.aggregates:
            if plan.slot_ids[aggregate.slot] not in parcel.slots:
                self.windowing.aggregate_missed(aggregate.id, self._missed(parcel))
        for planned in plan.windows:
            window, data = self.windowing.windows[planned.id], parcel.batches.get(planned.id)
            if data is None:
                window.complete_from = max(window.complete_from, self._missed(parcel))
            elif data:
                batch = plan.codec(planned, parcel.slots).decode(data)
                batch, late = window.screen(batch, self._watermark, clamp)
                window.absorb(batch)
                if late:
                    self._counts.late[planned.name] += sum(late.values())
                if planned is self._reporter and not clamp:
                    self._report(late, offset)

    def _missed(self, parcel: Parcel) -> int:
        """Clamping here can move a parcel's events up to this partition's watermark."""
        return max(parcel.seen, self._watermark) + 1

    def _report(self, late: dict[str, int], offset: int) -> None:
        for key, count in late.items():
            detail = f"{count} of this key's events came after their windows were written"
            value = b'{"count":%d}' % count
            place = self.topic, self.partition, offset
            self._dead_letters.append(DeadLetter("late", detail, key.encode(), value, *place))
            self._counts.dead_letters["late"] += 1

    def _reached(self) -> int:
        return self._watermark

    def _take_input_counts(self) -> Counts:
        counts, self._counts = self._counts, Counts()
        return counts

    def _save(self, head: Head) -> list[tuple[int, bytes]]:
        head.clock = [self._watermark, self._seen]
        head.sources = [(*s, p.watermark, p.left_out, p.applied) for s, p in self._peers.items()]
        return []

    def _load(self, head: Head) -> int:
        self._position = head.offset
        self._watermark, self._seen = head.clock
        for topic, partition, watermark, left_out, applied in head.sources:
            self._peers[topic, partition] = _Peer(watermark, left_out, applied)
        return self._seen
