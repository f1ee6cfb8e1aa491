"""What is computed, over which input. Every system is given these same definitions."""

from dataclasses import dataclass, field, replace
from typing import Any

from benchmarks.streams import Stream

SECOND, MINUTE, HOUR, DAY = 1000, 60_000, 3_600_000, 86_400_000
SPANS = 3
SCALED_SPAN = 1_200_000
REGROUPED = {"partitioned_by_key": False}
# Input beyond the last span, so that reading ahead goes on to the end of it.
SPARE_EVENTS = 400_000


@dataclass(frozen=True)
class Window:
    name: str
    size: int
    every: int | None  # None: a row on every event
    panes: int | None = None


@dataclass(frozen=True)
class Workload:
    name: str
    summary: str
    stream: Stream
    windows: tuple[Window, ...]
    columns: tuple[str, ...]
    # Events in a measured span: whole windows where possible, so that each holds its pours.
    span: int
    grace: int = SECOND
    file: str | None = None  # in benchmarks/pipelines, if twostack runs one
    yardstick: "Workload | None" = None  # what the loops run beside it, if not the same
    # More settings for twostack, which leave the rows of its keys as they would be without.
    settings: dict[str, Any] = field(default_factory=dict, hash=False)

    def on_keys(self, keys: int) -> "Workload":
        """Scaled down: each key has the events and the rows that it had."""
        if keys == self.stream.keys:
            return self
        name, rate = f"{self.stream.name}@{keys}", self.stream.rate * keys / self.stream.keys
        stream = replace(self.stream, name=name, keys=keys, rate=rate)
        span = min(self.span, SCALED_SPAN)
        return replace(self, name=f"{self.name}@{keys}", stream=stream, span=span)

    @property
    def scaled(self) -> bool:
        return "@" in self.name

    @property
    def per_event(self) -> bool:
        return all(window.every is None for window in self.windows)

    @property
    def regroups(self) -> bool:
        return self.stream.spread or self.settings.get("source", {}) == REGROUPED

    @property
    def fill_time(self) -> int:
        """The event time from which every window is full."""
        return self.stream.start + max(window.size for window in self.windows) + self.grace

    @property
    def fill_events(self) -> float:
        return (self.fill_time - self.stream.start) / SECOND * self.stream.rate

    @property
    def rows_per_event(self) -> float:
        keys_per_event = self.stream.keys * SECOND / self.stream.rate
        return sum(keys_per_event / w.every if w.every else 1 for w in self.windows)

    @property
    def fields(self) -> tuple[str, ...]:
        """The fields that have to be decoded."""
        read = (FIELD_OF.get(column) for column in self.columns)
        return ("ts", self.stream.key_field, *dict.fromkeys(filter(None, read)))

    def events_needed(self, scale: float) -> int:
        """With a span to spare, for a JVM's warm-up or to replace one that was disturbed."""
        return int(self.fill_events + (SPANS + 1) * self.span * scale) + SPARE_EVENTS


OF_AMOUNT = ("sum", "min", "max", "mean", "variance", "last")
FIELD_OF = {
    **dict.fromkeys(("total", "low", "high", "p50_ms", "p99_ms"), "ms"),
    **dict.fromkeys(("amount_10m", "amount_24h", *OF_AMOUNT), "amount"),
    "users": "user",
    "error_rate": "status",
    "id": "id",
    "merchants_24h": "merchant",
}
PLAIN = ("requests", "total", "low", "high")
SKETCHES = ("requests", "users", "p99_ms")
SRE = ("requests", "p50_ms", "p99_ms", "error_rate", "users")
FRAUD = ("id", "count_10m", "amount_10m", "count_24h", "amount_24h", "merchants_24h")

VIEWS = Stream("views", keys=1000, rate=10_000)
SLOW_VIEWS = Stream("slow-views", keys=100, rate=1000)
LATE_VIEWS = replace(SLOW_VIEWS, name="late-views", late=0.05)
REQUESTS = replace(SLOW_VIEWS, name="requests", shape="request", zipf=True)
PAYMENTS = Stream("payments", keys=1_000_000, rate=5_000_000 / 86_400, shape="payment")


def _hopping(seconds: int) -> tuple[Window]:
    return (Window(f"{seconds}s", seconds * SECOND, SECOND),)


