"""What the benchmark needs of a system."""

import json
import signal
from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from benchmarks.cluster import Cluster
from benchmarks.workloads import Workload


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

    @property
    def fetch_bytes(self) -> int:
        """For a peer, from each partition. Progress comes in such bursts, so they must be short."""
        stream = self.workload.stream
        shrunk = 3 if stream.codec == "zstd" else 1  # about
        if stream.shape == "wide":
            return (1 << 20) // shrunk
        return (64 << 10 if self.workload.scaled else 256 << 10) // shrunk

    def write(self, name: str, text: str) -> str:
        (self.folder / name).write_text(text)
        return str(self.folder / name)

    def as_file(self, commit_seconds: float, **more: Any) -> str:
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
            "fetch_bytes": self.fetch_bytes,
            "commit_ms": round(commit_seconds * 1000),
        }
        return self.write("job.json", json.dumps(job | more))


class System(ABC):
    name: str
    label: str
    stop = signal.SIGKILL
    commit_seconds: float
    checkpoints = False  # whether its offsets run ahead of what it has committed
    warm_up_seconds = 0.0  # at least, if the input lasts
    span_seconds: float  # a span ends after this long, if its events have not ended it

    @abstractmethod
    def install(self) -> str:
        """Make the system ready to run, and return its version."""

    @abstractmethod
    def command(self, job: Job) -> list[str]: ...

    def sized(self, workload: Workload) -> Workload | None:
        """The workload, on few enough keys that its windows fill. None if it does not run it."""
        return workload

    def seconds_of_span(self, workload: Workload) -> float:
        return self.span_seconds

    def offsets(self, job: Job, cluster: Cluster) -> list[int]:
        """How many events of each partition are done with."""
        return cluster.committed(job.name, job.source)
