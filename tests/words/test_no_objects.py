"""From a record's bytes to a row's, with checkpoints, an ordinary event makes no Python object."""

import ctypes
import io
import json
import random
import subprocess
import sysconfig
import uuid
from datetime import UTC, datetime
from pathlib import Path

import fastavro
import pytest
import yaml

from tests.state.common import NOW, shipped
from tests.support.needs import program
from tests.support.registry import Registry
from tests.support.waiting import wait_until
from worker.base.build import COMPILED
from worker.base.errors import Pending
from worker.engine.entry import Local, Receiver, Sender
from worker.engine.plan.plan import Plan
from worker.engine.records import Record, Records
from worker.pipeline.load import parse_pipeline

pytestmark = pytest.mark.skipif(not COMPILED, reason="interpreted, every word is an object")

EVENTS = 12_000  # to warm up, and as many again to count
START = 1_767_225_600_000
HOPPING = "windows: {w: {size: 30s, every: 10s}}"
PER_EVENT = "windows: {w: {size: 300ms, every: event}}"
PLAIN = "aggregates: {n: {op: count}, total: {op: sum, field: amount}, top: {op: max, field: ms}}"
NUMBERS = """aggregates:
  mean: {op: mean, field: ratio}
  spread: {op: stddev, field: amount}
  quoted: {op: sum, field: price}
  recent: {op: ewma, field: amount, half_life: 1s}
  slowest: {op: arg_max, field: city, by: ms}"""
SKETCHES = """aggregates:
  users: {op: distinct, field: id}
  exactly: {op: distinct, field: city, exact: true}
  p99: {op: quantile, field: amount, q: 0.99}"""
SHAPED = """fields: {cents: round(amount * 100), town: 'concat(lower(page), "/", city)'}
source: {where: 'ms > 1 and city != "Oslo" and page not in ["/a", "/b"]'}
aggregates:
  n: {op: count}
  slow: {op: count, where: ms >= 500 or not paid}
  sum: {op: sum, field: cents}
  last: {op: last, field: town}
derive: {share: slow / n}
sink: {when: n > 0, include: [id, note]}"""
REGROUPED = "source: {partitioned_by_key: false}"
CASES = {
    "hopping": (HOPPING, PLAIN),
    "per event": (PER_EVENT, PLAIN),
    "floats": (PER_EVENT, NUMBERS),
    "UUIDs": (PER_EVENT, "key: card\naggregates: {n: {op: distinct, field: id, exact: true}}"),
    "composite key": (PER_EVENT, PLAIN, "key: [page, city]\nsink: {key: [city, page]}"),
    "record key": (PER_EVENT, PLAIN, "key: $key"),
    "ISO time": (HOPPING, PLAIN, "time: {field: iso}"),
    "shaped": (PER_EVENT, SHAPED),
    "sketches": (HOPPING, SKETCHES),
    "sliding sketches": ("windows: {w: {size: 5s, every: event}}", SKETCHES),
    "dedupe": (HOPPING, PLAIN, "source: {dedupe: {by: id, within: 5s}}"),
    "regrouped panes": ("key: id", HOPPING, NUMBERS, REGROUPED),
    "regrouped events": (PER_EVENT, NUMBERS, REGROUPED),
    "avro": (PER_EVENT, PLAIN, "source: {format: avro}"),
    "protobuf": (PER_EVENT, PLAIN, "source: {format: protobuf}"),
}
TYPES = {"ts": "long", "page": "string", "amount": "double", "ms": "long"}
AVRO = {"type": "record", "name": "E", "fields": [{"name": n, "type": t} for n, t in TYPES.items()]}
PROTO = "message E { sint64 ts = 1; string page = 2; double amount = 3; sint64 ms = 4; }"


@pytest.fixture(scope="module")
def counter(tmp_path_factory):
    library = tmp_path_factory.mktemp("counter") / "counter.so"
    source, headers = Path(__file__).with_name("counter.c"), sysconfig.get_path("include")
    subprocess.check_call([program("cc"), "-shared", "-fPIC", "-I", headers, "-o", library, source])
    return ctypes.PyDLL(str(library))


