"""Names with dots, anywhere in a path: every reader keeps the one rule of docs/input.md."""

import json
import re
from random import Random

import duckdb
import pytest
import yaml
from google.protobuf import struct_pb2

from tests.events.samples import answered, avro_bytes, avro_record, pipeline_for, scanned
from tests.events.test_avro import NEW_YEAR, logical
from tests.events.test_framed_scanner import Pair
from tests.events.test_protobuf import descriptor
from tests.history.jobs import replay, write_lines
from tests.shaping.jobs import T, column, job, run
from tests.support.oracle.values import chains, lookup
from tests.support.seeds import seeds
from worker.base.values import pick
from worker.events.formats import make_decoder
from worker.events.json.careful import decode_carefully, tree_carefully
from worker.events.json.decoder import JsonDecoder
from worker.events.paths import wanted_for
from worker.pipeline.model import Time
from worker.words.array import Words

PATH = "zones.shop.example.requests"
ZONES = {"zones": {"shop.example": {"requests": 5}}}
TOTAL = {"x": {"op": "sum", "field": PATH}}
EACH = {"w": {"size": "1ms", "every": "event", "max_events": 1}}


def dotted(random, *lengths):
    return ".".join(random.choices("ab", [3, 1], k=random.choice(lengths)))


def tangle(random, depth=0, arrays=False):
    """An object in which many chains of names spell the same path."""

    def value():
        roll = random.random()
        if roll < 0.2 and arrays:
            return [value() for _ in range(random.randint(0, 2))]
        if roll < 0.65 and depth < 3:
            return tangle(random, depth + 1, arrays)
        return None if roll > 0.9 else random.choice([0, random.randrange(10**6)])

    return {dotted(random, 1, 1, 2, 2, 3): value() for _ in range(random.randint(1, 4))}


def paths_for(random, record):
    held = [".".join(names) for names, _ in chains(record)]
    return list(dict.fromkeys([*random.choices(held, k=3), dotted(random, 2, 3, 4)]))


def test_the_json_readers_agree_with_a_search_of_every_chain():
    accepted = []
    for seed in seeds(150):
        random = Random(seed)
        records = [tangle(random, arrays=True) for _ in range(5)]
        paths = paths_for(random, records[0])
        decoder = JsonDecoder(paths)
        scanner = decoder.scanner(Words(len(paths), True))
        for record in records:
            text, expected = json.dumps(record).encode(), tuple(lookup(record, x) for x in paths)
            assert decode_carefully(text, paths) == decoder.decode(text) == expected, seed
            for tree in (decoder.tree(text), tree_carefully(text, wanted_for(paths))):
                assert tuple(pick(tree, path) for path in paths) == expected, seed
            accepted.append(scanned(scanner, text))
            assert accepted[-1] in (None, repr(expected)), seed
    assert accepted.count(None) < len(accepted) / 2


def test_the_scanner_reads_a_dotted_name_itself():
    scanner = JsonDecoder([PATH]).scanner(Words(1, True))
    assert scanned(scanner, json.dumps(ZONES).encode()) == "(5,)"
    assert scanned(scanner, b'{"zones.shop": {"example.requests": 6}, "zones": {}}') == "(6,)"


def avro_for(random, value):
    if type(value) is not dict:
        return ["null", "long"]
    if random.random() < 0.3 and not any(type(inner) is dict for inner in value.values()):
        return {"type": "map", "values": ["null", "long"]}
    types = {name: avro_for(random, inner) for name, inner in value.items()}
    return avro_record(f"N{random.getrandbits(48)}", **types)


def test_avro_agrees_with_a_search_of_every_chain(registry):
    accepted = []
    for seed in seeds(40):
        random = Random(seed)
        datum = tangle(random)
        schema, paths = avro_for(random, datum), paths_for(random, datum)
        paths = [path for path in paths if type(lookup(datum, path)) is not dict]
        record = registry.add(schema) + avro_bytes(schema, datum)
        pair, expected = Pair(registry, "avro", paths), tuple(lookup(datum, x) for x in paths)
        accepted.append(pair.agree(record) is not None)
        assert pair.decoder.decode(record) == expected, seed
        assert tuple(pick(pair.decoder.tree(record), path) for path in paths) == expected, seed
    assert any(accepted)


def test_a_timestamp_under_a_dotted_name_overrules_the_unit(registry):
    times = {"type": "map", "values": avro_record("At", ts=logical("long", "timestamp-millis"))}
    schema, time = avro_record(by=times), Time(field="by.a.b.ts", unit="us")
    record = registry.add(schema) + avro_bytes(schema, {"by": {"a.b": {"ts": NEW_YEAR}}})
    decoder = make_decoder(pipeline_for("avro", registry.url, time=time), [time.field])
    assert decoder.decode(record) == (NEW_YEAR * 1000,)
    assert decoder.tree(record) == {"by": {"a.b": {"ts": NEW_YEAR * 1000}}}


