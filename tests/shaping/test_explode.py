"""Records that give many events: `explode` and `transform`, in every format."""

import itertools
import json
import random
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from google.protobuf import descriptor_pool, message_factory, timestamp_pb2

from tests.engine.checks import UNITS, seeded, showing
from tests.engine.harness import Regrouped, local
from tests.engine.random_events import random_steps, scatter
from tests.engine.random_pipelines import KINDS, random_pipeline
from tests.events.samples import avro_bytes, avro_record, json_object
from tests.events.test_protobuf import descriptor
from tests.shaping.jobs import T, column, command, fed, reasons, run
from tests.support.oracle import assert_rows, recompute, recompute_regrouped
from tests.support.seeds import seeds
from worker.base.errors import Rejected
from worker.engine.records import Record
from worker.events.json.careful import tree_carefully
from worker.events.json.decoder import JsonDecoder
from worker.events.paths import cut_down, wanted_for
from worker.kafka.run.outbox import address_letter

EACH = {"w": {"size": "1ms", "every": "event", "max_events": 1}}


def in_batches(rng, steps):
    """Runs of events become records, with their first one's key, timestamp and clock."""
    for is_event, run_of in itertools.groupby(
        steps, lambda x: isinstance(getattr(x, "value", 0), dict)
    ):
        pending = list(run_of)
        while is_event and pending:
            taken = [pending.pop(0) for _ in range(min(len(pending), rng.randint(1, 7)))]
            cut = rng.randint(0, len(taken))
            groups = [{"e": [each.value for each in part]} for part in (taken[:cut], taken[cut:])]
            yield replace(taken[0], value={"groups": groups})
        yield from pending


def one_by_one(history):
    for step in history:
        groups = step.value.get("groups") if isinstance(getattr(step, "value", 0), dict) else None
        if groups is not None:
            yield from (replace(step, value=each) for group in groups for each in group["e"])
        else:
            yield step


def flatten(record):
    return [event for group in record["groups"] for event in group["e"]]


def batched(rng, pipeline):
    if rng.random() < 0.3:
        return pipeline | {"source": pipeline["source"] | {"transform": f"{__name__}:flatten"}}
    fields = {"e": "groups.e"} | {
        name: f"e.{name}" for name in ("ts", "k", "i", "v", "u", "j", "n")
    }
    return pipeline | {"source": pipeline["source"] | {"explode": "groups.e"}, "fields": fields}


@pytest.mark.parametrize("regroups", [False, True])
def test_a_batch_gives_the_rows_that_its_events_would_one_by_one(regroups):
    for seed in seeds(40):
        with seeded(seed, "batches") as rng:
            unit = rng.choice(UNITS)
            pipeline = random_pipeline(rng, rng.choice(KINDS), unit, regroups)
            pipeline["sink"].pop("emit", None)
            steps = in_batches(rng, random_steps(rng, unit, 120))
            steps = [step for step in steps if getattr(step, "value", 0) != b"[1]"]
            with showing(pipeline):
                (check_regrouped if regroups else check_local)(rng, pipeline, steps)


def check_local(rng, pipeline, steps):
    runner = local(batched(rng, pipeline), steps)
    while runner.pending:
        runner.advance(rng.randint(1, 9))
        runner.fidget(rng, 0.1)
    runner.task.finish()
    runner.drain()
    runner.collect()
    expected = recompute(pipeline, list(one_by_one(runner.history)))
    assert_rows(runner.rows, expected)
    assert sum(len(dead.elements) or 1 for dead in runner.dead_letters) == len(
        expected.dead_letters
    )
    assert len({(dead.offset, dead.reason) for dead in runner.dead_letters}) == len(
        runner.dead_letters
    )


def check_regrouped(rng, pipeline, steps):
    group = Regrouped(batched(rng, pipeline), scatter(rng, steps), targets=2)
    while group.busy:
        group.step(rng, 4, 0.1)
    group.finish()
    histories = {place: list(one_by_one(own)) for place, own in group.histories.items()}
    assert_rows(group.rows, recompute_regrouped(pipeline, histories))


