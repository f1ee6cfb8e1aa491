"""Events per CPU-second of one system on one workload."""

import math
import signal
from contextlib import AbstractContextManager, nullcontext
from functools import partial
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
from benchmarks.turns import FLOOR, TURNS, FloorTurns, floor_turns
from benchmarks.watch import Sample, Watch
from benchmarks.workloads import SECOND, SPANS, Workload

PAUSE_SECONDS = 2
SLACK = 10 * SECOND  # of event time, before a row that is due counts as missing


def measure(
    cluster: Cluster,
    system: System,
    workload: Workload,
    source: Input,
    scale: float,
    profile: Path | None = None,
    with_floor: bool = False,
) -> dict[str, Throughput]:
    """By the system's name."""
    runs = [
        _run(cluster, system, workload, source, scale, profile, with_floor)
        for _ in range(SPANS if _is_timed_whole(system, workload) else 1)
    ]
    return {name: _joined([run[name] for run in runs]) for name in runs[0]}


def _is_timed_whole(system: System, workload: Workload) -> bool:
    """Regrouping has two halves, and one runs ahead: only at the input's end are they level."""
    return isinstance(system, Twostack) and workload.regroups


def _joined(runs: list[Throughput]) -> Throughput:
    middle = sorted(runs, key=lambda run: run.rate)[len(runs) // 2]
    return replace(middle, spans=[span for run in runs for span in run.spans])


def _run(
    cluster: Cluster,
    system: System,
    workload: Workload,
    source: Input,
    scale: float,
    profile: Path | None,
    with_floor: bool,
) -> dict[str, Throughput]:
    """One process."""
    whole = _is_timed_whole(system, workload)
    events, patience = source.events, system.patience(workload)
    new_job = partial(jobs.job, cluster, source=source.topic, registry=source.registry)
    beside = new_job(workload.yardstick or workload) if with_floor else nullcontext()
    with new_job(workload) as job, beside as floor_job:
        with jobs.started(system, job) as process:
            watch = Watch(system, job, cluster, process)
            warm = watch.next_commit() if whole else _warm_up(watch, workload, events, patience)
            state = -system.state_bytes(job, cluster, process)
            with (
                floor_turns(cluster, floor_job, process) as floor,
                _profiled(process, job, profile),
            ):
                if whole:
                    _spans(watch, warm, events.count - warm.events, 1, math.inf, events, floor)
                    passed = _after_last_row(cluster, job, events, process)
                    samples = [warm, passed]
                else:
                    span = min(workload.span * scale, (events.count - warm.events) / SPANS)
                    samples = _spans(watch, warm, span, SPANS, patience.span, events, floor)
                    # Rows due a span ago must be there. A killed peer may lose a commit too.
                    passed = samples[-2 if system.stop == signal.SIGTERM else -3]
            state += system.state_bytes(job, cluster, process)
            peak = process.peak_bytes()
        steady = whole or isinstance(system, Floor) or _full(workload, events, warm)
        checked = _check(cluster, system, job, events, passed)
        found = {system.name: _figures(samples, steady, peak, state, checked)}
        if floor:
            checked = _check(cluster, FLOOR, floor.job, events, floor.samples[-1])
            found[FLOOR.name] = _figures(floor.samples, True, floor.peak_bytes, 0, checked)
        return found


def _spans(
    watch: Watch,
    warm: Sample,
    span: float,
    count: int,
    seconds: float,
    events: Events,
    floor: FloorTurns | None,
) -> list[Sample]:
    """The samples around `count` spans, each of `span` events or else of `seconds`."""
    samples, turns = [warm], TURNS if floor else 1
    for done in range(count):
        start = last = samples[-1]
        if start.events == events.count:
            raise RuntimeError("the input ran out before the last span: raise --scale")
        for turn in range(1, turns + 1):
            goal = int(warm.events + (done + turn / turns) * span)
            deadline = start.wall + seconds * turn / turns
            if last is start or (last.events < goal and last.wall < deadline):
                last = watch.until(goal, deadline)
            if floor:
                floor.take_turn()
        samples.append(last)
        if floor:
            floor.end_span()
    return samples


def _after_last_row(cluster: Cluster, job: Job, events: Events, process: Process) -> Sample:
    """When the sink last grew, before a pause. The check of its rows would notice any missing."""
    ends, rows = [len(members) for members in events.members], -1
    last = Sample(ends, process.cpu_seconds(), process.wall_seconds())

    def has_paused() -> bool:
        nonlocal last, rows
        if (written := cluster.committed_length(job.sink)) != rows:
            last, rows = Sample(ends, process.cpu_seconds(), process.wall_seconds()), written
        return process.wall_seconds() > last.wall + PAUSE_SECONDS

    jobs.wait_for(has_paused, "the last row", process, 120, interval=0.05)
    return last


def _figures(samples: list[Sample], steady: bool, peak: int, state: int, rows: int) -> Throughput:
    measured = samples[-1].events - samples[0].events
    return Throughput(
        spans=[round((b.events - a.events) / (b.cpu - a.cpu), 1) for a, b in pairwise(samples)],
        wall_rate=round(measured / (samples[-1].wall - samples[0].wall), 1),
        steady=steady,
        peak_bytes=peak,
        state_bytes_per_event=round(state / measured, 2),
        rows_checked=rows,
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


def _check(cluster: Cluster, system: System, job: Job, events: Events, passed: Sample) -> int:
    workload = job.workload
    if isinstance(system, Floor):
        return _check_count(cluster, system, job, job.sink, workload.rows_per_event)
    if workload.stream.format == "broken":
        return _check_count(cluster, system, job, f"{job.name}.dead-letters", 1)
    # Some peers close a key's windows only at its next event, which for a rare key takes a while.
    due_by = events.time_reached(passed.offsets) - workload.grace - SLACK
    return check_rows(workload, events, cluster.read(job.sink), due_by)


def _check_count(cluster: Cluster, system: System, job: Job, topic: str, per_event: float) -> int:
    written = sum(1 for _ in cluster.read(topic))
    expected = sum(system.offsets(job, cluster)) * per_event
    if abs(written - expected) > 1:
        raise WrongRows(f"{written} records in {topic}, not {expected:.0f}")
    return written
