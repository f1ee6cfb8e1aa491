"""What a run found, as it is kept in a JSON file."""

import statistics
from pathlib import Path

import msgspec
from msgspec import Struct, field


def spread(figures: list[float]) -> float:
    return (max(figures) - min(figures)) / statistics.median(figures)


class Throughput(Struct, omit_defaults=True):
    """One system on one workload, with every window full."""

    spans: list[float]  # events per CPU-second in each
    peak_bytes: int
    rows_checked: int
    broker_microseconds: float | None = None  # of the broker's CPU time, for each event
    state_bytes_per_event: float | None = None

    @property
    def rate(self) -> float:
        return statistics.median(self.spans)

    @property
    def spread(self) -> float:
        return spread(self.spans)


class Memory(Struct):
    keys: int
    few_keys_bytes: int  # the peak with 1,000 keys
    once_bytes: int  # the peak after one event for each key
    tenfold_bytes: int  # and after ten
    restore_cpu_seconds: float
    rows_checked: int

    @property
    def bytes_per_key(self) -> float:
        return (self.once_bytes - self.few_keys_bytes) / self.keys


class Latency(Struct):
    rate: float  # events per second offered
    p50_ms: float
    p99_ms: float
    max_ms: float
    rows_checked: int


class Ranking(Struct):
    keys: int
    peak_bytes: int


class QueueTiming(Struct):
    queue: str
    window: int
    mean_ns: float
    worst_ns: float


class Engine(Struct):
    """Events per CPU-second, with no broker."""

    integers: float
    floats: float
    rows_checked: int


class Width(Struct):
    """One pipeline at a low rate, without regrouping and with it."""

    window: str
    partitions: int
    local_cores: float
    regrouped_cores: float
    local_delay: float  # seconds from a window's end to its row, at the median
    regrouped_delay: float


class Outage(Struct):
    protocol: str
    fault: str
    pauses: list[float]  # for each trial, the longest that a row was overdue, in seconds


class Queries(Struct):
    keys: int
    p50_ms: float
    p99_ms: float
    forwarded_p50_ms: float
    forwarded_p99_ms: float
    batch_rate: int  # keys per CPU-second


class Training(Struct):
    """With a tenth as many labels as events."""

    window: str
    features: str
    events: int
    cpu_seconds: float
    peak_bytes: int
    duckdb_cpu_seconds: float
    duckdb_peak_bytes: int


class Growth(Struct):
    """Of `--at`, with ten times the events."""

    events: int
    cpu_seconds: float
    peak_bytes: int
    tenfold_cpu_seconds: float
    tenfold_peak_bytes: int


class Seeding(Struct):
    payments: int
    cards: int
    cpu_seconds: float
    peak_bytes: int
    replay_cpu_seconds: float
    replay_peak_bytes: int


class Phases(Struct):
    """One system with much history. The speeds are events per CPU-second."""

    even: float
    zipf: float = 0
    peak_bytes: int = 0
    disk_bytes: int = 0
    restore_cpu_seconds: float = 0
    restore_peak_bytes: int = 0
    rows_checked: int = 0


class Beyond(Struct):
    cards: int
    history: int  # payments of each
    limit_bytes: int
    key_bytes: float  # in memory, for a key on disk
    in_memory: Phases | None = None
    on_disk: Phases | None = None
    flink: Phases | None = None


class Part(Struct, omit_defaults=True):
    date: str = ""
    machine: str = ""
    worker: str = ""  # twostack's version
    throughput: dict[str, Throughput] = field(default_factory=dict)  # by SYSTEM/WORKLOAD


class Results(Struct):
    versions: dict[str, str] = field(default_factory=dict)
    parts: dict[str, Part] = field(default_factory=dict)
    memory: Memory | None = None
    latency: Latency | None = None
    at_once: Latency | None = None
    keys_latency: Latency | None = None
    ranking: Ranking | None = None
    engine: Engine | None = None
    queues: list[QueueTiming] = field(default_factory=list)
    widths: list[Width] = field(default_factory=list)
    outages: list[Outage] = field(default_factory=list)
    waiting_cores: float | None = None
    queries: Queries | None = None
    event_queries: list[float] = field(default_factory=list)  # the median and p99, in ms
    training: list[Training] = field(default_factory=list)
    growth: Growth | None = None
    seeding: Seeding | None = None
    beyond: Beyond | None = None
    disk_queries: list[float] = field(default_factory=list)  # as event_queries

    @classmethod
    def read(cls, path: Path) -> "Results":
        return msgspec.json.decode(path.read_bytes(), type=cls)

    def write(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        partial.write_bytes(msgspec.json.format(msgspec.json.encode(self)) + b"\n")
        partial.replace(path)

    def figure(self, part: str, system: str, workload: str) -> Throughput | None:
        return self.parts.get(part, Part()).throughput.get(f"{system}/{workload}")
