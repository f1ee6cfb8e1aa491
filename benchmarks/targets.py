"""The project's targets, judged against a run's results."""

from collections.abc import Iterator
from dataclasses import dataclass

from benchmarks.markdown import table
from benchmarks.parts import ENGINES
from benchmarks.ratios import against, cost, fastest, share
from benchmarks.results import Results
from benchmarks.workloads import (
    FEATURES,
    FLAT,
    FLOOD,
    FORMATS,
    HOP,
    MAIN,
    MONTHS,
    SHAPED,
    THREE_KEYS,
    THREE_WINDOWS,
)

SHARE_OF_PYTHON_LOOP = {
    "tumble": 1.5,
    "hop": 1.3,
    "per-event": 1.3,
    "distinct": 1.0,
    "regroup": 1.0,
    "fraud": 0.8,
    "sre": 0.7,
    "wide": 1.5,
}
MOST_FOR_SHAPING = {"computed": 1.15, "pattern": 1.3, "lookup": 1.3}
MOST_FOR_FEATURE = {
    "revise": 1.1,
    "zone": 1.05,
    "rollups": 1.3,
    "fraud-three-keys": 3.5,
    "ago-7d": 1.2,
}
PERCENT, TIMES = "{:.0%}", "{:,.2f}x"


@dataclass(frozen=True)
class Target:
    subject: str
    measured: float | None
    spelling: str
    at_least: float | None = None
    at_most: float | None = None

    @property
    def goal(self) -> str:
        if self.at_least is not None:
            return f"at least {self.spelling.format(self.at_least)}"
        return f"at most {self.spelling.format(self.at_most)}"

    @property
    def met(self) -> bool:
        if self.measured is None:
            return False
        least, most = self.at_least or float("-inf"), self.at_most or float("inf")
        return least <= self.measured <= most


def verdicts(results: Results) -> str:
    """Of the targets that were measured."""
    every = [*_comparison(results), *_costs(results), *_memory(results), *_serving(results)]
    every += [*_history(results), *_several_keys(results), *_beyond(results)]
    rows = [
        [it.subject, it.goal, it.spelling.format(it.measured), "met" if it.met else "MISSED"]
        for it in every
        if it.measured is not None
    ]
    return table(["Measure", "Target", "Measured", "Verdict"], rows)


def _comparison(results: Results) -> Iterator[Target]:
    for workload in MAIN:
        if least := SHARE_OF_PYTHON_LOOP.get(name := workload.name):
            ratio = against(results, name, "python-loop", workload)
            yield Target(f"{name}: speed against the Python loop", ratio, PERCENT, at_least=least)
    for workload in FORMATS:
        ratio = share(results, "formats", workload, HOP)
        yield Target(f"{workload.name}: speed against JSON", ratio, PERCENT, at_least=0.6)
    for workload in MAIN:
        best = fastest(results, workload.name, ENGINES, workload)
        subject = f"{workload.name}: speed against the faster of Flink and Jet"
        yield Target(subject, best[0] if best else None, TIMES, at_least=3)
    p99 = results.latency.p99_ms if results.latency else None
    subject = "Produce to committed row at 50,000 events a second, p99"
    yield Target(subject, p99, "{:,.0f} ms", at_most=200)


def _costs(results: Results) -> Iterator[Target]:
    for kind, (short, long) in FLAT.items():
        subject = f"Cost of 3,600 panes against 30: {kind}"
        yield Target(subject, cost(results, f"flat-{kind}", long, short), TIMES, at_most=1.1)
    floats = results.engine.integers / results.engine.floats if results.engine else None
    yield Target("The engine on floats with a mean, against integers", floats, TIMES, at_most=1.15)
    yield from _three_windows(results)
    for workload in SHAPED:
        if most := MOST_FOR_SHAPING.get(workload.name):
            subject = f"{workload.name}: cost against hop"
            yield Target(subject, cost(results, "shaping", workload, HOP), TIMES, at_most=most)
    for workload, base in FEATURES:
        if most := MOST_FOR_FEATURE.get(workload.name):
            subject = f"{workload.name}: cost against {base.name}"
            yield Target(subject, cost(results, workload.name, workload, base), TIMES, at_most=most)
    p99 = results.at_once.p99_ms if results.at_once else None
    yield Target("Produce to committed row, at once and regrouped", p99, "{:,.0f} ms", at_most=500)
    subject = "A flood of bad records: speed against hop"
    yield Target(subject, share(results, FLOOD.name, FLOOD, HOP), PERCENT, at_least=0.1)