HOP = Workload("hop", "60 s every 1 s; count, sum, min, max", VIEWS, _hopping(60), PLAIN, 4_800_000)
LONG = Workload("long", "1 h every 1 s; the same", SLOW_VIEWS, _hopping(3600), PLAIN, 7_200_000)
PER_EVENT = Workload(
    "per-event",
    "the maximum of the last 30 s, on every event",
    VIEWS,
    (Window("30s", 30 * SECOND, None),),
    ("high",),
    2_100_000,
)
CARDS = Workload(
    "fraud",
    "on every payment: its id, count and amount over 10 m and 24 h, distinct merchants",
    PAYMENTS,
    (Window("24h", DAY, None),),
    FRAUD,
    1_800_000,  # enough to take a peer from one of its slow checkpoints to the next
    grace=0,
    file="fraud.yaml",
)
ENDPOINTS = Workload(
    "sre",
    "1 m and 5 m every 10 s, 1 h every 1 m; p50, p99, error rate, distinct; Zipf keys",
    REQUESTS,
    (
        Window("1m", MINUTE, 10 * SECOND),
        Window("5m", 5 * MINUTE, 10 * SECOND),
        Window("1h", HOUR, MINUTE),
    ),
    SRE,
    3_600_000,
    file="sre.yaml",
)
TUMBLE = replace(
    HOP,
    name="tumble",
    summary="10 s; count, sum, min, max",
    windows=(Window("10s", 10 * SECOND, 10 * SECOND),),
)
DISTINCT = replace(
    HOP, name="distinct", summary="60 s every 1 s; count, distinct", columns=("requests", "users")
)
REGROUP = replace(
    HOP,
    name="regroup",
    summary="hop, with every key in every partition",
    stream=replace(VIEWS, name="spread-views", spread=True),
    span=2_400_000,
)
WIDE = replace(
    HOP,
    name="wide",
    summary="hop, on nested records of 1.3 kB",
    stream=replace(VIEWS, name="wide-views", shape="wide"),
    span=750_000,
)


def _compressed(base: Workload, suffix: str, summary: str, **batches: Any) -> Workload:
    stream = replace(base.stream, name=f"{base.stream.name}-{suffix}", **batches)
    return replace(base, name=f"{base.name}-{suffix}", summary=summary, stream=stream)


COMPRESSED = (
    _compressed(HOP, "zstd", "hop, in zstd", codec="zstd"),
    _compressed(WIDE, "zstd", "wide, in zstd", codec="zstd"),
    _compressed(HOP, "lz4", "hop, in lz4 batches of 10", codec="lz4", batch_records=10),
)
MAIN = (TUMBLE, HOP, LONG, DISTINCT, ENDPOINTS, PER_EVENT, CARDS, REGROUP, WIDE, *COMPRESSED)
SIMPLE = (TUMBLE, HOP, DISTINCT, PER_EVENT)  # which the libraries' window operators can run

# The same events and the same rows, at several window lengths.
PANES = (3, 30, 300, 3600)
LENGTHS = {
    panes: LONG
    if panes == 3600
    else replace(LONG, name=f"panes-{panes}", windows=_hopping(panes), span=HOP.span)
    for panes in PANES
}
FLAT = {
    kind: tuple(
        replace(
            LENGTHS[panes],
            name=f"{kind}-{panes}",
            summary=text,
            stream=stream,
            columns=columns,
            # With patience, a backlog's stragglers would all be on time.
            settings={"time": {"patience": "0s"}} if stream.late else {},
        )
        for panes in (30, 3600)
    )
    for kind, text, stream, columns in [
        ("plain", "count, sum, min, max", SLOW_VIEWS, PLAIN),
        ("sketches", "count, distinct, p99", SLOW_VIEWS, SKETCHES),
        ("late", "count, sum, min, max, with 5% of events late", LATE_VIEWS, PLAIN),
    ]
}

# Each beside the same loop, so that the machine's drift can be taken out of their ratio.
THREE_WINDOWS = replace(
    HOP,
    name="three-windows",
    summary="windows of 10 s and 30 s too, so three times the rows",
    windows=(*_hopping(10), *_hopping(30), *HOP.windows),
    yardstick=HOP,
)

SALES = replace(VIEWS, name="sales", shape="sale")
FLOATS_AND_MEAN = replace(
    HOP, name="floats-and-mean", stream=SALES, columns=("requests", "sum", "min", "max", "mean")
)
_FLOATS = replace(
    HOP,
    name="hop-floats",
    summary="floats, and a mean, a variance and the last value too",
    stream=SALES,
    columns=("requests", *OF_AMOUNT),
)
_UUIDS = replace(
    CARDS,
    name="fraud-uuids",
    summary="UUIDs for payments, cards and merchants",
    stream=replace(PAYMENTS, name="uuid-payments", uuids=True),
)
# Each, and the workload that it differs from in its details.
DETAILS = ((_FLOATS, HOP), (_UUIDS, CARDS))

