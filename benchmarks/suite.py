"""Runs parts in an order that loads each input once, and saves each result as it comes."""

import datetime
import os
import platform
import re
import time
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks import (
    beyond,
    engine,
    history,
    jobs,
    latency,
    memory,
    outages,
    queries,
    queues,
    ranking,
    training,
    width,
)
from benchmarks.cluster import Cluster, cluster
from benchmarks.parts import LOOPS, PARTS, SYSTEMS, measurements
from benchmarks.results import Part, Results, Throughput
from benchmarks.streams import Stream
from benchmarks.throughput import Measurement
from benchmarks.workloads import AT_ONCE, PER_EVENT, THREE_KEYS_AT_ONCE, Workload

# For each workload and system, the parts that want its figure.
Plan = dict[Workload, dict[str, list[str]]]


class Suite:
    def __init__(self, results: Results, path: Path, scale: float, profile: Path | None) -> None:
        self._results, self._path, self._scale, self._profile = results, path, scale, profile
        self._start = time.monotonic()
        self.failures: list[str] = []

    def run(self, parts: list[str], systems: list[str]) -> None:
        ready = []
        for name in dict.fromkeys(s for part in parts for s in PARTS[part][1] if s in systems):
            with self._step(name):
                self._results.versions[name] = SYSTEMS[name].install()
                self._say(f"{name}: {self._results.versions[name]}")
                ready.append(name)
        plans, scale = _plans(parts, ready), self._scale
        alone = parts if "twostack" in ready else []
        if plans or {"latency", "at-once", "keys-latency", "memory", "seeding", "beyond"} & {
            *alone
        }:
            with cluster() as broker:
                for stream, plan in plans.items():
                    with self._step(stream.name):
                        self._measure_stream(broker, stream, plan)
                self._fill(
                    alone,
                    (
                        "latency",
                        "latency",
                        lambda: latency.measure(broker, PER_EVENT, 50_000, scale),
                    ),
                    ("at-once", "at_once", lambda: latency.measure(broker, AT_ONCE, 10_000, scale)),
                    (
                        "keys-latency",
                        "keys_latency",
                        lambda: latency.measure(broker, THREE_KEYS_AT_ONCE, 10_000, scale),
                    ),
                    ("memory", "memory", lambda: memory.measure(broker, scale)),
                    ("seeding", "seeding", lambda: history.measure_seeding(broker, scale)),
                    ("beyond", "beyond", lambda: beyond.measure(broker, scale, ready)),
                )
        self._fill(
            alone,
            ("engine", "engine", lambda: engine.measure(scale)),
            ("top", "ranking", lambda: ranking.measure(scale)),
            ("queues", "queues", lambda: list(queues.measure(scale))),
            ("queries", "queries", lambda: queries.measure(scale)),
            ("event-queries", "event_queries", lambda: queries.measure_events(scale)),
            ("disk-queries", "disk_queries", lambda: queries.measure_on_disk(scale)),
            ("training", "training", lambda: list(training.measure(scale))),
            ("growth", "growth", lambda: history.measure_growth(scale)),
            ("width", "widths", lambda: list(width.measure(scale))),
            ("outages", "outages", lambda: list(outages.measure())),
            ("outages", "waiting_cores", outages.measure_waiting),
        )

    def _measure_stream(self, broker: Cluster, stream: Stream, plan: Plan) -> None:
        count = max(workload.events_needed(self._scale) for workload in plan)
        with jobs.loaded(broker, stream, count) as source:
            self._say(f"loaded {count:,} events of {stream.name}")
            for workload, wanted in plan.items():
                for name in (name for name in wanted if name not in LOOPS):
                    loops = [SYSTEMS[s] for s in LOOPS if s in wanted and name == "twostack"]
                    how = (self._scale, loops, self._profile)
                    self._measure(
                        Measurement(broker, SYSTEMS[name], workload, source, *how), wanted
                    )

    def _measure(self, measurement: Measurement, wanted: dict[str, list[str]]) -> None:
        system, workload = measurement.system.name, measurement.workload.name
        found: dict[str, Throughput] = {}
        with self._step(f"{system}/{workload}"):
            try:
                found = measurement.take()
            except Exception:
                self._keep(system, workload, found, wanted)
                raise
            self._keep(system, workload, found, wanted)

    def _keep(
        self, system: str, workload: str, found: dict[str, Throughput], wanted: dict[str, list[str]]
    ) -> None:
        """A loop's figure holds only beside the worker's that it ran in turns with."""
        for name in (system, *LOOPS) if system == "twostack" else (system,):
            label = f"{name}/{workload}"
            for part in wanted[system]:
                figures = self._dated(part).throughput
                figures.pop(label, None)
                if name in found and part in wanted[name]:
                    figures[label] = found[name]
            if figure := found.get(name):
                self._say(
                    f"{label}: {figure.rate:,.0f} events per CPU-second,"
                    f" spread {figure.spread:.0%}, broker {figure.broker_microseconds} µs an event,"
                    f" {figure.peak_bytes / 1e6:,.0f} MB, {figure.rows_checked:,} rows checked"
                )

    def _fill(self, parts: list[str], *fields: tuple[str, str, Callable[[], Any]]) -> None:
        """Each is a part, a field of the results, and what measures it."""
        for part, field, measure in fields:
            if part in parts:
                with self._step(field):
                    setattr(self._results, field, found := measure())
                    self._dated(part)
                    self._say(f"{part}: {found}")

    def _dated(self, name: str) -> Part:
        part = self._results.parts.setdefault(name, Part())
        part.date, part.machine = str(datetime.date.today()), _machine()
        part.worker = self._results.versions.get("twostack", "")
        return part

    @contextmanager
    def _step(self, label: str) -> Iterator[None]:
        """A failure is reported, and the run goes on."""
        try:
            yield
        except Exception as error:
            traceback.print_exc()
            self.failures.append(f"{label}: {type(error).__name__}: {error}".splitlines()[0])
            self._say(f"{label}: FAILED")
        self._results.write(self._path)

    def _say(self, text: str) -> None:
        minutes, seconds = divmod(int(time.monotonic() - self._start), 60)
        print(f"{minutes:2}:{seconds:02} {text}", flush=True)


def _plans(parts: list[str], systems: list[str]) -> dict[Stream, Plan]:
    plans: dict[Stream, Plan] = defaultdict(dict)
    for part in parts:
        for system, workload in measurements(part, systems):
            plans[workload.stream].setdefault(workload, {}).setdefault(system, []).append(part)
    return plans


def _machine() -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    cpu = f"{os.cpu_count()} cores of {models[0] if models else platform.machine()}"
    return f"{cpu}, {gib:.0f} GiB, Python {platform.python_version()}"
