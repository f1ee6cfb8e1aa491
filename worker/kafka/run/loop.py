"""The group loop of one pipeline: fetch, work, commit."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace

from worker.base.errors import Unavailable
from worker.base.time_bounds import NEVER
from worker.engine.entry import Shuffler
from worker.engine.messages import Place
from worker.kafka.client.clients import Clients
from worker.kafka.client.topic_tables import TopicTables
from worker.kafka.group.assignment_audit import Share
from worker.kafka.group.entry import Entry, GiveWay
from worker.kafka.group.membership import Membership
from worker.kafka.run.allowance import Allowance
from worker.kafka.run.answering import Desk
from worker.kafka.run.assignment import Assignment
from worker.kafka.run.broker_watch import BrokerWatch
from worker.kafka.run.committer import CommitSchedule, Committer
from worker.kafka.run.pacing import Pacer
from worker.kafka.run.partition import Partition
from worker.kafka.run.split_keys import SplitKeyWatch
from worker.kafka.run.transaction import Writer
from worker.monitoring.metrics import PipelineMetrics
from worker.state.log.sources import listed

# Output past this much is committed early, and no more is made until it has been.
_TRANSACTION_BYTES = 16 << 20
_TURN_MS = 100  # the longest that the group and the clock go unattended
_WORK_MS = 25
_RESTORING_TURN_MS = 10
_RETRY_MS = 50
_LAST_ATTEMPTS = 3
_REPEAT_MS = 30_000
_OVERDUE_MS = 60_000


class Loop:
    def __init__(
        self,
        clients: Clients,
        assignment: Assignment,
        writer: Writer,
        shuffler: Shuffler,
        tables: TopicTables | None,
        watch: BrokerWatch,
        entry: Entry,
        desk: Desk,
        metrics: PipelineMetrics,
        clock: Callable[[], int],
    ) -> None:
        self.keys = 0  # for other threads to read
        self._assignment = assignment
        self._working = assignment.working
        self._writer = writer
        self._tables, self._tables_behind = tables, False
        self._watch, self._entry = watch, entry
        self._desk, desk.working = desk, assignment.working
        self._metrics = metrics
        self._clock = clock
        self._schedule = CommitSchedule(clients.pipeline.commit_every)
        self._attended_at = 0
        self._said_at: dict[str, int] = {}
        self._sources: list[Place] = []  # when regrouping
        self._pacer = Pacer(self._working, watch, assignment.memory, self._note_pause)
        regroups = clients.pipeline.regroups
        self._split_keys = None if regroups else SplitKeyWatch(self._working, metrics.log)
        self._busy: dict[Place, Partition] = {}  # all that may have work, in their turns' order
        self._weight = 0  # of the outboxes
        self._allowance = Allowance(assignment.memory)
        self._settled = False  # the group has given this worker all that it will
        self._membership = Membership(clients, watch.topics.names.inputs, self, clock)
        credentials = self._membership.credentials
        self._committer = Committer(assignment, writer, shuffler, credentials, desk, metrics, clock)

    def turn(self) -> None:
        now = self._clock()
        if not 0 <= now - self._attended_at < _TURN_MS:
            self._attend(now)
        self._desk.plan.make_room()
        if not self._entry.is_clear:
            self._enter()
        elif self._assignment.restoring or self._assignment.unfitting:
            self._restore()
        seconds = self._patience() / 1000
        if backlog := self._allowance.is_spent:  # although it has just committed
            with self._desk.waiting():
                time.sleep(_RETRY_MS / 1000)
        else:
            backlog = self._assignment.fetcher.fetch(seconds, self._busy, self._desk.waiting)
        if self._tables:
            self._tables_behind = self._tables.follow(self._watch.topics.by_name)
        backlog = self._work() or backlog
        if self._full() or not self._schedule.left(self._clock(), backlog):
            began = self._clock()
            committed = self._commit()
            self._schedule.committed(began, self._clock())
            if not committed:
                self._attended_at = 0  # most likely the group has news
                with self._desk.waiting():
                    time.sleep(_RETRY_MS / 1000)

    def finish(self) -> None:
        """Commit what has been done."""
        for _ in range(_LAST_ATTEMPTS):
            if self._commit(last=True):
                return
            time.sleep(_RETRY_MS / 1000)
            self._membership.poll()

    def close(self) -> None:
        self._membership.close()

    def report_readiness(self) -> None:
        """Also called while a commit waits for the brokers."""
        since, assignment = self._committer.waiting_since, self._assignment
        overdue = since is not None and self._clock() - since >= _OVERDUE_MS
        if overdue and self._may_repeat("overdue"):
            self._metrics.log.error(
                "no rows: work has waited over a minute for a commit. %s", self._writer.obstacle()
            )
        whole = self._settled and not (assignment.restoring or assignment.unfitting)
        obstacle = assignment.fetcher.obstacle or self._watch.headway.obstacle
        self._metrics.turned(whole and not overdue, obstacle if whole else None)

    def assigned(self, places: list[Place]) -> None:
        if not self._assignment.places():
            self._entry.start_over()
        self._assignment.add(places)
        if places:
            self._assignment.forget_kept()
        self._rebalanced("assigned", places)

    def revoked(self, places: list[Place]) -> None:
        self._commit(last=True)  # if it fails, the next owner does that work again
        self._assignment.drop(places)
        self._rebalanced("gave up", places)

    def lost(self, places: list[Place]) -> None:
        self._settled = False
        self._assignment.drop(places, keep=True)
        self._rebalanced("dropped from the group, and rejoining; lost", places)

    def _attend(self, now: int) -> None:
        """Everything that is not per record."""
        self._attended_at = now
        self._membership.poll()
        self._writer.hear()
        watch = self._watch
        if watch.failure:
            raise watch.failure
        self._writer.sink_partitions = watch.topics.sink_partitions
        self._mind_share()
        self._expect_sources()
        self._assignment.fetcher.watch(watch.sightings)
        if not self._full():
            now = self._clock()
            for place, sighting in watch.sightings.items():
                if partition := self._working.get(place):
                    partition.observe(sighting, now)
        if self._split_keys:
            self._split_keys.look(now)
        self._take_stock()
        self._publish()

    def _enter(self) -> None:
        """Until this succeeds no partition is put to work, and so nothing is committed."""
        if self._membership.joined:
            try:
                self._entry.check(self._membership.member_id)
            except GiveWay:
                self._membership.keeps_place = False
                raise

    def _mind_share(self) -> None:
        """A new member's first assignment may be empty, or a part, while others hand over."""
        audit, membership = self._watch.audit, self._membership
        places = self._assignment.places()
        held = Share(membership.member_id, frozenset(places)) if membership.joined else None
        if held and (fault := self._fault_of(held)):
            self._metrics.log.warning("%s, so the worker joins afresh", fault)
            self.lost(places)
            membership.rejoin()
            self._entry.start_over()
            held = None
        if held and not self._settled:
            self._settled = held == audit.final or held.places >= self._watch.inputs()
            if self._settled:
                self._assignment.forget_kept()
        self._desk.member, self._desk.topics = held.member if held else "", self._watch.topics
        audit.held, audit.awaited = held, bool(held) and not self._settled

    def _fault_of(self, held: Share) -> str | None:
        if held == self._watch.audit.outdated:
            return "an assignment did not arrive"
        if self._entry.is_misnamed:
            return "the group lists this static member with its last file or address"
        since = self._committer.waiting_since
        if since and self._writer.is_disowned and self._membership.is_shut_out(since):
            return "the group goes on refusing this worker's commits"
        return None

    def _restore(self) -> None:
        restored = self._assignment.restore_some()
        for partition, checkpoint in restored:
            self._committer.adopt(partition, checkpoint)
            self._busy[partition.place] = partition
            partition.task.expect(self._sources)
        if any(partition.task.rereads_to for partition, _ in restored):
            self._publish()  # or a short rebuild could end before it is reported

    def _patience(self) -> int:
        """How long to wait for records."""
        if (
            self._tables_behind
            or (self._entry.is_clear and self._assignment.rebuilding())
            or (self._busy and not self._full())
        ):
            return 0
        longest = _RESTORING_TURN_MS if self._assignment.restoring else _TURN_MS
        return min(longest, self._schedule.left(self._clock(), backlog=False))

    def _work(self) -> bool:
        """Give each partition a step in turn, for a while. Gives whether any work is left."""
        now = began = self._clock()
        turns = deque(self._busy.values())
        while turns and not self._full() and 0 <= now - began < _WORK_MS:
            partition = turns.popleft()
            if partition.has_work(now):
                self._step(partition, now)
                turns.append(partition)
                now = self._clock()
                self._allowance.measure(now, partition.fed)
        self._busy = {each.place: each for each in turns if each.has_work(now)}
        return bool(self._busy)

    def _step(self, partition: Partition, now: int) -> None:
        self._weight -= partition.outbox.weight
        try:
            partition.work(now, self._allowance.step_bytes)
        except Unavailable as error:
            if self._may_repeat(type(error).__name__):
                self._metrics.log.warning("%s Retrying.", error)
        self._weight += partition.outbox.weight

    def _full(self) -> bool:
        return self._weight >= _TRANSACTION_BYTES or self._allowance.is_spent

    def _commit(self, last: bool = False) -> bool:
        committed = self._committer.commit(last)
        self._allowance.renew()
        self._take_stock()
        return committed

    def _take_stock(self) -> None:
        """After anything but records has changed what the partitions can do."""
        self._pace()
        now, working = self._clock(), self._working
        self._weight = sum(each.outbox.weight for each in working.values())
        # Those that were waiting for their turn stay first.
        order = (working.get(place) for place in self._busy | working)
        self._busy = {each.place: each for each in order if each and each.has_work(now)}

    def _expect_sources(self) -> None:
        topics = self._watch.topics
        count = sum(topics.by_name[name].partitions for name in topics.names.sources)
        if topics.shuffle_partitions and count > len(self._sources):
            self._sources = topics.places(topics.names.sources)
            for partition in self._working.values():
                partition.task.expect(self._sources)

    def _pace(self) -> None:
        self._pacer.pace(self._sources, self._clock())
        sources = self._pacer.sources.values()
        self._desk.sources_silent = all(
            x and x.watermark is None and not x.has_events for x in sources
        )

    def _note_pause(self, place: Place) -> None:
        if self._may_repeat("ahead"):
            self._metrics.log.info(
                "%s partition %d is far ahead in event time, and waits for the others", *place
            )

    def _publish(self) -> None:
        shuffle, bounds = self._watch.topics.names.shuffle, self._pacer.bounds
        statuses = [
            replace(status, sources=bounds)
            if status.topic == shuffle or status.is_paused
            else status
            for status in self._assignment.statuses()
        ]
        self.keys = sum(status.keys for status in statuses)
        self._watch.owned = {place: each.committed for place, each in self._working.items()}
        if self._desk.pipeline.serve:
            owners = (each for each in self._working.values() if not each.task.reads_source)
            self._watch.delivery.wanted_from = max((x.assigned_at for x in owners), default=NEVER)
        self._metrics.set_partitions(statuses)
        self.report_readiness()

    def _may_repeat(self, subject: str) -> bool:
        now = self._clock()
        if now - self._said_at.get(subject, 0) < _REPEAT_MS:
            return False
        self._said_at[subject] = now
        return True

    def _rebalanced(self, what: str, places: list[Place]) -> None:
        self._metrics.rebalanced()
        self._take_stock()
        self._publish()
        if places:
            self._metrics.log.info("%s %s", what, listed(places))
