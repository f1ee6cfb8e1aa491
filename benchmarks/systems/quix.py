"""Quix Streams."""

from benchmarks.cluster import Cluster
from benchmarks.process import Process
from benchmarks.systems.base import Job, Patience, System, needs_hand_written_state
from benchmarks.systems.install import python_peer
from benchmarks.workloads import Workload


class Quix(System):
    name = "quix"

    def install(self) -> str:
        self._python, version = python_peer("quix")
        return version

    def command(self, job: Job) -> list[str]:
        return [self._python, "-m", "benchmarks.peers.quix.windows", job.as_file()]

    def patience(self, workload: Workload) -> Patience:
        return Patience(least_warm_up=0, most_warm_up=6, span=1.5)

    def cannot(self, workload: Workload) -> str | None:
        return needs_hand_written_state(workload)

    def state_bytes(self, job: Job, cluster: Cluster, process: Process) -> int:
        return cluster.bytes_written(f"changelog__{job.name}--*")
