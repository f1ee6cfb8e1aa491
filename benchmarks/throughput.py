"""Events per CPU-second of one system on one workload."""

import signal
import time
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from msgspec.structs import replace

from benchmarks import jobs
from benchmarks.check import WrongRows, check_rows
from benchmarks.cluster import Cluster
from benchmarks.jobs import Input
from benchmarks.process import Process, running
from benchmarks.results import Throughput
from benchmarks.streams import Events
from benchmarks.systems.base import Job, Patience, System
from benchmarks.systems.twostack import Floor, Twostack
from benchmarks.workloads import SECOND, SPANS, Workload

LONGEST_COMMIT_SECONDS = 45
SLACK = 10 * SECOND  # of event time, before a row that is due counts as missing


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
        return Sample(self._offsets, cpu, time.monotonic())

    def until(self, events: float, wall: float = float("inf")) -> Sample:
        """The first commit at or after this many events, or at or after this time."""
        while (sample := self.next_commit()).events < events and sample.wall < wall:
            pass
        return sample


def measure(
    cluster: Cluster,
    system: System,
    workload: Workload,
    source: Input,
    scale: float,
    profile: Path | None = None,
) -> Throughput:
    if isinstance(system, Twostack) and workload.stream.spread:
        return _measure_whole_runs(cluster, system, workload, source, profile)
    events, patience = source.events, system.patience(workload)
    with jobs.job(cluster, workload, source.topic, source.registry) as job:
        with jobs.started(system, job) as process, ExitStack() as profiling:
            watch = Watch(system, job, cluster, process)
            warm = _warm_up(watch, workload, events, patience)
            profiling.enter_context(_profiled(process, job, profile))

            state_before = system.state_bytes(job, cluster, process)
            span = min(workload.span * scale, (events.count - warm.events) / SPANS)
            samples = [warm]
            for number in range(1, SPANS + 1):
                if samples[-1].events == events.count:
                    raise RuntimeError("the input ran out before the last span: raise --scale")
                samples.append(
                    watch.until(int(warm.events + number * span), samples[-1].wall + patience.span)
                )
            state = system.state_bytes(job, cluster, process) - state_before
            peak = process.peak_bytes()

        measured = samples[-1].events - warm.events
        return Throughput(
            spans=[round((b.events - a.events) / (b.cpu - a.cpu), 1) for a, b in pairwise(samples)],
            wall_rate=round(measured / (samples[-1].wall - warm.wall), 1),
            steady=isinstance(system, Floor) or _full(workload, events, warm),
            peak_bytes=peak,
            state_bytes_per_event=round(state / measured, 2),
            rows_checked=_check(cluster, system, job, events, samples),
        )


def _measure_whole_runs(
    cluster: Cluster, system: System, workload: Workload, source: Input, profile: Path | None
) -> Throughput:
    """Regrouping has two halves, and one runs ahead: only at the input's end are they level."""
    runs = [_whole_run(cluster, system, workload, source, profile) for _ in range(SPANS)]
    middle = sorted(runs, key=lambda run: run.rate)[SPANS // 2]
    return replace(middle, spans=[run.rate for run in runs])


def _whole_run(
    cluster: Cluster, system: System, workload: Workload, source: Input, profile: Path | None
) -> Throughput:
    events, [window] = source.events, workload.windows
    assert window.every
    watermark = events.time_reached([len(members) for members in events.members]) - workload.grace
    rows = (watermark - workload.stream.start) // window.every * workload.stream.keys
    with jobs.job(cluster, workload, source.topic) as job:
        with jobs.started(system, job) as process, _profiled(process, job, profile):
            watch = Watch(system, job, cluster, process)
            first = watch.next_commit()
            watch.until(events.count)
            jobs.wait_for(lambda: cluster.committed_length(job.sink) >= rows, "rows", process, 60)
            cpu, wall = process.cpu_seconds() - first.cpu, time.monotonic() - first.wall
            state, peak = system.state_bytes(job, cluster, process), process.peak_bytes()
        measured = events.count - first.events
        return Throughput(
            spans=[round(measured / cpu, 1)],
            wall_rate=round(measured / wall, 1),
            steady=True,
            peak_bytes=peak,
            state_bytes_per_event=round(state / events.count, 2),
            # The length of a topic includes its transaction markers, so the last rows may be due.
            rows_checked=check_rows(workload, events, cluster.read(job.sink), watermark - SLACK),
        )


def _profiled(process: Process, job: Job, profile: Path | None) -> AbstractContextManager[object]:
    if profile is None:
        return nullcontext()
    perf = ["perf", "record", "-F", "1999", "-o", str(profile), "-p", str(process.pid)]
    return running(perf, job.folder / "perf.log", signal.SIGINT)


def _warm_up(watch: Watch, workload: Workload, events: Events, patience: Patience) -> Sample:
    """Wait until the windows are full, or until it is plain that they won't be in time."""
    first = last = watch.next_commit()
    while True:
        sample = watch.next_commit()
        waited = sample.wall - first.wall
        if _full(workload, events, sample):
            if waited >= patience.least_warm_up or sample.events > events.count / 3:
                return sample
        elif waited >= max(patience.least_warm_up, patience.most_warm_up / 3):
            pace = (sample.wall - last.wall) / (sample.events - last.events)
            pace = min(pace, waited / (sample.events - first.events))
            if waited + max(0, workload.fill_events - sample.events) * pace > patience.most_warm_up:
                return sample
        last = sample


def _full(workload: Workload, events: Events, sample: Sample) -> bool:
    return events.time_reached(sample.offsets) >= workload.fill_time


def _check(
    cluster: Cluster, system: System, job: Job, events: Events, samples: list[Sample]
) -> int:
    workload = job.workload
    if isinstance(system, Floor):
        return _check_count(cluster, system, job, job.sink, workload.rows_per_event)
    if workload.stream.format == "broken":
        return _check_count(cluster, system, job, f"{job.name}.dead-letters", 1)
    # Rows due a span ago must be there. A killed peer may also have lost its last transaction.
    passed = samples[-2 if system.stop == signal.SIGTERM else -3]
    # Some peers close a key's windows only at its next event, which for a rare key takes a while.
    due_by = events.time_reached(passed.offsets) - workload.grace - SLACK
    return check_rows(workload, events, cluster.read(job.sink), due_by)


def _check_count(cluster: Cluster, system: System, job: Job, topic: str, per_event: float) -> int:
    written = sum(1 for _ in cluster.read(topic))
    expected = sum(system.offsets(job, cluster)) * per_event
    if abs(written - expected) > 1:
        raise WrongRows(f"{written} records in {topic}, not {expected:.0f}")
    return written
