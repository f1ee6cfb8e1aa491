"""Keeps a fetch under way to each leader, and gives what they bring as runs."""

import math
import time
from collections import deque
from dataclasses import dataclass, field

from confluent_kafka import KafkaError

from worker.engine.messages import Place
from worker.engine.records import Records
from worker.kafka.client.batched.channels import Channel, Channels
from worker.kafka.client.batched.compression import Oversized
from worker.kafka.client.batched.fetch_request import CommittedFetch, FetchedPart
from worker.kafka.client.batched.leaders import Leaders
from worker.kafka.client.batched.options import Address, FetchOptions
from worker.kafka.client.batched.record_batches import RecordBatches
from worker.kafka.client.batched.unusual import Unusual
from worker.kafka.client.transport import Run

# Between fetches that find little. Each costs as much as thousands of records.
_PACE_SECONDS = 0.05
# One comes this long before a read ends, even if that is early, since a commit is likely to follow.
_LAST_CALL_SECONDS = 0.01
# Even a read that may not wait does so once for an answer that is expected, since nothing is
# received between reads. Otherwise a backlog would seem to end with each response.
_BACKLOG_GRACE_SECONDS = 0.05
_LIVE_GRACE_SECONDS = 0.005
_END = KafkaError(KafkaError._PARTITION_EOF)
_NO_RECORDS = Records()


@dataclass(eq=False, slots=True)
class FetchPosition:
    """Of one partition. Each offset has the epoch of the leader that wrote what lies before it."""

    place: Place
    given: tuple[int, int | None]  # as far as runs have been given
    offset: int  # as far as batches have come
    epoch: int | None
    told_end: int = -1
    is_working: bool = False  # it has given a run


@dataclass(slots=True)
class _Leader:
    channel: Channel
    asked: dict[Place, int] = field(default_factory=dict)
    asked_at: float = -math.inf
    had_batches: bool = False  # in its last answer
    has_more: bool = False
    throttled_until: float = 0.0

    def due(self, deadline: float) -> float:
        due = self.asked_at + (0 if self.has_more else _PACE_SECONDS)
        if self.asked_at + _LAST_CALL_SECONDS < deadline - _LAST_CALL_SECONDS < due:
            due = deadline - _LAST_CALL_SECONDS
        return max(due, self.throttled_until)