def sized(tag, *parts):
    return bytes([tag, sum(map(len, parts))]) + b"".join(parts)


def test_protobuf_maps_and_structs_and_json_schema(registry):
    text = """syntax = "proto3"; import "google/protobuf/struct.proto";
        message Mapped { map<string, Zone> zones = 1; }
        message Loose { google.protobuf.Struct zones = 1; }
        message Zone { int32 requests = 1; }"""
    frame, whole = registry.add(text, "PROTOBUF"), struct_pb2.Struct()
    whole.update(ZONES)
    bare = 'syntax: "proto3" dependency: "google/protobuf/struct.proto" public_dependency: 0'
    records = [
        ("protobuf", frame + b"\0" + sized(10, sized(10, b"shop.example"), sized(18, b"\x08\x05"))),
        ("protobuf", frame + b"\2\2" + sized(10, whole["zones"].SerializeToString())),
        ("protobuf", registry.add(descriptor(bare)) + b"\0" + whole.SerializeToString()),
        ("json", registry.add({"type": "object"}, "JSON") + json.dumps(ZONES).encode()),
    ]
    pairs = {format: Pair(registry, format, [PATH]) for format in ("protobuf", "json")}
    for format, record in records:
        decoder = pairs[format].decoder
        assert answered(decoder.decode, record) == (5,)
        assert pick(decoder.tree(record), PATH) == 5
        assert PATH in decoder.paths(record)
        pairs[format].agree(record)


def exploded(value, path):
    """The elements at a path. Every chain of names is tried at each object."""
    if type(value) is not dict:
        return None
    for name in sorted(value, key=len, reverse=True):
        items = value[name] if type(value[name]) is list else [value[name]]
        if name == path and value[name] is not None:
            return items
        if path.startswith(f"{name}."):
            found = [exploded(item, path[len(name) + 1 :]) for item in items]
            if any(each is not None for each in found):
                return [element for each in found for element in each or ()]
    return None


def test_explode_and_its_events_keep_the_rule():
    events = 0
    for seed in seeds(25):
        random = Random(seed)
        records, path = [tangle(random, arrays=True) for _ in range(20)], dotted(random, 3, 4)
        counts = [len(exploded(record, path) or ()) for record in records]
        keyed = [record | {"k": at} for at, record in enumerate(records)]
        result = run(keyed, source={"explode": path})
        assert column(result, "k", "n") == sorted((str(k), n) for k, n in enumerate(counts) if n)
        events += sum(counts)

        last = {"x": {"op": "last", "field": path}}
        wrapped = [record | {"once": [1]} for record in records]
        result = run(wrapped, source={"explode": "once"}, windows=EACH, aggregates=last)
        assert column(result, "x") == [lookup(record, path) for record in records], seed
    assert events > len(seeds(25))


def test_an_array_under_a_dotted_name_is_exploded():
    event = {"zones": {"shop.example": [{"requests": 5}, {"requests": 7}], "shop": {}}}
    for array in ("zones.shop.example", PATH):
        assert column(run([event], source={"explode": array}, aggregates=TOTAL), "x") == [12]


@pytest.mark.parametrize(
    "formula",
    [
        f"{PATH} + 0",
        f'field("{PATH}")',
        f"$value.{PATH}",
        'zones["shop.example"].requests',
        "copy.shop.example.requests",
        f"parse_json(text).{PATH}",
        f'find(all, "{PATH}", 5).{PATH}',
        f'lookup("t", k).{PATH}',
    ],
)
def test_expressions(formula):
    result = run(
        [ZONES | {"text": json.dumps(ZONES), "all": [{}, ZONES]}],
        {"t": {"a": ZONES}},
        tables={"t": {"topic": "table"}},
        fields={"copy": "zones", "v": formula},
        aggregates={"x": {"op": "sum", "field": "v"}},
    )
    assert column(result, "x") == [5]


def saved(folder, name, kind, rows):
    """Rows that hold `ZONES`, as a file of that kind."""
    path = folder / f"{name}.{kind}"
    lines = write_lines(folder / f"{name}.jsonl", [row | ZONES for row in rows])
    if kind == "csv":
        cells = [[*rows[0], PATH], *([*row.values(), 5] for row in rows)]
        path.write_text("".join(",".join(map(str, line)) + "\n" for line in cells))
    elif kind == "parquet":
        duckdb.execute(f"COPY (FROM read_json('{lines}')) TO '{path}'")
    return path


