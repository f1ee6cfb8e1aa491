"""What the benchmark needs of a system."""

import json
import signal
from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from pathlib import Path

from benchmarks.cluster import Cluster
from benchmarks.process import Process
from benchmarks.workloads import Workload

# Peers commit far less often than twostack's 100 ms, which is to their advantage.
PEER_COMMIT_MS = 2000


@dataclass(frozen=True)
class Job:
    """One system at work on one workload. `name` is its group, and starts its topics' names."""

    name: str
    workload: Workload
    bootstrap: str
    source: str
    folder: Path
    registry: str | None = None

    @property
    def sink(self) -> str:
        return f"{self.name}.rows"

    def write(self, name: str, text: str) -> str:
        (self.folder / name).write_text(text)
        return str(self.folder / name)

    def as_file(self) -> str:
        """The job as JSON, for a peer's program to read."""
        job = {
            "name": self.name,
            "bootstrap": self.bootstrap,
            "source": self.source,
            "sink": self.sink,
            "folder": str(self.folder),
            "windows": [asdict(window) for window in self.workload.windows],
            "columns": self.workload.columns,
            "grace": self.workload.grace,
            "commit_ms": PEER_COMMIT_MS,
        }
        return self.write("job.json", json.dumps(job))


@dataclass(frozen=True)
class Patience:
    """Seconds of wall clock."""

    least_warm_up: float
    most_warm_up: float
    span: float  # a span ends after this long, if its events have not ended it


class System(ABC):
    name: str
    stop = signal.SIGKILL

    @abstractmethod
    def install(self) -> str:
        """Make the system ready to run, and return its version."""

    @abstractmethod
    def command(self, job: Job) -> list[str]: ...

    @abstractmethod
    def patience(self, workload: Workload) -> Patience: ...

    def cannot(self, workload: Workload) -> str | None:
        """Why the system's window operators can't express a workload, if so."""
        return None

    def events_needed(self, workload: Workload, scale: float) -> int:
        return workload.events_needed(scale)

    def offsets(self, job: Job, cluster: Cluster) -> list[int]:
        """How many events of each partition are done with."""
        return cluster.committed(job.name, job.source)

    def state_bytes(self, job: Job, cluster: Cluster, process: Process) -> int:
        """Bytes written so far to the store that the system recovers from."""
        return process.file_bytes_written()


def needs_hand_written_state(workload: Workload) -> str | None:
    """The limits that Kafka Streams, Quix Streams and Bytewax have in common."""
    if workload.name == "fraud":
        return "no window operator puts two spans in one row for each event"
    if workload.stream.spread:
        return "regrouping keeps no watermark for each source partition, so a backlog comes late"
    return None
