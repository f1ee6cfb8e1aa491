"""Runs recoveries on threads of their own, so that the other partitions keep working."""

import queue
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import replace
from typing import Any, Generic, Protocol, TypeVar

from confluent_kafka import KafkaException

from worker.engine.entry import Task
from worker.engine.messages import Place
from worker.kafka.client.cluster import Cluster, Stopped
from worker.kafka.client.errors import error_of, is_denied
from worker.kafka.client.repeated_answers import Doubt
from worker.kafka.client.topics import PipelineTopics
from worker.kafka.restore.pointers import Committed
from worker.kafka.restore.recovery import Recovered, Recovery
from worker.kafka.restore.refusals import Suspicion, using
from worker.kafka.restore.state_reader import StateReader
from worker.memory.limit import Memory

_RETRY_SECONDS = 0.5
_THREADS = 4  # a restore may have to wait for a dead worker's transaction to time out


class NoRoom(Exception):
    """The state would take the process too near its memory limit."""


class Kept(Protocol):
    """A partition that was taken from this worker, and whose state is still in memory."""

    def is_current(self, committed: Committed) -> bool: ...

    @property
    def newest_state_offset(self) -> int: ...


_Kept = TypeVar("_Kept", bound=Kept)


class Restore(Generic[_Kept]):
    """One partition's recovery. Until `outcome` is done, it belongs to the restorer.

    The outcome is the state as read, or the number of the last checkpoint if `kept` is still good.
    """

    def __init__(self, task: Task, kept: _Kept | None, memory: Memory, now: int) -> None:
        self.place: Place = task.topic, task.partition
        self.task = task
        self.kept = kept
        self.began = now
        self.outcome: Future[Recovered | int] = Future()
        self.remaining = 0
        self.abandoned = threading.Event()
        self._memory = memory
        self._steps: Iterator[None] | None = None

    def progress(self, remaining: int, growing: bool = False) -> None:
        self.remaining = remaining
        if self.abandoned.is_set():
            raise Stopped
        if growing and not self._memory.has_room():
            raise NoRoom

    def step(self) -> Recovered | int | None:
        """Rebuild a little, once there is an outcome. Gives that when the task is whole."""
        found = self.outcome.result()
        if isinstance(found, int) or found.records is None:
            return found
        self._steps = self._steps or self.task.restore(found.records)
        with using("the state of", self.place), self._memory.rebuilding():
            whole = next(self._steps, True)
            self.progress(0, growing=self.task.keys + self.task.waiting > 0)
        return found if whole else None

    def discard(self) -> None:
        """Free the state now: a traceback may keep this object for a while."""
        del self.task, self.outcome, self._steps


class Restorer:
    def __init__(self, cluster: Cluster, topics: PipelineTopics) -> None:
        self._cluster = cluster
        self._topics = topics
        self._queue: queue.SimpleQueue[Restore[Any] | None] = queue.SimpleQueue()
        self._threads = [threading.Thread(target=self._work, daemon=True) for _ in range(_THREADS)]
        for thread in self._threads:
            thread.start()

    def submit(self, restore: Restore[Any]) -> None:
        self._queue.put(restore)

    def close(self) -> None:
        """Abandon the restores first."""
        for _ in self._threads:
            self._queue.put(None)
        for thread in self._threads:
            thread.join(0.5)

    def _work(self) -> None:
        reader: StateReader | None = None
        while restore := self._queue.get():
            try:
                reader = reader or StateReader(self._cluster)
                restore.outcome.set_result(self._recover(restore, reader))
            except (NoRoom, Stopped) as error:  # without the frames, which hold what was read
                restore.outcome.set_exception(error.with_traceback(None))
            except Exception as error:  # raised again on the pipeline's thread
                restore.outcome.set_exception(error)
            del restore  # or a revoked partition's state would live until the next one came
            if reader and self._queue.empty():
                reader.close()
                reader = None
        if reader:
            reader.close()

    def _recover(self, restore: Restore[Kept], reader: StateReader) -> Recovered | int:
        clients, doubt = self._cluster.clients, Doubt()
        while True:
            restore.progress(restore.remaining)
            try:
                return self._look(restore, reader)
            except Suspicion:
                if doubt.confirms():
                    raise
            except KafkaException as exception:
                doubt.clear()
                error = error_of(exception)
                if is_denied(error):
                    raise clients.errors.failure("read the stored state", error) from None
                clients.log.info(
                    "still waiting to restore %s partition %d: %s",
                    *restore.place,
                    clients.errors.scrub(error.str()),
                )
            restore.abandoned.wait(_RETRY_SECONDS)

    def _look(self, restore: Restore[Kept], reader: StateReader) -> Recovered | int:
        topics, (topic, number) = self._topics, restore.place
        if number >= topics.by_name[topic].partitions:  # it has grown since the worker started
            topics = replace(topics, by_name={**topics.by_name, **self._cluster.topics([topic])})
        recovery = Recovery(self._cluster, topics, restore.task, restore.progress)
        if kept := restore.kept:
            committed = reader.committed(restore.place)
            if committed and committed.pointer and kept.is_current(committed):
                last = recovery.confirm(reader, committed.pointer, kept.newest_state_offset)
                if last is not None:
                    return last
            restore.kept = kept = None
        return recovery.run(reader)
