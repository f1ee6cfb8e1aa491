"""Decides what to measure and in which order, and saves each result as it comes."""

import datetime
import os
import platform
import re
import sys
import time
import traceback
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from benchmarks import (
    engine,
    jobs,
    latency,
    memory,
    outages,
    queries,
    queues,
    ranking,
    throughput,
    training,
    width,
)
from benchmarks.cluster import Cluster, cluster
from benchmarks.results import Results, Run
from benchmarks.streams import Stream
from benchmarks.systems.base import System
from benchmarks.systems.bytewax import Bytewax
from benchmarks.systems.flink import Flink
from benchmarks.systems.kafka_streams import KafkaStreams
from benchmarks.systems.quix import Quix
from benchmarks.systems.twostack import Floor, Twostack
from benchmarks.workloads import (
    AT_ONCE,
    DETAILS,
    FEATURES,
    FLAT,
    FLOOD,
    FORMATS,
    HOP,
    LENGTHS,
    MAIN,
    MONTHS,
    PER_EVENT,
    SHAPED,
    THREE_WINDOWS,
    Workload,
)

SYSTEMS: dict[str, System] = {
    system.name: system
    for system in (Twostack(), Floor(), Flink(), KafkaStreams(), Quix(), Bytewax())
}
_ALONE = ["twostack"]
_WITH_FLOOR = ["twostack", "floor"]
_Found = TypeVar("_Found")
# Each part's workloads, and the systems that run them.
PARTS: dict[str, tuple[list[Workload], list[str]]] = {
    **{workload.name: ([workload], list(SYSTEMS)) for workload in MAIN},
    "lengths": (list(LENGTHS.values()), [name for name in SYSTEMS if name != "floor"]),
    **{f"flat-{kind}": (list(pair), _WITH_FLOOR) for kind, pair in FLAT.items()},
    **{workload.name: ([workload], _WITH_FLOOR) for workload in DETAILS.values()},
    "shaping": ([HOP, *SHAPED], _WITH_FLOOR),
    **{workload.name: ([base, workload], _WITH_FLOOR) for workload, base in FEATURES},
    "months": (list(MONTHS), _ALONE),
    "top": ([], _ALONE),
    AT_ONCE.name: ([], _ALONE),
    THREE_WINDOWS.name: ([HOP, THREE_WINDOWS], _WITH_FLOOR),
    **{workload.name: ([HOP, workload], _ALONE) for workload in (*FORMATS, FLOOD)},
    "latency": ([PER_EVENT], _ALONE),  # which tells what full load is
    "memory": ([], _ALONE),
    "engine": ([], _ALONE),
    "queues": ([], _ALONE),
    "width": ([], _ALONE),
    "outages": ([], _ALONE),
    "queries": ([], _ALONE),
    "training": ([], _ALONE),
}