@pytest.mark.parametrize("kind", ["jsonl", "csv", "parquet"])
def test_files_of_events_labels_and_tables(tmp_path, kind):
    table = saved(tmp_path, "table", kind, [{"plan": 3}])
    pipeline = job(
        key=PATH,
        tables={"t": {"file": table.name, "key": PATH}},
        fields={"entry": f'lookup("t", {PATH})'},
        windows={"w": {"size": "1m", "every": "event"}},
        aggregates=TOTAL | {"y": {"op": "sum", "field": f"entry.{PATH}"}},
    )
    events = saved(tmp_path, "events", kind, [{"ts": T}, {"ts": T + 1}])
    labels = saved(tmp_path, "labels", kind, [{"ts": T + 2}])
    (answer,), said = replay(tmp_path, events, "--at", labels, pipeline=pipeline)
    assert [value for name, value in answer.items() if name[0] in "xy"] == [10, 10], answer
    assert answer[PATH] == (5 if kind == "csv" else "5")  # the label's own column, or the key
    assert said.startswith("Read "), said


def test_parquet_has_a_null_where_a_row_used_the_other_spelling(tmp_path):
    lines = write_lines(tmp_path / "e.jsonl", [{"ts": T, "k": 1} | x for x in (ZONES, {PATH: 7})])
    duckdb.execute(f"COPY (FROM read_json('{lines}')) TO '{tmp_path}/e.parquet'")
    for file in (lines, tmp_path / "e.parquet"):
        assert replay(tmp_path, file, pipeline=job(aggregates=TOTAL))[0][0]["x"] == 12


def test_the_path_that_a_warning_recommends_finds_the_value(tmp_path):
    events = write_lines(tmp_path / "e.jsonl", [{"ts": T, "k": 1} | ZONES])
    misspelled = job(aggregates={"x": {"op": "sum", "field": PATH[:-1]}})
    advised = replay(tmp_path, events, pipeline=misspelled)[1].split("appears is ")[1].split('"')[1]
    mended = job(aggregates={"x": {"op": "sum", "field": advised}})
    assert replay(tmp_path, events, pipeline=mended)[0][0]["x"] == 5


def test_both_cures_for_an_array_under_a_dotted_name_work(tmp_path):
    events = write_lines(tmp_path / "e.jsonl", [{"ts": T, "k": 1, "at": {"10.0.0.1": [{"n": 5}]}}])
    total = {"x": {"op": "sum", "field": "at.10.0.0.1.n"}}
    said = replay(tmp_path, events, pipeline=job(aggregates=total))[1]
    array, fields = re.search(r"source.explode: (\S+)\. .* add (fields: \{.*\})", said).groups()
    for cure in ({"source": {"explode": array}}, yaml.safe_load(fields)):
        assert replay(tmp_path, events, pipeline=job(aggregates=total, **cure))[0][0]["x"] == 5


def test_a_tables_header_matches_in_any_case_under_a_dotted_computed_name(tmp_path):
    (tmp_path / "t.csv").write_text("id,Limits.Daily\n1,5\n")
    pipeline = job(
        tables={"t": {"file": "t.csv", "key": "id"}},
        fields={"user.plan": 'lookup("t", k)'},
        aggregates={"x": {"op": "sum", "field": "user.plan.limits.daily"}},
    )
    events = write_lines(tmp_path / "e.jsonl", [{"ts": T, "k": 1}])
    assert replay(tmp_path, events, pipeline=pipeline)[0][0]["x"] == 5


def test_a_path_with_very_many_spellings_is_read(registry):
    """It has 2**59 of them, so this ends only if no reader tries each."""
    path, record = ".".join("a" * 60), 5
    for _ in range(20):
        record = {"a.a.a.a": 0, "a.a.a": record, "a.a": {"a": {}}, "a": {"a.a": {}}}
    text, decoder = json.dumps(record).encode(), JsonDecoder([path])
    assert decoder.decode(text) == (pick(decoder.tree(text), path),) == (5,)
    assert scanned(decoder.scanner(Words(1, True)), text) in (None, "(5,)")
    total = {"x": {"op": "sum", "field": path}}
    assert column(run([record], source={"explode": path}, aggregates=total), "x") == [5]

    twin = avro_record("Twin", a=["null", "Event", "Twin", "int"])
    frame = registry.add(avro_record(a=["null", "Event", twin, "int"]))
    pair, record = Pair(registry, "avro", [path]), frame + b"\2" * 59 + b"\6\x0a"
    pair.agree(record)
    assert pair.decoder.decode(record) == (5,)


@pytest.mark.parametrize("path", ["a." * 129 + "a", "a." + "b" * 999], ids=["dots", "length"])
def test_a_path_past_the_limit_is_one_name(path):
    decoder, nested = JsonDecoder([path]), json.dumps({"a": {path[2:]: 1}}).encode()
    assert decoder.decode(json.dumps({path: 1}).encode()) == (1,)
    assert decoder.decode(nested) == decode_carefully(nested, [path]) == (None,)
