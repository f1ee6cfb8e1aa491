"""The project's targets, judged against a run's results."""

from collections.abc import Iterator
from dataclasses import dataclass

from benchmarks.results import Results
from benchmarks.workloads import (
    DETAILS,
    FEATURES,
    FLAT,
    HOP,
    MONTHS,
    SHAPED,
    THREE_WINDOWS,
    Workload,
)

SHARE_OF_FLOOR = {
    "tumble": 0.65,
    "hop": 0.72,
    "per-event": 0.70,
    "distinct": 0.45,
    "regroup": 0.45,
    "sre": 0.45,
    "fraud": 0.45,
}
SHARE_OF_FLOOR |= {variant.name: SHARE_OF_FLOOR[name] for name, variant in DETAILS.items()}
TIMES_PEERS = {
    "Flink SQL": (1.5, ["flink"]),
    "Kafka Streams": (10, ["kafka-streams"]),
    "the faster Python peer": (30, ["quix", "bytewax"]),
}
FLAT_KINDS = {"plain": "plain aggregates", "sketches": "sketches", "late": "5% of events late"}
MOST_FOR_SHAPING = {"computed": 1.15, "pattern": 1.3, "lookup": 1.3}
MOST_FOR_FEATURE = {"revise": 1.1, "zone": 1.05, "rollups": 1.3}
PERCENT, TIMES = "{:.0%}", "{:,.2f}x"


@dataclass(frozen=True)
class Target:
    subject: str
    measured: float | None
    spelling: str
    at_least: float | None = None
    at_most: float | None = None
    steady: bool = True  # False if it is measured against windows that were not yet full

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


def targets(results: Results) -> list[Target]:
    return [*_speed(results), *_memory(results), *_serving(results)]


def _speed(results: Results) -> Iterator[Target]:
    def versus(subject: str, one: str, other: str, spelling: str, at_least: float) -> Target:
        pair = [results.throughput[name] for name in (one, other) if name in results.throughput]
        steady = all(found.steady for found in pair)
        return Target(
            subject, results.ratio(one, other), spelling, at_least=at_least, steady=steady
        )

    for name, share in SHARE_OF_FLOOR.items():
        pair = f"twostack/{name}", f"floor/{name}"
        yield versus(f"{name}: speed against the floor", *pair, PERCENT, at_least=share)
    for name in ("hop", "long"):
        for label, (times, systems) in TIMES_PEERS.items():
            peers = [f"{system}/{name}" for system in systems]
            complete = all(peer in results.throughput for peer in peers)
            best = max(peers, key=lambda peer: results.throughput[peer].rate) if complete else ""
            subject = f"{name}: speed against {label}"
            yield versus(subject, f"twostack/{name}", best, "{:,.1f}x", at_least=times)
    for kind, (short, long) in FLAT.items():
        subject = f"Cost of 3,600 panes against 30: {FLAT_KINDS[kind]}"
        yield Target(subject, cost(results, long, short), TIMES, at_most=1.1)
    floats = results.engine.integers / results.engine.floats if results.engine else None
    yield Target("The engine on floats with a mean, against integers", floats, TIMES, at_most=1.15)
    yield from _three_windows(results)
    for workload in SHAPED:
        if most := MOST_FOR_SHAPING.get(workload.name):
            subject = f"{workload.name}: cost against hop"
            yield Target(subject, cost(results, workload, HOP), TIMES, at_most=most)
    for workload, base in FEATURES:
        if most := MOST_FOR_FEATURE.get(workload.name):
            subject = f"{workload.name}: cost against {base.name}"
            yield Target(subject, cost(results, workload, base), TIMES, at_most=most)
    p99 = results.at_once.p99_ms if results.at_once else None
    yield Target("Produce to committed row, at once and regrouped", p99, "{:,.0f} ms", at_most=500)
    subject = "A flood of bad records: speed against hop"
    yield versus(subject, "twostack/flood", "twostack/hop", PERCENT, at_least=0.1)
    p99 = results.latency.p99_ms if results.latency else None
    yield Target("Produce to committed row at half load, p99", p99, "{:,.0f} ms", at_most=250)


def cost(results: Results, workload: Workload, base: Workload) -> float | None:
    """Each against the floor that ran in turns with it, which takes out the machine's drift."""
    slow, fast = (results.ratio(f"twostack/{w.name}", f"floor/{w.name}") for w in (workload, base))
    return fast / slow if fast and slow else None


def _three_windows(results: Results) -> Iterator[Target]:
    subject = "Three windows with one step, against one"
    yield Target(f"{subject}: CPU", cost(results, THREE_WINDOWS, HOP), TIMES, at_most=1.4)
    three, one = (results.throughput.get(f"twostack/{w.name}") for w in (THREE_WINDOWS, HOP))
    state = three.state_bytes_per_event / one.state_bytes_per_event if three and one else None
    yield Target(f"{subject}: state written", state, TIMES, at_most=1.1)


def _memory(results: Results) -> Iterator[Target]:
    # A scaled-down run has fewer keys, and says nothing of these targets.
    memory = results.memory if results.memory and results.memory.keys >= 1_000_000 else None
    per_key = memory.bytes_per_key if memory else None
    yield Target("Memory for each of 1,000,000 keys", per_key, "{:,.0f} B", at_most=200)
    for name, megabytes in [("distinct", 200), ("fraud", 550)]:
        found = results.throughput.get(f"twostack/{name}")
        peak = found.peak_bytes / 1e6 if found else None
        yield Target(f"{name}: peak memory", peak, "{:,.0f} MB", at_most=megabytes)
    growth = memory.tenfold_bytes / memory.once_bytes if memory else None
    yield Target("Peak memory after ten times the events", growth, TIMES, at_most=1.05)
    few, many = (results.throughput.get(f"twostack/{workload.name}") for workload in MONTHS)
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
    for each in (each for each in results.training if each.window == "30d"):
        subject = f"`--at` over 30 days, with {each.features}: speed against DuckDB"
        yield Target(subject, each.duckdb_cpu_seconds / each.cpu_seconds, TIMES, at_least=1)
