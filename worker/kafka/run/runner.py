"""One pipeline's life: connect, prepare, turn the loop until told to stop, commit, leave."""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import TypeVar

from confluent_kafka import KafkaException

from worker.base.errors import Unavailable
from worker.engine.entry import Shuffler
from worker.engine.plan.plan import Plan
from worker.events.sink import row_encoder
from worker.kafka.admin.coordinators import CoordinatorWatch
from worker.kafka.admin.group_members import await_coordinator
from worker.kafka.admin.stored_regrouping import NOT_REGROUPED, without_regrouping
from worker.kafka.admin.topic_setup import prepare_topics
from worker.kafka.admin.unread import oldest_unread
from worker.kafka.admin.upstream import NoSuchPipeline, Upstream
from worker.kafka.client.clients import Clients
from worker.kafka.client.cluster import Cluster, Stopped
from worker.kafka.client.errors import error_of, is_denied
from worker.kafka.client.table_horizon import TableHorizon
from worker.kafka.client.topic_tables import TopicTables
from worker.kafka.client.topics import PipelineTopics
from worker.kafka.group.entry import Entry, GiveWay
from worker.kafka.group.outside import Outside
from worker.kafka.group.roster import RosterWatch
from worker.kafka.run.answering import Desk
from worker.kafka.run.assignment import Assignment
from worker.kafka.run.broker_watch import BrokerWatch
from worker.kafka.run.loop import Loop
from worker.kafka.run.outbox import RowEncoder
from worker.kafka.run.table_gate import TableGate
from worker.kafka.run.transaction import Writer
from worker.memory.gauge import overflow_of
from worker.memory.limit import Memory
from worker.monitoring.metrics import PipelineMetrics
from worker.pipeline.model import Pipeline
from worker.replaying.tables import TableFiles

_Result = TypeVar("_Result")

_RETRY_SECONDS = 1.0
_LAST_COMMIT_SECONDS = 10.0
_UPSTREAM_SECONDS = 30


def wall_clock() -> int:
    return time.time_ns() // 1_000_000


