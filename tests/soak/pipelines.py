"""The soak's pipelines, eight for each group protocol.

A topic is keyed by shop, so those keyed by item regroup.
"""

from itertools import product

PARTITIONS = 6
GRACE, PANE = 2000, 5000
KEY_FIELDS = ("shop", "item")
BULK, SAMPLE = "orders", "sampled-orders"

# Every event goes through these. Sums of ids would show an event lost and another repeated.
BULK_WINDOWS = {"tumbling": (10_000, 10_000), "hopping": (60_000, PANE)}
# Some are late, which without patience follows from the records' order alone.
BULK_WORK = {
    "time": {"patience": "0s"},
    "windows": {
        name: {"size": f"{size}ms", "every": f"{every}ms"}
        for name, (size, every) in BULK_WINDOWS.items()
    },
    "aggregates": {
        "orders": {"op": "count"},
        "ids": {"op": "sum", "field": "id"},
        "largest": {"op": "max", "field": "cents"},
        "latest": {"op": "last", "field": "id"},
        "users": {"op": "distinct", "field": "user", "exact": True},
    },
}
# A sample is small enough for the brute-force oracle, so it covers the other kinds and sketches.
SAMPLE_WORK = {
    "windows": {
        "event": {"size": "1m", "every": "event"},
        "session": {"gap": "8s"},
        "cumulative": {"size": "2m", "every": "20s", "cumulative": True},
    },
    "aggregates": {
        "orders": {"op": "count"},
        "median": {"op": "quantile", "field": "cents", "q": 0.5},
        "users": {"op": "distinct", "field": "user"},
        "trail": {"op": "tests.engine.monoids:Trail", "field": "id"},
    },
}
_TOTALS = {"orders": {"op": "count"}, "ids": {"op": "sum", "field": "id"}}
_STEPS = {"windows": {"hopping": {"size": "20s", "every": "10s"}}, "aggregates": _TOTALS}
_KEYS = {
    "windows": {"event": {"size": "1m", "every": "event"}},
    "aggregates": _TOTALS
    | {
        "shop_ids": {"op": "sum", "field": "id", "key": "shop"},
        "user_trail": {"op": "tests.engine.monoids:Trail", "field": "id", "key": "user"},
        "all_orders": {"op": "count", "key": [], "over": "2s"},
    },
}
_ALERTS = {"when": "orders < 2", "emit": "transitions", "for": "10s"}
_REVISIONS = {"grace": "0s", "patience": "0s", "revise": "10s"}
# Each takes the sample, by its key. With no grace, many events revise a row.
FEATURES = {
    "revisions": ("item", {"time": _REVISIONS, "rollup": [[]]}),
    "top": ("item", {"sink": {"top": {"n": 50, "by": "ids"}}}),
    "keys": ("item", _KEYS),
    "alerts": ("shop", {"sink": {"on_empty": "fill", "fill_for": "30s", **_ALERTS}}),
}
PROTOCOLS = {"classic": {"session.timeout.ms": 6000}, "consumer": {"group.protocol": "consumer"}}


def pipelines(bootstrap, protocol):
    kafka = {"bootstrap.servers": bootstrap, "transaction.timeout.ms": 6000} | PROTOCOLS[protocol]
    works = [
        (f"{topic}-by-{key}", topic, key, work)
        for (topic, work), key in product([(BULK, BULK_WORK), (SAMPLE, SAMPLE_WORK)], KEY_FIELDS)
    ]
    works += [(name, SAMPLE, key, _STEPS | more) for name, (key, more) in FEATURES.items()]
    for label, topic, key, work in works:
        name = f"{label}-{protocol}"
        yield work | {
            "name": name,
            "kafka": kafka,
            # The last record of each partition only moves the watermark.
            "source": {"topic": topic, "partitioned_by_key": key == "shop", "where": "id >= 0"},
            "key": key,
            "time": {"field": "ts", "grace": f"{GRACE}ms", "idle": "never"} | work.get("time", {}),
            "sink": {"topic": name} | work.get("sink", {}),
            "commit_every": "500ms",
        }
