"""Follows a process's commits, and notes its CPU time at each."""

from dataclasses import dataclass

from benchmarks import jobs
from benchmarks.cluster import Cluster
from benchmarks.process import Process
from benchmarks.systems.base import Job, System

LONGEST_COMMIT_SECONDS = 45


@dataclass(frozen=True)
class Sample:
    """Taken just after a commit, when a process has done the work that its offsets stand for."""

    offsets: list[int]
    cpu: float
    wall: float

    @property
    def events(self) -> int:
        return sum(self.offsets)


class Watch:
    def __init__(self, system: System, job: Job, cluster: Cluster, process: Process) -> None:
        self._system, self._job, self._cluster, self._process = system, job, cluster, process
        self._offsets: list[int] = []

    def next_commit(self) -> Sample:
        before = sum(self._offsets)

        def moved() -> bool:
            self._offsets = self._system.offsets(self._job, self._cluster)
            return sum(self._offsets) > before

        jobs.wait_for(moved, "a commit", self._process, LONGEST_COMMIT_SECONDS)
        # A JVM that has run for long compiles nothing, so short runs are not charged for that.
        cpu = self._process.cpu_seconds() - self._process.jit_seconds()
        return Sample(self._offsets, cpu, self._process.wall_seconds())

    def until(self, events: float, wall: float = float("inf")) -> Sample:
        """The first commit at or after this many events, or at or after this time."""
        while (sample := self.next_commit()).events < events and sample.wall < wall:
            pass
        return sample
