"""Keeps a worker's partitions in step with each other, and with those of the other workers."""

from collections.abc import Callable, Mapping

from worker.base.time_bounds import NEVER
from worker.engine.entry import Receiver, Sender
from worker.engine.messages import Place
from worker.engine.shuffle.backlogs import LONGEST_WAIT_MS
from worker.kafka.restore.pointers import Pointer
from worker.kafka.run.broker_watch import BrokerWatch
from worker.kafka.run.partition import Partition
from worker.kafka.run.watermark_alignment import least_watermark
from worker.memory.limit import Memory
from worker.windows.time.patience import LOOK_AHEAD, WORKER_LOOK_AHEAD

_WAITING_SHARE = 10  # of --max-memory: one part in so many may be kept for quiet sources
_MOST_UNANSWERED = 500_000  # events that wait while another key is behind

Sources = Mapping[Place, Pointer | None]  # None: not known yet


class Pacer:
    def __init__(
        self,
        working: Mapping[Place, Partition],
        watch: BrokerWatch,
        memory: Memory,
        paused: Callable[[Place], None],
    ) -> None:
        self.sources: Sources = {}
        self._working, self._watch, self._memory, self._paused = working, watch, memory, paused
        self._back_at: dict[Sender, int] = {}
        self._least, self._least_since = 0.0, 0
        self._waiting_from: int | None = None  # the memory in use when a wait began

    @property
    def bounds(self) -> dict[Place, int | None]:
        """How far each source lets rows go. Those that are left out don't hold them back."""
        counted = ((at, each) for at, each in self.sources.items() if not (each and each.left_out))
        return {place: each.due if each else None for place, each in counted}

    def pace(self, places: list[Place], now: int) -> None:
        """`places` are all the source partitions, if their events are regrouped."""
        self._share_look_ahead()
        # In this order, since the other thread sets them in the reverse one.
        asked_at, pointers = self._watch.pointers_at, self._watch.pointers
        senders = {at: each for at, each in self._working.items() if each.task.sends}
        own = {place: each.pointer for place, each in senders.items()}
        self.sources = {at: own.get(at) or pointers.get(at) for at in (*places, *senders)}
        if senders:
            self._pause(senders, now)
            self._mind_returns(senders, asked_at, now)
        self._watch.hurry = any(each.ahead for each in senders.values())
        self._limit_waiting()

    def _share_look_ahead(self) -> None:
        readers = [each.task.source for each in self._working.values() if each.task.source]
        count = self._memory.count_sources(len(readers))
        for reader in readers:
            reader.watermark.look_ahead(min(LOOK_AHEAD, WORKER_LOOK_AHEAD // count))

    def _pause(self, senders: Mapping[Place, Partition], now: int) -> None:
        least = least_watermark(self.bounds.values())
        if next(iter(senders.values())).task.plan.pipeline.is_at_once:
            least = self._least_backlog(now)
        tasks = (each.task for each in self._working.values())
        is_swamped = sum(task.waiting for task in tasks if task.keys_behind) > _MOST_UNANSWERED
        for place, partition in senders.items():
            ahead = partition.lead.too_far(least, len(self.sources))
            if ahead and not partition.ahead:
                self._paused(place)
            partition.ahead = ahead or is_swamped

    def _least_backlog(self, now: int) -> float:
        """`at_once` rows wait in memory only for those, and not for one that is stuck."""
        times = [each.backlog_at if each else NEVER for each in self.sources.values()]
        least = least_watermark(time for time in times if time is not None)
        if least != self._least:
            self._least, self._least_since = least, now
        return least if now - self._least_since < LONGEST_WAIT_MS else least_watermark([])

    def _mind_returns(self, senders: Mapping[Place, Partition], asked_at: int, now: int) -> None:
        """Once the owners know that a source is back, no row goes further without it."""
        back = [
            each.task
            for each in senders.values()
            if isinstance(each.task, Sender) and each.task.is_back and not each.outbox.checkpoint
        ]
        self._back_at = {sender: self._back_at.get(sender, now) for sender in back}
        for sender, back_at in self._back_at.items():
            if asked_at > back_at:
                reaches = (each.reach or each.watermark for each in self.sources.values() if each)
                sender.catch_up_to(min(now, max(filter(None, reaches), default=NEVER)))

    def _limit_waiting(self) -> None:
        tasks = (each.task for each in self._working.values())
        waiting = [task for task in tasks if isinstance(task, Receiver) and task.is_waiting]
        if not (waiting or self._watch.headway.is_waiting):
            self._waiting_from, self._watch.stops_waiting = None, False
            return
        used = self._memory.used() + self._memory.on_disk
        self._waiting_from = min(used, self._waiting_from or used)
        if used - self._waiting_from > self._memory.limit // _WAITING_SHARE:
            self._watch.stops_waiting = True
            for task in waiting:
                task.stop_waiting()
