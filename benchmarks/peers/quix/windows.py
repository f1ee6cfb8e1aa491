"""The workloads in Quix Streams. Argument: the job's JSON file."""

import base64
import json
import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from datasketches import hll_sketch
from quixstreams import Application
from quixstreams.dataframe.windows import Aggregator, Count, Max, Mean, Min, Sum

Event = dict[str, Any]
GAMMA = 1.01 / 0.99


class Distinct(Aggregator):
    """HyperLogLog. Window state is JSON, so the sketch is held as text."""

    def initialize(self) -> str:
        return ""

    def agg(self, old: str, new: Event, timestamp: int) -> str:
        sketch = hll_sketch.deserialize(base64.b64decode(old)) if old else hll_sketch(12)
        sketch.update(new[self.column])
        return base64.b64encode(sketch.serialize_compact()).decode()

    def result(self, value: str) -> int:
        return round(hll_sketch.deserialize(base64.b64decode(value)).get_estimate())


class Buckets(Aggregator):
    """DDSketch's logarithmic buckets as a JSON object, which needs no encoding on each event."""

    def initialize(self) -> dict[str, int]:
        return {}

    def agg(self, old: dict[str, int], new: Event, timestamp: int) -> dict[str, int]:
        bucket = str(math.ceil(math.log(new[self.column], GAMMA)))
        old[bucket] = old.get(bucket, 0) + 1
        return old

    def result(self, value: dict[str, int]) -> dict[str, int]:
        return value


def quantile(buckets: dict[str, int], q: float) -> float:
    remaining = math.ceil(q * sum(buckets.values()))
    for bucket in sorted(buckets, key=int):
        remaining -= buckets[bucket]
        if remaining <= 0:
            break
    return 2 * GAMMA ** int(bucket) / (1 + GAMMA)


AGGREGATES = {
    "requests": Count(),
    "total": Sum("ms"),
    "low": Min("ms"),
    "high": Max("ms"),
    "users": Distinct("user"),
    "p99_ms": Buckets("ms"),  # p50_ms is read from the same buckets
    "error_rate": Mean("failed"),
}


def row_maker(window: dict[str, Any]) -> Callable[..., Event]:
    def row(result: Event, key: str, timestamp: int, headers: Any) -> Event:
        end = result.pop("end")
        del result["start"]
        if buckets := result.get("p99_ms"):
            result |= {"p50_ms": quantile(buckets, 0.5), "p99_ms": quantile(buckets, 0.99)}
        bounds = {"window_start": end - window["size"], "window_end": end}
        return {"page": key, "window": window["name"], **bounds, **result}

    return row


def main(job: dict[str, Any]) -> None:
    app = Application(
        broker_address=job["bootstrap"],
        consumer_group=job["name"],
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        commit_interval=job["commit_ms"] / 1000,
        state_dir=Path(job["folder"]) / "state",
        consumer_extra_config={"fetch.queue.backoff.ms": 10},
        loglevel="WARNING",
    )
    source = app.topic(
        job["source"], key_deserializer="str", timestamp_extractor=lambda event, *_: event["ts"]
    )
    sink = app.topic(job["sink"], key_serializer="str")
    events = app.dataframe(source)
    if "error_rate" in job["columns"]:
        events["failed"] = events["status"] >= 500
    aggregates = {name: AGGREGATES[name] for name in job["columns"] if name in AGGREGATES}
    for window in job["windows"]:
        size, every, grace = window["size"], window["every"], job["grace"]
        if every is None:
            windowed = events.sliding_window(size - 1, grace)  # it includes both of its ends
        elif every == size:
            windowed = events.tumbling_window(size, grace)
        else:
            windowed = events.hopping_window(size, every, grace)
        windowed.agg(**aggregates).final().apply(row_maker(window), metadata=True).to_topic(sink)
    app.run()


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_text()))
