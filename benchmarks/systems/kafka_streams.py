"""Kafka Streams, through its DSL."""

from benchmarks.cluster import Cluster
from benchmarks.process import Process
from benchmarks.systems.base import Job, Patience, System, needs_hand_written_state
from benchmarks.systems.install import java_peer
from benchmarks.workloads import Workload


class KafkaStreams(System):
    name = "kafka-streams"

    def install(self) -> str:
        self._java, version = java_peer("kafka_streams")
        return version

    def command(self, job: Job) -> list[str]:
        return [*self._java, f"-Djava.io.tmpdir={job.folder}", "Windows", job.as_file()]

    def patience(self, workload: Workload) -> Patience:
        return Patience(least_warm_up=8, most_warm_up=20, span=1.5)

    def cannot(self, workload: Workload) -> str | None:
        return needs_hand_written_state(workload)

    def state_bytes(self, job: Job, cluster: Cluster, process: Process) -> int:
        return cluster.bytes_written(f"{job.name}-*-changelog")
