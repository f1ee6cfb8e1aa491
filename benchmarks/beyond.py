"""`fraud` with many times more state than memory.

Each card's history comes first, in one burst, so that every system fills its state quickly. The
measured payments follow: first of all cards alike, and then of cards as frequent as 1 / rank.
"""

import multiprocessing
import random
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

from benchmarks import jobs
from benchmarks.check import check_rows, sampled
from benchmarks.cluster import Cluster
from benchmarks.jobs import Input
from benchmarks.results import Beyond, Phases
from benchmarks.streams import PARTITIONS, Stream
from benchmarks.systems.base import Job, System
from benchmarks.systems.flink import FlinkOnRocksDb
from benchmarks.systems.twostack import Twostack, is_ready
from benchmarks.throughput import SLACK
from benchmarks.watch import Sample, Watch
from benchmarks.workloads import CARDS, SECOND, Workload
from tests.state.common import NOW, records
from tests.support.crowding import crowded
from worker.engine.entry import Local
from worker.engine.plan.plan import Plan
from worker.memory.limit import release_freed, resident_bytes
from worker.pipeline.load import parse_pipeline

LIMIT_MIB, HISTORY, PHASE = 512, 32, 2_400_000
LOOK_AHEAD = 100_000  # of a partition's events, which a worker has read and not yet windowed
SPAN_SECONDS = 40


class Limited(Twostack):
    def command(self, job: Job) -> list[str]:
        return [*super().command(job), f"--max-memory={LIMIT_MIB}M", f"--state-dir={job.folder}"]


def measure(cluster: Cluster, scale: float, systems: list[str]) -> Beyond:
    cards = int(1_000_000 * scale)
    count = cards * HISTORY + 2 * PHASE
    rate = count / 80_000  # so all are within the window of a day
    stream = Stream("history", cards, rate, "payment", history=HISTORY, even=PHASE)
    workload = replace(CARDS, name="fraud-beyond", stream=stream)
    with jobs.loaded(cluster, stream, count) as source:
        found = Beyond(cards, HISTORY, LIMIT_MIB << 20, _key_bytes_apart(cards))
        for field, system in (("on_disk", Limited()), ("in_memory", Twostack())):
            setattr(found, field, _run(cluster, system, workload, source))
        if "flink-keyed" in systems:
            found.flink = _run(cluster, FlinkOnRocksDb(), workload, source)
    return found


def _run(cluster: Cluster, system: System, workload: Workload, source: Input) -> Phases:
    stream, events = workload.stream, source.events
    system.install()
    with jobs.job(cluster, workload, source.topic) as job:
        with jobs.started(system, job) as process:
            watch = Watch(system, job, cluster, process)
            even, last = _span(watch, stream.even_from, stream.zipf_from)
            found = Phases(even)
            if isinstance(system, Twostack):  # Flink would write a hot card whole for each payment
                found.zipf, last = _span(watch, stream.zipf_from, events.count)
            found.peak_bytes = process.peak_bytes()
            found.disk_bytes = sum(path.stat().st_size for path in job.folder.glob("*/keys"))
            if system.checkpoints:
                watch.end_of_span(events.count, 0)
                watch.end_of_span(events.count, 0)
        if isinstance(system, Twostack):
            with jobs.started(system, job) as process:
                jobs.wait_for(lambda: is_ready(process), "the restore", process, 900, interval=0.2)
                found.restore_cpu_seconds = round(process.cpu_seconds(), 1)
                found.restore_peak_bytes = process.peak_bytes()
        passed = [max(0, offset - 2 * LOOK_AHEAD) for offset in last.offsets]
        due_by = events.time_reached(passed) - SLACK - SECOND
        rows = cluster.read(job.sink, sampled(stream))
        found.rows_checked = check_rows(workload, events, rows, due_by)
    print(f"{type(system).__name__}: {found}", flush=True)
    return found


def _span(watch: Watch, first: int, end: int) -> tuple[float, Sample]:
    """Events a CPU-second, while all partitions are between those events."""
    start = watch.next_commit()
    while min(start.offsets) < first / PARTITIONS + 1.5 * LOOK_AHEAD:
        start = watch.next_commit()
    last, began = watch.next_commit(), time.monotonic()
    while last.events < end - LOOK_AHEAD and time.monotonic() - began < SPAN_SECONDS:
        if end == watch.job.workload.stream.zipf_from and max(last.offsets) > end / PARTITIONS:
            break
        last = watch.next_commit()
    return round((last.events - start.events) / (last.cpu - start.cpu), 1), last


def _key_bytes_apart(keys: int) -> float:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_key_bytes, keys).result()


def _key_bytes(keys: int) -> float:
    """What a key on disk takes in memory. These keys are short enough to take nothing more."""
    pipeline = {
        "name": "keys",
        "source": {"topic": "in"},
        "key": "k",
        "time": {"field": "ts", "unit": "ms", "grace": "0s", "patience": "0s"},
        "windows": {"w": {"size": "30d", "every": "event"}},
        "aggregates": {"n": {"op": "count"}},
        "sink": {"topic": "out"},
    }
    plan = Plan(parse_pipeline(pipeline), overflow=crowded(random.Random(0), pressures=[1]))
    task, used = Local(plan, "in", 0, NOW), []
    for first in range(0, keys, 10_000):
        events = (b'{"ts":%d,"k":%d}' % (key, key) for key in range(first, first + 10_000))
        task.feed(records(events, first), NOW)
        while task.rows_due:
            task.rows(10_000)
        task.checkpoint()
        plan.make_room()
        release_freed()
        used.append((task.keys_on_disk, resident_bytes()))
    return round((used[-1][1] - used[0][1]) / (used[-1][0] - used[0][0]), 1)