class Runner:
    def __init__(
        self,
        pipeline: Pipeline,
        metrics: PipelineMetrics,
        stop: threading.Event,
        memory: Memory,
        clock: Callable[[], int] = wall_clock,
        address: str | None = None,
    ) -> None:
        self.pipeline = pipeline
        self._metrics = metrics
        self._stop = stop
        self._memory = memory
        self._clock = clock
        self._address = address
        self._clients = Clients(pipeline, address)
        files = TableFiles(pipeline, metrics.warn, memory.has_room)
        self._plan = Plan(pipeline, tables=files.own(), overflow=overflow_of(memory))
        metrics.overflow = self._plan.overflow
        for warning in self._plan.advice.take():
            metrics.warn(warning)
        self.desk = Desk(self._plan, clock)
        self._loop: Loop | None = None
        self._tables: TopicTables | None = None
        self._watch: BrokerWatch | None = None
        self._give_up_at: float | None = None

    @property
    def keys(self) -> int:
        return self._loop.keys if self._loop else 0

    @property
    def table_sizes(self) -> dict[str, tuple[int, int]]:
        """Each table's keys, and their older versions."""
        older = self._tables.count_older() if self._tables else {}
        return {name: (len(own), older.get(name, 0)) for name, own in self._plan.tables.items()}

    def run(self, failed: Callable[[Exception], None]) -> None:
        """`failed` hears of an error before the clients close, which can take a while."""
        with ExitStack() as stack:
            try:
                cluster, topics, encode = self._prepare(stack)
                heard = partial(setattr, self.desk, "roster")
                roster = RosterWatch(self._clients, self._clock, heard)
                stack.callback(roster.close)
                while True:
                    stay = stack.enter_context(ExitStack())
                    with suppress(GiveWay):
                        self._work(self._join(stay, cluster, topics, encode, roster))
                        return
                    self._metrics.log.info("a worker with another file joined too: leaving")
                    self._loop, self.desk.working = None, {}
                    stay.close()
                    self._metrics.set_partitions([])
            except Stopped:
                if self._loop:
                    self._metrics.log.warning(
                        "Kafka did not answer the last commit: the next owner does that work again"
                    )
            except Exception as error:
                failed(error)

    def _work(self, loop: Loop) -> None:
        self._loop = loop
        with self.desk.lock:
            try:
                while not self._stop.is_set():
                    loop.turn()
                self._metrics.turned(False)
                loop.finish()
            finally:
                self.desk.member = ""

    def _prepare(self, stack: ExitStack) -> tuple[Cluster, PipelineTopics, RowEncoder | None]:
        cluster = self._connect()
        if self.pipeline.source.follows:
            self._find_upstream()
        if local := self._patiently(lambda: without_regrouping(cluster, self._pulse), "read state"):
            self._metrics.log.warning(NOT_REGROUPED)
            self._run_instead(local)
            cluster = self._connect()
        self._plan.advice.names_records = True
        topics = self._patiently(lambda: prepare_topics(cluster))
        encode = self._patiently(lambda: row_encoder(self.pipeline))
        if self.pipeline.topic_tables:
            horizon = self._find_horizon(cluster)
            tables = self._tables = self._patiently(
                lambda: TopicTables(cluster, topics.by_name, self._plan.tables, horizon)
            )
            stack.enter_context(closing(tables)).load(self._memory.has_room, self._loading)
        return cluster, topics, encode

    def _connect(self) -> Cluster:
        cluster = Cluster(self._clients)
        cluster.connect(self._stop.is_set)
        return cluster

    def _run_instead(self, pipeline: Pipeline) -> None:
        self.pipeline = self._metrics.pipeline = pipeline
        self._clients = Clients(pipeline, self._address)
        tables, overflow = self._plan.tables, self._plan.overflow
        self._plan = self.desk.plan = Plan(pipeline, tables=tables, overflow=overflow)

    def _join(
        self,
        stack: ExitStack,
        cluster: Cluster,
        topics: PipelineTopics,
        encode: RowEncoder | None,
        roster: RosterWatch,
    ) -> Loop:
        clients, metrics, clock = self._clients, self._metrics, self._clock
        entry = Entry(clients, roster, clock)
        entry.ask()  # so that the answer comes while the writer connects
        watch = self._watch = stack.enter_context(closing(BrokerWatch(cluster, topics, clock)))
        writer = stack.enter_context(closing(Writer(clients, topics, self._waiting)))
        outside = Outside(entry, metrics, self._pause)
        if outside.blockers():
            watch.is_outside = True
            self._patiently(lambda: outside.try_out(cluster, topics, self._plan), "read its topics")
            self.desk.topics = watch.topics  # by which it forwards queries
            outside.wait()
        gate = TableGate(self._tables, clients) if self._tables else None
        assignment = Assignment(
            cluster, watch.topics, self._plan, encode, self._memory, metrics, clock, gate
        )
        stack.callback(assignment.close)
        shuffler = Shuffler(self._plan, topics.shuffle_partitions)
        parts = (assignment, writer, shuffler, self._tables, watch, entry, self.desk)
        return stack.enter_context(closing(Loop(clients, *parts, metrics, clock)))

    def _find_horizon(self, cluster: Cluster) -> TableHorizon:
        """It takes the group's offsets, so it waits for the group's coordinator."""
        errors, coordinators = self._clients.errors, CoordinatorWatch(cluster)

        def find() -> TableHorizon:
            try:
                return TableHorizon(partial(oldest_unread, cluster), self._clock, errors)
            except KafkaException:
                coordinators.check()
                raise

        return self._patiently(find, "see what the group has read")

    def _find_upstream(self) -> None:
        """It may have been started together with this one, and creates the source topic."""
        began, has_said = time.monotonic(), False
        with closing(Upstream(self._clients)) as upstream:
            while True:
                try:
                    self._patiently(lambda: await_coordinator(self._clients))
                    self._patiently(upstream.read)
                    return
                except NoSuchPipeline as error:
                    if time.monotonic() - began > _UPSTREAM_SECONDS:
                        raise
                    if not has_said:
                        self._metrics.log.warning(
                            "%s Waiting up to %d s.", error, _UPSTREAM_SECONDS
                        )
                has_said = True
                self._pulse(_RETRY_SECONDS)

    def _patiently(self, call: Callable[[], _Result], doing: str | None = None) -> _Result:
        """With `doing`, which completes "can't", it gives up if permission is denied."""
        while True:
            try:
                return call()
            except Unavailable as error:
                self._metrics.log.warning("%s Retrying.", error)
            except KafkaException as exception:
                if is_denied(cause := error_of(exception)) and doing:
                    raise self._clients.errors.failure(doing, cause) from None
                self._clients.errors.on_error(cause)
            self._pulse(_RETRY_SECONDS)

    def _loading(self) -> None:
        self._pulse(0, "a table's topic is being read to its end")

    def _pulse(self, seconds: float = 0, obstacle: str | None = None) -> None:
        """Shows that a worker which is not ready yet is alive."""
        self._metrics.turned(False, obstacle)
        self._pause(seconds)

    def _pause(self, seconds: float) -> None:
        if self._watch and self._watch.failure:
            raise self._watch.failure
        if self._stop.wait(seconds):
            raise Stopped

    def _waiting(self) -> None:
        """The writer is waiting for a broker."""
        if self._loop and not self._stop.is_set():
            self._loop.report_readiness()
        else:
            self._metrics.turned(False)
        if self._watch and self._watch.failure:
            raise self._watch.failure
        if self._stop.is_set():
            self._give_up_at = self._give_up_at or time.monotonic() + _LAST_COMMIT_SECONDS
            if not self._loop or time.monotonic() > self._give_up_at:
                raise Stopped
