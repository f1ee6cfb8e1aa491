"""Asking two workers for keys' values, with a million keys held and events flowing."""

import http.client
import json
import multiprocessing
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from confluent_kafka import Producer

from benchmarks.check import WrongRows
from benchmarks.process import cpu_seconds
from benchmarks.results import Queries
from tests.serving.asking import SERVE, SIGNED, port_of
from tests.support.broker import Broker
from tests.support.deployment import Deployment

RATE, PARTITIONS, BATCH = 10_000, 4, 10_000
ASKS, ASKS_A_SECOND, SECONDS = 2000, 200, 10
EVENT_ASKS_A_SECOND = 50  # from 100, one connection is full, and the times are those of its queue
WARM_UP_SECONDS = 60  # the broker's JIT compiler takes half a core at first
WORK = {
    "windows": {"30d": {"size": "30d", "every": "event"}},
    "aggregates": {
        "n": {"op": "count"},
        "total": {"op": "sum", "field": "ms"},
        "worst": {"op": "max", "field": "ms"},
    },
}
OTHER_KEYS = {"by_ms": {"op": "count", "key": "ms"}, "by_user": {"op": "count", "key": "user"}}


def measure(scale: float) -> Queries:
    """Events go on coming for the upper half of the keys. Every answer is checked."""
    keys = int(1_000_000 * scale)
    with _asking(keys, WORK) as (worker, client):
        own = _partitions_of(worker)
        here = client.latencies(lambda key: key % PARTITIONS in own)
        there = client.latencies(lambda key: key % PARTITIONS not in own)
        rate = client.batch_rate(lambda key: key % PARTITIONS in own, worker.process.pid)
    return Queries(keys, *here, *there, rate)


def measure_events(scale: float) -> list[float]:
    """The same, for one event of three keys."""
    work = WORK | {"aggregates": WORK["aggregates"] | OTHER_KEYS, "regroups": True}
    with _asking(int(1_000_000 * scale), work) as (_, client):
        return client.latencies(lambda _: True, as_events=True)


def measure_on_disk(scale: float) -> list[float]:
    """The same, for the first worker's keys that have had no event since they left memory."""
    keys = int(1_000_000 * scale)
    with _asking(keys, WORK, "--max-memory=200M") as (worker, client):
        own = _partitions_of(worker)
        on_disk = int(worker.metric("twostack_keys_on_disk"))
        if on_disk < keys / 5:
            raise RuntimeError(f"only {on_disk:,} keys are on disk")
        return client.latencies(lambda key: key % PARTITIONS in own and key < keys // 3)


@contextmanager
def _asking(keys: int, work: dict[str, Any], *options: str) -> Iterator[tuple[Any, "_Client"]]:
    defaults = {"session.timeout.ms": None, "transaction.timeout.ms": None}
    with (
        Broker(long_run=True) as broker,
        tempfile.TemporaryDirectory(prefix="twostack-bench-") as folder,
        Deployment(
            broker, Path(folder), partitions=PARTITIONS, kafka=defaults, serve=SERVE, **work
        ) as job,
    ):
        workers = [job.start(options=options), job.start(options=options)]
        job.wait_for(lambda: all(each.wait_until_working().ready() for each in workers), "both")
        for key in range(keys):
            job.put(key % PARTITIONS, _event(key))
        job.flush()
        job.catch_up()
        sender = multiprocessing.get_context("spawn").Process(
            target=_send, args=(broker.bootstrap, job.source, keys), daemon=True
        )
        sender.start()
        try:
            time.sleep(WARM_UP_SECONDS)
            with closing(_Client(port_of(workers[0]), job.name, keys)) as client:
                yield workers[0], client
        finally:
            sender.kill()


def _partitions_of(worker: Any) -> set[int]:
    return {int(x.labels["partition"]) for x in worker.samples("twostack_consumer_lag_records")}


def _event(key: int) -> bytes:
    event = b'{"ts":%d,"page":"c-%d","ms":%d,"user":%d}'
    return event % (time.time() * 1000, key, key % 997, key // 2)


def _send(bootstrap: str, topic: str, keys: int) -> None:
    producer, start, sent = Producer({"bootstrap.servers": bootstrap}), time.time(), 0
    while True:
        time.sleep(0.005)
        for _ in range(int((time.time() - start) * RATE) - sent):
            key, sent = random.randrange(keys // 2, keys), sent + 1
            producer.produce(topic, _event(key), partition=key % PARTITIONS)
        producer.poll(0)


class _Client:
    def __init__(self, port: int, name: str, keys: int) -> None:
        self._connection = http.client.HTTPConnection("127.0.0.1", port)
        self._path, self._keys = f"/v1/pipelines/{name}/rows", keys

    def close(self) -> None:
        self._connection.close()

    def latencies(self, is_wanted: Callable[[int], bool], as_events: bool = False) -> list[float]:
        """The median and p99, in ms, from when each request was due."""
        start, taken = time.perf_counter(), []
        rate = EVENT_ASKS_A_SECOND if as_events else ASKS_A_SECOND
        for number in range(ASKS):
            due, (key,) = start + number / rate, self._some(1, is_wanted)
            time.sleep(max(0.0, due - time.perf_counter()))
            if as_events:
                self._ask([key], "POST", self._path, b'{"events":[%s]}' % _event(key))
            else:
                self._ask([key], "GET", f"{self._path}?key=c-{key}", None)
            taken.append(1000 * (time.perf_counter() - due))
        return [round(float(ms), 1) for ms in np.percentile(taken, [50, 99])]

    def batch_rate(self, is_wanted: Callable[[int], bool], pid: int) -> int:
        """Keys for each second of CPU that the worker uses beyond what the events take."""
        before = cpu_seconds(pid)
        time.sleep(SECONDS / 2)
        usual = (cpu_seconds(pid) - before) / (SECONDS / 2)
        start, before, count = time.monotonic(), cpu_seconds(pid), 0
        while time.monotonic() - start < SECONDS / 2:
            keys = self._some(BATCH, is_wanted)
            self._ask(keys, "POST", self._path, json.dumps({"keys": [f"c-{key}" for key in keys]}))
            count += len(keys)
        return round(count / (cpu_seconds(pid) - before - usual * (time.monotonic() - start)))

    def _some(self, count: int, is_wanted: Callable[[int], bool]) -> list[int]:
        return [*filter(is_wanted, random.choices(range(self._keys), k=8 * count + 99))][:count]

    def _ask(self, keys: list[int], *request: Any) -> None:
        self._connection.request(*request, SIGNED)
        answer = json.loads(self._connection.getresponse().read())
        if "rows" not in answer:
            raise WrongRows(str(answer))
        for key, row in zip(keys, answer["rows"], strict=True):
            n = 1 if key < self._keys // 2 else max(1, row["n"])
            lacks_any = (
                row.get("by_user", 2) < 2 or row.get("by_ms", self._keys) < self._keys // 997
            )
            if lacks_any or (row["page"], row["n"], row["total"]) != (
                f"c-{key}",
                n,
                n * (key % 997),
            ):
                raise WrongRows(f"key {key}: {row}")