class Suite:
    def __init__(self, results: Results, path: Path, scale: float, profile: Path | None) -> None:
        self._results, self._path, self._scale, self._profile = results, path, scale, profile
        self._start = time.monotonic()
        self._run = Run(str(datetime.date.today()), _machine(), " ".join(sys.argv[1:]))
        results.runs.append(self._run)

    def run(self, parts: list[str], systems: list[str]) -> None:
        results, ready = self._results, set()
        for name in dict.fromkeys(s for part in parts for s in PARTS[part][1] if s in systems):
            with self._step(name):
                results.versions[name] = SYSTEMS[name].install()
                self._say(f"{name}: {results.versions[name]}")
                ready.add(name)
        if "engine" in parts and "twostack" in ready:
            self._measure_engine()
        if "training" in parts and "twostack" in ready:
            results.training = self._collect("training", training.measure(self._scale))
            results.write(self._path)
        if set(parts) <= {"engine", "training"}:  # which need no broker
            return
        with cluster() as broker:
            for stream, pairs in self._plan(parts, ready).items():
                with self._step(stream.name):
                    self._measure_stream(broker, stream, pairs)
            if "twostack" in ready:
                self._measure_alone(broker, parts)
        if "twostack" in ready:
            self._measure_on_own_brokers(parts)

    def _plan(self, parts: list[str], ready: set[str]) -> dict[Stream, list[tuple[str, Workload]]]:
        """The measurements by input, so that each input is loaded once."""
        plan: dict[Stream, list[tuple[str, Workload]]] = defaultdict(list)
        for workloads, systems in (PARTS[part] for part in parts):
            for pair in ((s, w) for w in workloads for s in systems if s in ready):
                name, workload = pair
                if reason := SYSTEMS[name].cannot(workload):
                    self._results.inexpressible[f"{name}/{workload.name}"] = reason
                elif pair not in plan[workload.stream]:
                    plan[workload.stream].append(pair)
        return plan

    def _measure_stream(
        self, broker: Cluster, stream: Stream, pairs: list[tuple[str, Workload]]
    ) -> None:
        count = max(SYSTEMS[name].events_needed(workload, self._scale) for name, workload in pairs)
        with jobs.loaded(broker, stream, count) as source:
            self._say(f"loaded {count:,} events of {stream.name}")
            for name, workload in pairs:
                together = ("twostack", workload) in pairs and ("floor", workload) in pairs
                if not (together and name == "floor"):
                    self._measure(broker, name, workload, source, together and name == "twostack")

    def _measure(
        self, broker: Cluster, name: str, workload: Workload, source: jobs.Input, with_floor: bool
    ) -> None:
        for each in (name, "floor") if with_floor else (name,):
            self._results.throughput.pop(f"{each}/{workload.name}", None)
        with self._step(f"{name}/{workload.name}"):
            for each, found in throughput.measure(
                broker, SYSTEMS[name], workload, source, self._scale, self._profile, with_floor
            ).items():
                self._results.throughput[f"{each}/{workload.name}"] = found
                self._say(
                    f"{each}/{workload.name}: {found.rate:,.0f} events per CPU-second"
                    f" ({min(found.spans):,.0f} to {max(found.spans):,.0f}),"
                    f" {found.peak_bytes / 1e6:,.0f} MB,"
                    f" {found.state_bytes_per_event:,.1f} state bytes an event,"
                    f" {found.rows_checked:,} rows checked"
                    + ("" if found.steady else "; windows not full")
                )

    def _measure_engine(self) -> None:
        self._results.engine = None
        with self._step("engine"):
            self._results.engine = engine.measure(self._scale)
            self._say(str(self._results.engine))

    def _measure_alone(self, broker: Cluster, parts: list[str]) -> None:
        results = self._results
        if "latency" in parts:
            results.latency = None
            with self._step("latency"):
                full_load = results.throughput[f"twostack/{PER_EVENT.name}"].wall_rate
                results.latency = latency.measure(broker, PER_EVENT, full_load / 2, self._scale)
                self._say(str(results.latency))
        if AT_ONCE.name in parts:
            results.at_once = None
            with self._step(AT_ONCE.name):
                results.at_once = latency.measure(broker, AT_ONCE, 10_000, self._scale)
                self._say(str(results.at_once))
        if "top" in parts:
            results.ranking = None
            with self._step("top"):
                results.ranking = ranking.measure(self._scale)
                self._say(str(results.ranking))
        if "memory" in parts:
            results.memory = None
            with self._step("memory"):
                results.memory = memory.measure(broker, self._scale)
                self._say(str(results.memory))
        if "queues" in parts:
            results.queues = self._collect("queues", queues.measure(self._scale))

    def _measure_on_own_brokers(self, parts: list[str]) -> None:
        results = self._results
        if "width" in parts:
            results.widths = self._collect("width", width.measure(self._scale))
        if "queries" in parts:
            results.queries = None
            with self._step("queries"):
                results.queries = queries.measure(self._scale)
                self._say(str(results.queries))
        if "outages" in parts:
            results.outages = self._collect("outages", outages.measure())
            results.waiting_cores = None
            with self._step("waiting"):
                results.waiting_cores = outages.measure_waiting()
                self._say(f"waiting for the brokers: {results.waiting_cores} cores")
        results.write(self._path)

    def _collect(self, label: str, measurements: Iterator[_Found]) -> list[_Found]:
        found = []
        with self._step(label):
            for each in measurements:
                found.append(each)
                self._say(str(each))
        return found

    @contextmanager
    def _step(self, label: str) -> Iterator[None]:
        """A failure is recorded, and the run goes on."""
        self._results.failed.pop(label, None)
        try:
            yield
        except Exception as error:
            traceback.print_exc()
            self._results.failed[label] = f"{type(error).__name__}: {error}".splitlines()[0]
            self._say(f"{label}: FAILED")
        self._run.seconds = round(time.monotonic() - self._start)
        self._results.write(self._path)

    def _say(self, text: str) -> None:
        minutes, seconds = divmod(int(time.monotonic() - self._start), 60)
        print(f"{minutes:2}:{seconds:02} {text}", flush=True)


def _machine() -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    cpu = f"{os.cpu_count()} cores of {models[0] if models else platform.machine()}"
    return f"{cpu}, {gib:.0f} GiB, Python {platform.python_version()}"
