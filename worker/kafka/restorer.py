"""Runs recoveries on threads of their own, so that the other partitions keep working."""

import queue
import threading
from concurrent.futures import Future
from dataclasses import replace

from confluent_kafka import KafkaException

from worker.engine.messages import Place
from worker.engine.tasks import Task
from worker.kafka.cluster import Cluster, Stopped
from worker.kafka.recovery import Recovered, Recovery
from worker.kafka.state_log import StateLog
from worker.kafka.topics import Layout
from worker.kafka.trouble import error_of, is_denied

_RETRY_SECONDS = 0.5
_THREADS = 4  # a restore may have to wait for a dead worker's transaction to time out


class Restore:
    """One partition's recovery. Until `outcome` is done, the task belongs to the restorer."""

    def __init__(self, place: Place, task: Task) -> None:
        self.place = place
        self.task = task
        self.outcome: Future[Recovered] = Future()
        self.remaining = 0
        self.abandoned = threading.Event()

    def progress(self, remaining: int) -> None:
        self.remaining = remaining
        if self.abandoned.is_set():
            raise Stopped


class Restorer:
    def __init__(self, cluster: Cluster, layout: Layout) -> None:
        self._cluster = cluster
        self._layout = layout
        self._queue: queue.SimpleQueue[Restore | None] = queue.SimpleQueue()
        self._threads = [threading.Thread(target=self._work, daemon=True) for _ in range(_THREADS)]
        for thread in self._threads:
            thread.start()

    def submit(self, place: Place, task: Task) -> Restore:
        restore = Restore(place, task)
        self._queue.put(restore)
        return restore

    def close(self) -> None:
        """Abandon the restores first."""
        for _ in self._threads:
            self._queue.put(None)
        for thread in self._threads:
            thread.join(0.5)

    def _work(self) -> None:
        log: StateLog | None = None
        while restore := self._queue.get():
            try:
                log = log or StateLog(self._cluster)
                restore.outcome.set_result(self._recover(restore, log))
            except Exception as error:  # raised again on the pipeline's thread
                restore.outcome.set_exception(error)
            del restore  # or a revoked partition's state would live until the next one came
            if log and self._queue.empty():
                log.close()
                log = None
        if log:
            log.close()

    def _recover(self, restore: Restore, log: StateLog) -> Recovered:
        cluster, layout = self._cluster, self._layout
        clients = cluster.clients
        while True:
            restore.progress(restore.remaining)
            try:
                # A source may have grown since the worker started.
                topics = {**layout.topics, **cluster.topics(layout.names.sources)}
                current = replace(layout, topics=topics)
                recovery = Recovery(cluster, current, restore.place, restore.task, restore.progress)
                return recovery.run(log)
            except KafkaException as exception:
                error = error_of(exception)
                if is_denied(error):
                    raise clients.trouble.failure("read the stored state", error) from None
                clients.log.info(
                    "still waiting to restore %s partition %d: %s",
                    *restore.place,
                    clients.trouble.scrub(error.str()),
                )
                restore.abandoned.wait(_RETRY_SECONDS)