class Fetches:
    """Responses are opened only when no records wait, so each broker has at most two in memory."""

    def __init__(self, options: FetchOptions) -> None:
        self.given_up: list[tuple[FetchPosition, str]] = []  # and why. They have been stopped.
        self._options = options
        self._channels = Channels(options.connection)
        self._leaders = Leaders(self._channels, options)
        self._by_address: dict[Address, _Leader] = {}
        self._positions: dict[Place, FetchPosition] = {}  # those served longest ago come first
        self._waiting: deque[tuple[FetchPosition, RecordBatches | Run]] = deque()  # a run is an end
        self._failed: set[Place] = set()
        self._grace = 0.0
        self._routes: object = None  # the leaders that `_by_address` was made for

    def start(self, place: Place, offset: int, epoch: int | None) -> None:
        self._positions[place] = FetchPosition(place, (offset, epoch), offset, epoch)
        self._routes = None
        if place in self._failed:  # its leader may have moved since
            self._failed.remove(place)
            self._leaders.of.pop(place, None)
        if place not in self._leaders.of:
            self._leaders.due = 0

    def stop(self, place: Place) -> None:
        self._positions.pop(place, None)
        self._routes = None

    def close(self) -> None:
        self._waiting.clear()
        self._channels.close()

    @property
    def has_records(self) -> bool:
        return bool(self._waiting)

    def take(self, count: int) -> list[Run]:
        """About `count` of the records that have come."""
        runs: list[Run] = []
        wanted = count
        while self._waiting and wanted > 0:
            at, waiting = self._waiting[0]
            if self._positions.get(at.place) is at:
                if isinstance(waiting, Run):
                    at.given, at.is_working = (waiting.offset, waiting.epoch), True
                    runs.append(waiting)
                elif run := self._run_of(at, waiting, count):
                    runs.append(run)
                    wanted -= len(run.records)
                    continue
            self._waiting.popleft()
        return runs

    def exchange(self, deadline: float, most_seconds: float) -> None:
        """Sends what is due, and waits a while for an answer. `deadline` ends the whole read."""
        now = time.monotonic()
        until = min(deadline, now + most_seconds, self._ask(now, deadline))
        if self._waiting:
            self._channels.wait(0)
            return
        self._channels.wait(max(self._grace, until - now))
        self._grace = 0
        now = time.monotonic()
        answered = [each for each in self._by_address.values() if each.channel.is_answered]
        for leader in answered:
            self._open(leader, now)
        if any(leader.has_more for leader in answered):  # it can work while this thread does
            self._ask(now, deadline)
            self._channels.wait(0)

    def _run_of(self, at: FetchPosition, batches: RecordBatches, count: int) -> Run | None:
        limit = self._options.decompressed_bytes
        try:
            records = batches.take(count, limit)
        except Unusual as error:
            self._fail(at.place, str(error))
            return None
        except Oversized:  # the consumer would try to hold it all
            self.stop(at.place)
            reason = (
                f"a batch in partition {at.place[1]}, at offset {at.given[0]} or soon after, "
                f"decompresses to over {limit:,} bytes. Raise kafka.receive.message.max.bytes"
            )
            refusal = KafkaError(KafkaError._BAD_COMPRESSION, reason)
            return Run(at.place, _NO_RECORDS, 0, *at.given, refusal)
        if records is None:
            return None
        last, epoch = records.at(len(records) - 1).offset, _known(batches.epoch)
        at.given, at.is_working = (last + 1, epoch), True
        return Run(at.place, records, records.size(), last, epoch, None)

    def _ask(self, now: float, deadline: float) -> float:
        """Gives when there is next something to send."""
        for place, reason in self._leaders.follow(self._positions, now).items():
            self._fail(place, reason)
        if self._routes is not self._leaders.of:
            self._route()
        soonest, leader_of = math.inf, self._leaders.of.get
        for address, leader in self._by_address.items():
            if leader.channel.request:
                continue
            if (due := leader.due(deadline)) > now:
                soonest = min(soonest, due)
                continue
            positions = self._positions.items()
            leader.asked = {
                place: x.offset for place, x in positions if leader_of(place) == address
            }
            if leader.had_batches:
                grace = _BACKLOG_GRACE_SECONDS if leader.has_more else _LIVE_GRACE_SECONDS
                self._grace = max(self._grace, grace)
            leader.asked_at, leader.had_batches, leader.has_more = now, False, False
            if leader.asked:
                leader.channel.send(CommittedFetch(leader.asked, self._options))
        return soonest

    def _route(self) -> None:
        """A connection is kept while its broker leads anything, since a stop is often a pause."""
        self._routes = leaders = self._leaders.of
        for address in self._by_address.keys() - leaders.values():
            self._by_address.pop(address).channel.close()
        for address in {leaders[x] for x in self._positions if x in leaders} - {*self._by_address}:
            channel = Channel(self._channels, address, self._options.timeout_ms)
            self._by_address[address] = _Leader(channel)

    def _open(self, leader: _Leader, now: float) -> None:
        address = leader.channel.address
        try:
            answer = leader.channel.answer()
            if answer.error:
                raise Unusual(KafkaError(answer.error).str())
        except Unusual as error:
            self._by_address.pop(address).channel.close()
            self._routes = None
            for place in leader.asked:
                if self._leaders.of.get(place) == address:
                    self._fail(place, str(error))
            return
        leader.throttled_until = now + answer.throttle_time_ms / 1000
        for topic, parts in answer.topics:
            for part in parts:
                at = self._positions.get(place := (topic, part.partition))
                if at and at.offset == leader.asked.get(place):
                    try:
                        self._receive(at, part, leader.had_batches)
                        leader.has_more |= at.offset < part.stable_end
                    except Unusual as error:
                        self._fail(place, str(error))
                leader.had_batches |= part.start < part.stop
        leader.has_more &= (
            leader.had_batches
        )  # after nothing at all, asking again at once would spin

    def _receive(self, at: FetchPosition, part: FetchedPart, may_be_cut: bool) -> None:
        """The first batch of a response is never cut short."""
        if part.error:
            raise Unusual(KafkaError(part.error).str())
        if part.start < part.stop:
            batches = RecordBatches(part.response, part.start, part.stop, at.offset, part.aborted)
            if batches.end > at.offset:
                # An epoch has one history. Across two, only the leader knows of a truncation.
                if at.epoch is not None and at.epoch != batches.first_epoch:
                    raise Unusual("its leader has changed")
                at.offset, at.epoch = batches.end, _known(batches.last_epoch)
                self._positions[at.place] = self._positions.pop(at.place)
                self._waiting.append((at, batches))
            elif not may_be_cut:
                raise Unusual("a response has no whole batch")
        if at.offset == part.stable_end != at.told_end:
            at.told_end = at.offset
            self._waiting.append((at, Run(at.place, _NO_RECORDS, 0, at.offset, at.epoch, _END)))

    def _fail(self, place: Place, reason: str) -> None:
        if at := self._positions.get(place):
            self.stop(place)
            self._failed.add(place)
            self.given_up.append((at, reason))


def _known(epoch: int) -> int | None:
    return epoch if epoch >= 0 else None
