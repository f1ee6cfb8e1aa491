"""Bytewax, with recovery on. Its Kafka sink is at least once."""

import json
import subprocess

from benchmarks.cluster import Cluster
from benchmarks.streams import PARTITIONS
from benchmarks.systems.base import Job, Patience, System, needs_hand_written_state
from benchmarks.systems.install import python_peer
from benchmarks.workloads import Workload

# Snapshots copy every open window: one every 2 s would take nine tenths of its time on hop.
SNAPSHOT_SECONDS = 30


class Bytewax(System):
    name = "bytewax"

    def install(self) -> str:
        self._python, version = python_peer("bytewax")
        return version

    def command(self, job: Job) -> list[str]:
        state = job.folder / "state"
        state.mkdir()
        subprocess.run([self._python, "-m", "bytewax.recovery", state, "1"], check=True)
        flow = f"benchmarks.peers.bytewax.windows:flow({job.as_file()!r})"
        recovery = ["-r", str(state), "-s", str(SNAPSHOT_SECONDS), "-b", "0"]
        return [self._python, "-m", "bytewax.run", flow, *recovery]

    def patience(self, workload: Workload) -> Patience:
        return Patience(least_warm_up=1, most_warm_up=6, span=2)

    def cannot(self, workload: Workload) -> str | None:
        if any(window.every is None for window in workload.windows):
            return "no window operator gives a row for each event"
        return needs_hand_written_state(workload)

    def offsets(self, job: Job, cluster: Cluster) -> list[int]:
        """It joins no consumer group, so its program notes them after each batch."""
        notes = job.folder / "offsets"
        lines = notes.read_text().split("\n")[:-1] if notes.exists() else []
        return list(json.loads(lines[-1])) if lines else [0] * PARTITIONS
