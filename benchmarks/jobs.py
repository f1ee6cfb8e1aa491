"""Sets up and clears away what a measurement needs: its input, its topics and its process."""

import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks import encode
from benchmarks.cluster import Cluster
from benchmarks.load import load
from benchmarks.process import Process, running
from benchmarks.streams import Events, Stream
from benchmarks.systems.base import Job, System
from benchmarks.workloads import Workload
from tests.support.registry import Registry


@dataclass(frozen=True)
class Input:
    topic: str
    events: Events
    registry: str | None = None


@contextmanager
def topic(cluster: Cluster) -> Iterator[str]:
    name = f"input-{uuid.uuid4().hex[:8]}"
    cluster.create(name)
    try:
        yield name
    finally:
        cluster.delete(name)


@contextmanager
def loaded(cluster: Cluster, stream: Stream, count: int) -> Iterator[Input]:
    with ExitStack() as stack:
        name, url, frame = stack.enter_context(topic(cluster)), None, b""
        if stream.format in encode.FRAMED:
            registry = stack.enter_context(Registry())
            schema = encode.AVRO_SCHEMA if stream.format == "avro" else encode.protobuf_file()
            url, frame = registry.url, registry.add(schema)
        load(cluster.bootstrap, name, stream, count, frame)
        yield Input(name, Events(stream, count), url)


@contextmanager
def job(
    cluster: Cluster, workload: Workload, source: str, registry: str | None = None
) -> Iterator[Job]:
    name = f"job-{uuid.uuid4().hex[:8]}"
    with tempfile.TemporaryDirectory(prefix="twostack-bench-") as folder:
        made = Job(name, workload, cluster.bootstrap, source, Path(folder), registry)
        cluster.create(made.sink)
        try:
            yield made
        finally:
            cluster.delete(name)


def started(system: System, job: Job) -> AbstractContextManager[Process]:
    return running(system.command(job), job.folder / "log", system.stop)


def wait_for(
    condition: Callable[[], object],
    what: str,
    process: Process,
    seconds: float,
    interval: float = 0.01,
) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        process.require_alive()
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds:.0f} s for {what}:\n{process.output()[-3000:]}")
        time.sleep(interval)
