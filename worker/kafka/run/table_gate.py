"""Holds fetched records until the topic tables are read as far as they went at that fetch."""

import time
from collections import deque
from collections.abc import Callable, Container
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager

from confluent_kafka import KafkaException

from worker.base.background import in_background
from worker.engine.messages import Place
from worker.kafka.client.clients import Clients
from worker.kafka.client.errors import error_of, is_denied
from worker.kafka.client.topic_tables import TopicTables
from worker.kafka.client.transport import Run

_HELD_BYTES = 12 << 20
_RECORD_BYTES = 200
_WAIT_SECONDS = 0.05  # in one turn of the loop
_GLANCE_SECONDS = 0.001
_LEAST_GAP_SECONDS = 0.02  # between checks
_OVERDUE_SECONDS = 5
_REPEAT_SECONDS = 30


class TableGate:
    """A *check* asks where the tables end, and passes once they are read that far.

    It clears only the runs that were fetched before it asked. Runs keep their order.
    """

    def __init__(
        self, tables: TopicTables, clients: Clients, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.obstacle: str | None = None  # why records have waited long
        self._tables, self._clients, self._clock = tables, clients, clock
        self._unchecked: list[Run] = []
        self._checking: list[Run] = []
        self._cleared: deque[Run] = deque()
        self._bytes = 0  # of all those
        self._ends: Future[dict[Place, int]] | None = None  # of the check under way
        self._began = self._warn_at = 0.0
        self._was_full = False  # the last batch that was fetched

    @property
    def is_empty(self) -> bool:
        return not (self._unchecked or self._checking or self._cleared)

    @property
    def has_room(self) -> bool:
        """Only a backlog is fetched on during a check. Other records can wait for the next."""
        return self.is_empty or (self._was_full and self._bytes < _HELD_BYTES)

    @property
    def has_backlog(self) -> bool:
        return self._was_full or bool(self._cleared)

    def hold(self, runs: list[Run], was_full: bool) -> None:
        self._was_full = was_full
        self._unchecked += runs
        self._bytes += sum(map(_weight, runs))

    def release(
        self, count: int, may_wait: bool, waiting: Callable[[], AbstractContextManager[None]]
    ) -> list[Run]:
        """About `count` cleared records. A short wait lets them join the commit that is next."""
        deadline = self._clock() + _WAIT_SECONDS
        self._check()
        while may_wait and not (self._cleared or self.has_room) and self._clock() < deadline:
            with waiting():
                if self._ends and not self._ends.done():
                    wait([self._ends], _WAIT_SECONDS)
                else:
                    time.sleep(_GLANCE_SECONDS)
            self._check()
        runs = []
        while self._cleared and count > 0:
            runs.append(run := self._cleared.popleft())
            count -= len(run.records)
            self._bytes -= _weight(run)
        return runs

    def drop(self, places: Container[Place]) -> None:
        """They will be fetched again from their own positions, if at all."""
        for runs in (self._unchecked, self._checking, self._cleared):
            kept = [run for run in runs if run.place not in places]
            self._bytes -= sum(_weight(run) for run in runs if run.place in places)
            runs.clear()
            runs.extend(kept)

    def _check(self) -> None:
        if self._ends:
            if cause := self._why_waiting(self._ends):
                self._complain(cause)
                return
            self._cleared += self._checking
            self._checking, self._ends, self.obstacle = [], None, None
        now = self._clock()
        if not any(run.records for run in self._unchecked):  # ends of partitions look nothing up
            self._cleared += self._unchecked
            self._unchecked = []
        elif now - self._began >= self._gap():
            self._checking, self._unchecked = self._unchecked, []
            self._began, self._warn_at = now, now + _OVERDUE_SECONDS
            self._ends = in_background(self._tables.ends)

    def _gap(self) -> float:
        """In a backlog one check serves a commit's batches, while the last one's keep it busy."""
        if self._was_full and self._cleared and len(self._cleared) > len(self._unchecked):
            return max(_LEAST_GAP_SECONDS, self._clients.pipeline.commit_every / 1000)
        return _LEAST_GAP_SECONDS

    def _why_waiting(self, ends: Future[dict[Place, int]]) -> str | None:
        try:
            if ends.done():
                return self._tables.read_to(ends.result())
        except KafkaException as exception:
            errors, error = self._clients.errors, error_of(exception)
            if is_denied(error):
                raise errors.failure("read a table", error) from None
            errors.on_error(error)
            self._ends = in_background(self._tables.ends)
        return "the brokers do not say where the tables' topics end"

    def _complain(self, cause: str) -> None:
        if (now := self._clock()) >= self._warn_at:
            self._warn_at = now + _REPEAT_SECONDS
            self.obstacle = f"records wait for the lookup tables, because {cause}"
            self._clients.log.warning("%s. It has been %d s.", self.obstacle, now - self._began)


def _weight(run: Run) -> int:
    return run.size + _RECORD_BYTES * len(run.records)