SHAPED = tuple(
    replace(HOP, name=name, summary=summary, settings=settings, yardstick=HOP, span=span)
    for name, summary, span, settings in [
        ("computed", "one arithmetic field", HOP.span, {"fields": {"ms": "ms * 1"}}),
        (
            "pattern",
            "the key from a pattern, on 1,000 values",
            HOP.span,
            {"fields": {"page": 'extract(page, "^(/p/[0-9]+)")'}},
        ),
        (
            "lookup",
            "the key from a table of 1,000 entries",
            HOP.span,
            {
                "tables": {"pages": {"file": "pages.csv", "key": "id"}},
                "fields": {"page": 'coalesce(lookup("pages", page).path, "unknown")'},
            },
        ),
        (
            "dedupe",
            "a minute of ids, all different",
            600_000,
            {"fields": {"id": "$offset"}, "source": {"dedupe": {"by": "id", "within": "1m"}}},
        ),
        (
            "transform",
            "a function that returns its argument",
            600_000,
            {"source": {"transform": "unchanged:event"}},
        ),
    ]
)


def _with(base: Workload, name: str, summary: str, **settings: Any) -> Workload:
    settings = base.settings | settings
    yardstick = base.yardstick or base
    return replace(base, name=name, summary=summary, settings=settings, yardstick=yardstick)


_IN_PARIS = {"60s": {"size": "60s", "every": "1s", "zone": "Europe/Paris"}}
_BY_SERVICE = _with(
    replace(ENDPOINTS, stream=replace(REQUESTS, name="service-requests"), span=100_000),
    "sre-services",
    "a key of two fields, regrouped",
    fields={"service": 'extract(page, "^/p/(.)")'},
    key=["service", "page"],
    source=REGROUPED,
    sink={"key": "page"},
)
_WITH_DEVICES = _with(
    replace(CARDS, stream=replace(PAYMENTS, name="device-payments", devices=True), span=900_000),
    "fraud-regrouped",
    "regrouped",
    source=REGROUPED,
)
OTHER_KEYS = {
    "merchant_1h": {"op": "count", "over": "1h", "key": "merchant"},
    "merchant_amount_1h": {"op": "sum", "field": "amount", "over": "1h", "key": "merchant"},
    "device_cards": {"op": "distinct", "field": "card", "exact": True, "key": "device"},
}
THREE_KEYS = _with(
    replace(_WITH_DEVICES, columns=(*FRAUD, *OTHER_KEYS)),
    "fraud-three-keys",
    "its merchant's count and amount over 1 h, and its device's cards",
    aggregates=OTHER_KEYS,
)
# The order in which another key's owner hears of events is left to chance, and so unchecked.
THREE_KEYS_AT_ONCE = _with(
    replace(THREE_KEYS, columns=FRAUD),
    "three-keys-at-once",
    "`at_once`",
    windows={"24h": {"size": "24h", "every": "event", "at_once": True}},
)
_WEEK = Workload(
    "week", "", Stream("week", keys=100, rate=3), (Window("8d", 8 * DAY, None),), ("high",), 900_000
)
_AGO = [
    replace(
        _WEEK,
        name=f"ago-{ago}",
        summary=f"`ago: {ago}`",
        columns=(f"high_{ago}_ago",),
        yardstick=_WEEK,
    )
    for ago in ("7d", "1m")
]
# Each, and the workload that it adds to.
FEATURES = (
    (_with(HOP, "revise", "`revise: 1m`, and no stragglers", time={"revise": "1m"}), HOP),
    (_with(HOP, "zone", "a `zone`", windows=_IN_PARIS), HOP),
    (_with(_BY_SERVICE, "rollups", "two roll-ups", rollup=[["service"], []]), _BY_SERVICE),
    (THREE_KEYS, _WITH_DEVICES),
    (_AGO[0], _AGO[1]),
)
MONTHS = tuple(
    Workload(
        f"month-{each}",
        f"{each:,} events a key",
        Stream(f"month-{each}", keys=100, rate=100 * each * SECOND / (30 * DAY)),
        (Window("30d", 30 * DAY, None, panes=720),),
        PLAIN,
        400_000,
    )
    for each in (3600, 36_000)
)
AT_ONCE = _with(
    PER_EVENT,
    "at-once",
    "`at_once`, regrouped",
    source=REGROUPED,
    windows={"30s": {"size": "30s", "every": "event", "at_once": True}},
)


def _encoded(name: str, summary: str, encoding: Any, span: int) -> Workload:
    stream = replace(VIEWS, name=name, format=encoding)
    return replace(HOP, name=name, summary=summary, stream=stream, span=span)


FORMATS = (
    _encoded("avro", "Avro", "avro", 1_200_000),
    _encoded("protobuf", "Protobuf", "protobuf", 1_200_000),
)
FLOOD = _encoded("flood", "Broken JSON, all sent to the dead letters", "broken", 300_000)