@pytest.mark.parametrize(
    ("value", "elements", "empty"),
    [
        ([{"b": [1, 2]}, {"b": [3]}], [1, 2, 3], 0),
        ({"b": 1}, [1], 0),
        ([{"b": [[1, 2], []]}], [[1, 2], []], 0),
        ([{"b": []}, {}, None, 7, {"b": None}, {"b": [0]}], [0], 5),
        ([], [], 1),
        (None, [], 1),
    ],
)
def test_what_counts_as_an_element(value, elements, empty):
    record = json.dumps({"ts": T, "k": 1, "a": value}).encode()
    last = {"x": {"op": "last", "field": "a.b"}}
    task, rows = fed([record], source={"explode": "a.b"}, windows=EACH, aggregates=last)
    assert ([row["x"] for row in rows], task.take_counts().empty) == (elements, empty)


def test_an_outer_value_that_is_kept_holds_its_own_element():
    last = {"x": {"op": "last", "field": "a"}}
    result = run([{"a": {"b": [1, 2]}}], source={"explode": "a.b"}, windows=EACH, aggregates=last)
    assert column(result, "x") == [{"b": 1}, {"b": 2}]


def test_a_name_that_holds_dots_can_be_exploded():
    shaping = {"fields": {"e": 'field("a.b")'}, "aggregates": {"x": {"op": "sum", "field": "e.v"}}}
    assert column(
        run([{"a.b": [{"v": 1}, {"v": 2}]}], source={"explode": "a.b"}, **shaping), "x"
    ) == [3]


def test_a_record_is_a_dead_letter_once_for_each_reason():
    items = [{"ts": T}, {"k": 1, "ts": "soon"}, {"k": 1, "ts": T}, *[{"ts": T}] * 150]
    task, rows = fed([json.dumps(items).encode()], source={"explode": "$value"})
    no_key, bad_time = task.take_dead_letters()
    assert (rows[0]["n"], no_key.reason, bad_time.reason) == (1, "no_key", "bad_time")
    assert (no_key.elements, bad_time.elements) == ((0, *range(3, 102)), (1,))
    assert dict(address_letter(no_key, 10**6)[2])["elements"].startswith("0,3,4,")


@pytest.mark.parametrize("lines", [1, 2])
def test_a_file_whose_lines_are_arrays(tmp_path, lines):
    shaping = {"fields": {"ts": "$value[0]", "k": "$value[1]"}, "source": {"explode": "$value"}}
    assert column(command(tmp_path, [[[T, "a"], [T, "a"]]] * lines, **shaping), "n") == [2 * lines]
    plain = command(tmp_path, [[{"ts": T, "k": "a"}]] * lines)
    assert column(plain, "n") == [lines]
    assert ("run needs source.explode: $value" in plain.stderr) == (lines > 1)


