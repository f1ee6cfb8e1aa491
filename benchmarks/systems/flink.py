"""Flink on a mini cluster in one JVM: its SQL, and a hand-written keyed function."""

from typing import Any

import yaml

from benchmarks.systems.base import Job
from benchmarks.systems.checkpointing import Checkpointing
from benchmarks.systems.flink_sql import script
from benchmarks.workloads import THREE_KEYS, Workload

ADDRESSES = [
    "rest.address",
    "rest.bind-address",
    "jobmanager.rpc.address",
    "jobmanager.bind-host",
    "taskmanager.host",
    "taskmanager.bind-host",
]
SETTINGS = {
    "parallelism.default": 1,
    "pipeline.object-reuse": True,
    "state.backend.type": "hashmap",
    "execution.checkpointing.mode": "EXACTLY_ONCE",
    "execution.checkpointing.interval": f"{Checkpointing.commit_seconds:.0f} s",
    "restart-strategy.type": "none",
    "table.local-time-zone": "UTC",
    "rest.bind-port": 0,
    **dict.fromkeys(ADDRESSES, "127.0.0.1"),
}
ROCKSDB = {
    "state.backend.type": "rocksdb",
    "execution.checkpointing.incremental": True,
    "state.backend.rocksdb.use-bloom-filter": True,
    "taskmanager.memory.managed.size": "256m",
}
SMALL_HEAP = ["-Xms256m", "-Xmx256m", "-Xmn128m"]
SQL_KEYS = {"long": 8, "fraud": 20_000}


class FlinkSql(Checkpointing):
    name, label, peer = "flink", "Flink SQL", "flink"

    def command(self, job: Job) -> list[str]:
        return self.java(job, "RunSql", _configured(job), job.write("job.sql", script(job)))

    def sized(self, workload: Workload) -> Workload:
        return workload.on_keys(SQL_KEYS.get(workload.name, workload.stream.keys))

    def seconds_of_span(self, workload: Workload) -> float:
        """Where it must be scaled down, the work between two checkpoints is very uneven."""
        return 30.0 if workload.scaled else self.span_seconds


class FlinkKeyed(Checkpointing):
    name, label, peer = "flink-keyed", "Flink, by hand", "flink"

    def command(self, job: Job) -> list[str]:
        main = "RunThreeKeys" if job.workload == THREE_KEYS else "RunKeyed"
        return self.java(job, main, _configured(job), self.job_file(job))

    def sized(self, workload: Workload) -> Workload | None:
        is_plain = workload.per_event and not workload.settings
        return workload if is_plain or workload == THREE_KEYS else None


class FlinkOnRocksDb(FlinkKeyed):
    """In 512 MiB of heap and RocksDB's memory. The JVM itself takes more."""

    def command(self, job: Job) -> list[str]:
        return self.java(
            job, *SMALL_HEAP, "RunKeyed", _configured(job, ROCKSDB), self.job_file(job)
        )


def _configured(job: Job, more: dict[str, Any] | None = None) -> str:
    """The folder that holds its settings."""
    checkpoints = {"execution.checkpointing.dir": (job.folder / "state").as_uri()}
    job.write("config.yaml", yaml.safe_dump(SETTINGS | checkpoints | (more or {})))
    return str(job.folder)
