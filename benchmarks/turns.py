"""The floor, run in short turns between those of the worker that it is compared with.

A shared machine's speed can change by half within a minute. In turns, both meet the same machine.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks import jobs
from benchmarks.cluster import Cluster
from benchmarks.process import Process
from benchmarks.systems.base import Job
from benchmarks.systems.twostack import Floor
from benchmarks.watch import Watch

TURNS = 6  # in a span
TURN_EVENTS = 100_000
FLOOR = Floor()


class FloorTurns:
    def __init__(self, job: Job, cluster: Cluster, process: Process, worker: Process) -> None:
        self.job, self.peak_bytes = job, 0
        self._process, self._worker = process, worker
        self._watch = Watch(FLOOR, job, cluster, process)
        self._last = self._watch.next_commit()
        worker.resume()
        process.pause()
        self.take_turn()  # to warm up
        self.samples = [self._last]

    def take_turn(self) -> None:
        self._worker.pause()
        self._process.resume()
        self._last = self._watch.until(self._last.events + TURN_EVENTS)
        self._process.pause()
        self._worker.resume()

    def end_span(self) -> None:
        self.samples.append(self._last)
        self.peak_bytes = self._process.peak_bytes()


@contextmanager
def floor_turns(cluster: Cluster, job: Job | None, worker: Process) -> Iterator[FloorTurns | None]:
    if job is None:
        yield None
        return
    worker.pause()
    with jobs.started(FLOOR, job) as process:
        yield FloorTurns(job, cluster, process, worker)