ITEM = avro_record(
    "Item", at={"type": "long", "logicalType": "timestamp-micros"}, qty="int", sku="bytes"
)
ORDER = avro_record("Order", shop="string", items={"type": "array", "items": ITEM})
PROTO = """
name: "order.proto" syntax: "proto3" dependency: "google/protobuf/timestamp.proto"
message_type {
  name: "Order"
  field { name: "shop" number: 1 type: TYPE_STRING }
  field { name: "items" number: 2 label: LABEL_REPEATED type: TYPE_MESSAGE type_name: ".Item" }
}
message_type {
  name: "Item"
  field { name: "at" number: 1 type: TYPE_MESSAGE type_name: ".google.protobuf.Timestamp" }
  field { name: "qty" number: 2 type: TYPE_INT32 }
  field { name: "sku" number: 3 type: TYPE_BYTES }
}
"""
SOLD = [(T // 1000, 2, b"x"), (T // 1000 + 1, 3, b"y"), (T // 1000 + 60, 5, b"x")]


def order_in(format, registry):
    if format == "json":
        items = [{"at": at, "qty": qty, "sku": sku.decode()} for at, qty, sku in SOLD]
        return registry.add({}, "JSON") + json.dumps({"shop": "s", "items": items}).encode()
    if format == "avro":
        items = [{"at": at * 10**6, "qty": qty, "sku": sku} for at, qty, sku in SOLD]
        return registry.add(ORDER) + avro_bytes(ORDER, {"shop": "s", "items": items})
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
    pool.AddSerializedFile(descriptor(PROTO).SerializeToString())
    order = message_factory.GetMessageClass(pool.FindMessageTypeByName("Order"))
    items = [{"at": {"seconds": at}, "qty": qty, "sku": sku} for at, qty, sku in SOLD]
    return (
        registry.add(descriptor(PROTO)) + b"\0" + order(shop="s", items=items).SerializeToString()
    )


def per_item(order):
    return (order | {"items": item} for item in order["items"])


@pytest.mark.parametrize("format", ["json", "avro", "protobuf"])
@pytest.mark.parametrize(
    "how", [{"explode": "items"}, {"transform": f"{__name__}:per_item"}], ids=min
)
def test_every_format_is_shaped_alike(registry, format, how):
    task, rows = fed(
        [Record(order_in(format, registry), b"key", headers=[("tenant", b"t")])],
        schema_registry={"url": registry.url},
        source={"format": format, **how},
        fields={"item": "items", "k": "concat($headers.tenant, $key, upper(shop))"},
        time={"field": "items.at", "unit": "s" if "explode" in how else "auto"},
        aggregates={
            "qty": {"op": "sum", "field": "item.qty"},
            "sku": {"op": "last", "field": "item.sku"},
        },
    )
    assert task.take_dead_letters() == []
    found = [(row["k"], row["window_start"], row["qty"], row["sku"]) for row in rows]
    assert found == [("tkeyS", T, 5, "y"), ("tkeyS", T + 60_000, 5, "x")]


def test_only_what_is_read_is_decoded_also_inside_arrays():
    record = b'{"ts": %d, "k": 1, "a": [{"v": 1, "junk": "\xff"}, {"v": 2, "junk": [1]}]}' % T
    shaping = {"fields": {"e": "a"}, "aggregates": {"x": {"op": "sum", "field": "e.v"}}}
    task, [row] = fed([record], source={"explode": "a"}, **shaping)
    assert row["x"] == 3
    assert task.plan.decoder.tree(record) == {"ts": T, "k": 1, "a": [{"v": 1}, {"v": 2}]}


def test_the_fast_decoder_cuts_a_record_down_as_the_careful_one_does():
    def outcome(decode, *arguments):
        try:
            return json.dumps(cut_down(decode(*arguments), wanted), sort_keys=True)
        except Rejected as rejection:
            return rejection.reason

    rng = random.Random(1)
    for _ in range(150):
        paths = rng.sample(
            ["a", "b", "a.b", "a.b.c", "b.c", "c.a", "é.x", 'q"\n', ""], rng.randint(1, 3)
        )
        fast, wanted = JsonDecoder(paths).tree, wanted_for(paths)
        for _ in range(40):
            record = rng.choice((b"%s", b"%s", b"[%s, 1]")) % json_object(rng)
            assert outcome(fast, record) == outcome(tree_carefully, record, wanted), (paths, record)


def unreliable(event):
    if event["do"] == "exit":
        raise SystemExit(3)
    shared = {"k": "a", "ts": datetime.fromtimestamp(T / 1000, UTC), "v": Decimal("1.5")}
    shared["self"] = shared if event["do"] == "cycle" else None
    return {
        "one": shared,
        "two": [shared, None, shared],
        "none": None,
        "text": "no",
        "set": {"k": {1}},
        "cycle": shared,
        "endless": itertools.repeat(shared),
    }[event["do"]]


def test_a_transform_gives_events_drops_records_or_makes_dead_letters():
    orders = ["one", "two", "none", "text", "set", "cycle", "exit", "unknown", "endless"]
    result = run(
        [{"do": each} for each in orders],
        source={"transform": f"{__name__}:unreliable"},
        aggregates={"total": {"op": "sum", "field": "v"}},
    )
    assert column(result, "total") == [4.5]
    assert reasons(result) == ["transform"] * 5 + ["too_large"]
    assert "KeyError('unknown') at test_explode.py:" in result.dead_letters[4]["detail"]


def test_a_transform_beside_the_pipeline_reads_text_and_csv(tmp_path):
    (tmp_path / "repair.py").write_text(
        "def line(text):\n    return dict(zip(('ts', 'k'), text.split()))\n"
        "def row(cells):\n    return {'ts': cells['When'], 'k': cells['Who']}\n"
    )
    text = command(tmp_path, f"{T} a\n", source={"format": "text", "transform": "repair:line"})
    table = command(
        tmp_path, f"When,Who\n{T},a\n", name="e.csv", source={"transform": "repair:row"}
    )
    assert column(text, "k", "n") == column(table, "k", "n") == [("a", 1)]