def _three_windows(results: Results) -> Iterator[Target]:
    subject = "Three windows with one step, against one"
    part = THREE_WINDOWS.name
    yield Target(f"{subject}: CPU", cost(results, part, THREE_WINDOWS, HOP), TIMES, at_most=1.4)
    found = (results.figure(part, "twostack", w.name) for w in (THREE_WINDOWS, HOP))
    three, one = (each.state_bytes_per_event if each else None for each in found)
    state = three / one if three and one else None
    yield Target(f"{subject}: state written", state, TIMES, at_most=1.1)


def _memory(results: Results) -> Iterator[Target]:
    # A scaled-down run has fewer keys, and says nothing of these targets.
    memory = results.memory if results.memory and results.memory.keys >= 1_000_000 else None
    per_key = memory.bytes_per_key if memory else None
    yield Target("Memory for each of 1,000,000 keys", per_key, "{:,.0f} B", at_most=200)
    for name, megabytes in [("distinct", 200), ("fraud", 550)]:
        found = results.figure(name, "twostack", name)
        peak = found.peak_bytes / 1e6 if found else None
        yield Target(f"{name}: peak memory", peak, "{:,.0f} MB", at_most=megabytes)
    growth = memory.tenfold_bytes / memory.once_bytes if memory else None
    yield Target("Peak memory after ten times the events", growth, TIMES, at_most=1.05)
    few, many = (results.figure("months", "twostack", workload.name) for workload in MONTHS)
    growth = many.peak_bytes / few.peak_bytes if few and many else None
    yield Target("With `panes`: peak memory for ten times the events", growth, TIMES, at_most=1.05)
    restore = memory.restore_cpu_seconds if memory else None
    yield Target("Restoring 1,000,000 keys", restore, "{:.1f} CPU-s", at_most=3)


def _serving(results: Results) -> Iterator[Target]:
    found = results.queries if results.queries and results.queries.keys >= 1_000_000 else None
    here, there, rate = (
        (found.p99_ms, found.forwarded_p99_ms, found.batch_rate) if found else [None] * 3
    )
    yield Target("Asking for one key, p99", here, "{:.1f} ms", at_most=10)
    yield Target("Asking for one key of another worker, p99", there, "{:.1f} ms", at_most=20)
    yield Target("Asking in batches, keys a CPU-second", rate, "{:,.0f}", at_least=100_000)


def _several_keys(results: Results) -> Iterator[Target]:
    speed = against(results, THREE_KEYS.name, "flink-keyed", THREE_KEYS)
    yield Target(f"{THREE_KEYS.name}: speed against Flink", speed, TIMES, at_least=1.5)
    p99 = results.keys_latency.p99_ms if results.keys_latency else None
    yield Target("Produce to committed row, three keys at once", p99, "{:,.0f} ms", at_most=700)
    p99 = results.event_queries[1] if results.event_queries else None
    yield Target("Asking for one event of three keys, p99", p99, "{:.1f} ms", at_most=20)


def _beyond(results: Results) -> Iterator[Target]:
    p99 = results.disk_queries[1] if results.disk_queries else None
    yield Target("Asking for a key on disk, p99", p99, "{:.1f} ms", at_most=10)
    if (found := results.beyond) and (disk := found.on_disk) and found.in_memory:
        peak = max(disk.peak_bytes, disk.restore_peak_bytes) / found.limit_bytes
        yield Target("Beyond memory: peak against the limit", peak, PERCENT, at_most=1)
        speed = disk.zipf / found.in_memory.zipf
        yield Target("Beyond memory, Zipf: speed against memory", speed, PERCENT, at_least=0.5)
        flink = disk.even / found.flink.even if found.flink else None
        yield Target("Beyond memory, even: speed against RocksDB", flink, TIMES, at_least=2)
        yield Target("Memory for a key on disk", found.key_bytes, "{:.0f} B", at_most=64)


def _history(results: Results) -> Iterator[Target]:
    for each in results.training:
        subject = f"`--at` over {each.window}, with {each.features}, against DuckDB"
        speed = each.duckdb_cpu_seconds / each.cpu_seconds
        yield Target(f"{subject}: speed", speed, TIMES, at_least=1.5)
        yield Target(
            f"{subject}: memory", each.peak_bytes / each.duckdb_peak_bytes, TIMES, at_most=1
        )
    if grown := results.growth:
        ratio = grown.tenfold_cpu_seconds / grown.cpu_seconds
        yield Target("`--at` with ten times the events: CPU", ratio, TIMES, at_most=11)
    if seeded := results.seeding:
        ratio = seeded.cpu_seconds / seeded.replay_cpu_seconds
        yield Target("`rebuild --history` against a sorted replay: CPU", ratio, TIMES, at_most=2)