def event(rng, number):
    time = START + 3 * number
    return {
        "ts": time,
        "iso": datetime.fromtimestamp(time / 1000, UTC).isoformat(),
        "id": str(uuid.UUID(int=rng.getrandbits(128))),
        "card": str(uuid.UUID(int=rng.randrange(20))),
        "page": f"/products/{rng.randrange(8)}",
        "city": rng.choice(["Malmö", "東京", "Oslo", "Lima"]),
        "note": "a long text " * 50,
        "amount": rng.randrange(100_000) / 100,
        "price": f"{rng.random():.2f}",
        "ratio": rng.random(),
        "ms": rng.randrange(1000),
        "paid": rng.random() < 0.5,
    }


def avro(value, kind):
    stream = io.BytesIO()
    fastavro.schemaless_writer(stream, kind, value)
    return stream.getvalue()


def encoder(format, registry):
    if format == "json":
        return lambda value: json.dumps(value, ensure_ascii=value["paid"]).encode()
    if format == "avro":
        frame, parsed = registry.add(AVRO), fastavro.parse_schema(AVRO)
        return lambda value: frame + avro(value, parsed)
    frame = registry.add(f'syntax = "proto3"; {PROTO}', "PROTOBUF") + b"\0"

    def protobuf(value):
        """Its zigzag integers and its doubles are Avro's."""
        numbers = [avro(value[name], TYPES[name]) for name in ("ts", "amount", "ms")]
        page = value["page"].encode()
        return frame + b"\x08%b\x19%b\x20%b\x12%c%b" % (*numbers, len(page), page)

    return protobuf


def plan_for(parts, registry):
    pipeline = {"name": "words", "key": "page", "time": {"field": "ts"}, "sink": {"topic": "out"}}
    pipeline["source"] = {"topic": "in", "partitioned_by_key": True}
    for part in map(yaml.safe_load, parts):
        for name, value in part.items():
            pipeline[name] = pipeline.get(name, {}) | value if type(value) is dict else value
    if "format" in pipeline["source"]:
        pipeline["schema_registry"] = {"url": registry.url}
    pipeline["time"]["patience"] = "0s"
    return Plan(parse_pipeline(pipeline))


class Job:
    def __init__(self, plan):
        self.first = (Sender if plan.pipeline.regroups else Local)(plan, "in", 0, NOW)
        self.last = Receiver(plan, "shuffle", 0, NOW) if self.first.sends else self.first
        self.last.expect([("in", 0)])

    def take(self, records):
        """Gives how many rows came of them, or None while a schema is being fetched."""
        try:
            self.first.feed(records, NOW)
        except Pending:
            return None
        for _, value in shipped(self.first, self.first.checkpoint(), 1) if self.first.sends else ():
            self.last.feed([Record(value, offset=max(0, self.last.offset))], NOW)
        rows = 0
        while self.last.rows_due:
            rows += len(self.last.rows(100_000))
        self.last.checkpoint()
        return rows


@pytest.mark.parametrize("case", CASES)
def test_objects_follow_the_batches_and_not_the_events(case, counter):
    rng = random.Random(1)
    with Registry() as registry:
        plan = plan_for(CASES[case], registry)
        encode, job = encoder(plan.pipeline.source.format, registry), Job(plan)
        values = (event(rng, number) for number in range(2 * EVENTS))
        records = Records(
            Record(encode(x), x["card"].encode(), x["ts"], n) for n, x in enumerate(values)
        )
        first, rest = records.split_at(EVENTS)
        wait_until(lambda: job.take(first), "the first rows")
    counter.begin()
    try:
        rows = job.take(rest)
    finally:
        objects = counter.end()
    assert rows
    assert not job.first.take_dead_letters()
    assert objects < EVENTS / 4


def test_the_counter_counts(counter):
    counter.begin()
    texts = [str(number) for number in range(1000, 2000)]
    assert counter.end() >= len(texts)
