"""One pipeline's life: connect, prepare, turn the loop until told to stop, commit, leave."""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from typing import TypeVar

from confluent_kafka import KafkaException

from worker.engine.plan import Plan
from worker.engine.tasks import Shuffler
from worker.errors import Unavailable
from worker.events.sink import row_encoder
from worker.files.tables import TableFiles
from worker.kafka.admin.coordinators import CoordinatorWatch
from worker.kafka.admin.group_members import await_coordinator
from worker.kafka.admin.topic_setup import prepare_topics
from worker.kafka.admin.unread import oldest_unread
from worker.kafka.admin.upstream import NoSuchPipeline, Upstream
from worker.kafka.client.clients import Clients
from worker.kafka.client.cluster import Cluster, Stopped
from worker.kafka.client.errors import error_of, is_denied
from worker.kafka.client.table_horizon import TableHorizon
from worker.kafka.client.topic_tables import TopicTables
from worker.kafka.restore.memory_limit import Memory
from worker.kafka.run.answering import Desk
from worker.kafka.run.assignment import Assignment
from worker.kafka.run.broker_watch import BrokerWatch
from worker.kafka.run.loop import Loop
from worker.kafka.run.roster import RosterWatch
from worker.kafka.run.table_gate import TableGate
from worker.kafka.run.transaction import Writer
from worker.monitoring.metrics import PipelineMetrics
from worker.pipeline.model import Pipeline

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
        self._clients = Clients(pipeline, address)
        files = TableFiles(pipeline, metrics.warn, memory.has_room)
        self._plan = Plan(pipeline, tables=files.own())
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
                loop = self._loop = self._start(stack)
                with self.desk.lock:
                    try:
                        while not self._stop.is_set():
                            loop.turn()
                        self._metrics.turned(False)
                        loop.finish()
                    finally:
                        self.desk.member = ""
            except Stopped:
                if self._loop:
                    self._metrics.log.warning(
                        "Kafka did not answer the last commit: the next owner does that work again"
                    )
            except Exception as error:
                failed(error)

    def _start(self, stack: ExitStack) -> Loop:
        clients, metrics, clock = self._clients, self._metrics, self._clock
        cluster = Cluster(clients)
        cluster.connect(self._stop.is_set)
        if self.pipeline.source.follows:
            self._find_upstream()
        topics = self._patiently(lambda: prepare_topics(cluster))
        encode = self._patiently(lambda: row_encoder(self.pipeline))
        gate = None
        if self.pipeline.topic_tables:
            horizon = self._find_horizon(cluster)
            tables = self._tables = self._patiently(
                lambda: TopicTables(cluster, topics.by_name, self._plan.tables, horizon)
            )
            stack.enter_context(closing(tables)).load(self._memory.has_room, self._loading)
            gate = TableGate(tables, clients)
        watch = self._watch = stack.enter_context(closing(BrokerWatch(cluster, topics, clock)))
        writer = stack.enter_context(closing(Writer(clients, topics, self._waiting)))
        assignment = Assignment(
            cluster, topics, self._plan, encode, self._memory, metrics, clock, gate
        )
        stack.callback(assignment.close)
        shuffler = Shuffler(self._plan, topics.shuffle_partitions)
        if self.pipeline.serve:
            heard = partial(setattr, self.desk, "roster")
            stack.enter_context(closing(RosterWatch(clients, clock, heard)))
        loop = Loop(
            clients, assignment, writer, shuffler, self._tables, watch, self.desk, metrics, clock
        )
        return stack.enter_context(closing(loop))

    def _find_horizon(self, cluster: Cluster) -> TableHorizon:
        """It takes the group's offsets, so it waits for the group's coordinator."""
        errors, coordinators = self._clients.errors, CoordinatorWatch(cluster)

        def find() -> TableHorizon:
            try:
                return TableHorizon(partial(oldest_unread, cluster), self._clock, errors)
            except KafkaException as exception:
                if is_denied(error := error_of(exception)):
                    raise errors.failure("see what the group has read", error) from None
                coordinators.check()
                raise

        return self._patiently(find)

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
                self._metrics.turned(False)
                if self._stop.wait(_RETRY_SECONDS):
                    raise Stopped

    def _patiently(self, call: Callable[[], _Result]) -> _Result:
        while True:
            try:
                return call()
            except Unavailable as error:
                self._metrics.log.warning("%s Retrying.", error)
            except KafkaException as exception:
                self._clients.errors.on_error(error_of(exception))
            self._metrics.turned(False)
            if self._stop.wait(_RETRY_SECONDS):
                raise Stopped

    def _loading(self) -> None:
        self._metrics.turned(False, "a table's topic is being read to its end")
        if self._stop.is_set():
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
