"""Arrow's columns into the engine and out of it, against pyarrow, numpy and datetime."""

import datetime
import io
import json
import random
import struct
import uuid
from decimal import Decimal

import duckdb
import fastavro
import numpy
import pandas
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import worker
from tests.history.jobs import CARDS, START, write_lines
from tests.support.seeds import seeds
from worker.events.as_json import plain
from worker.events.avro.reader import AvroReader
from worker.events.registry.client import RegisteredSchema

LAST = CARDS | {"aggregates": {"v": {"op": "last", "field": "v"}}}
EPOCH = datetime.datetime(1970, 1, 1)
TEXTS = ["", "a", "eight ch", "twelve chars", "thirteen char", "é" * 40, "x" * 9000]
pytestmark = pytest.mark.filterwarnings("ignore:No label has")


def integers(bits, is_signed):
    low = -(2 ** (bits - 1)) * is_signed
    return lambda rng: rng.choice((low, low + 2**bits - 1, 0, rng.randrange(low, low + 2**bits)))


# A type, and what draws a value of it.
SCALARS = [
    *((getattr(pa, f"int{bits}")(), integers(bits, True)) for bits in (8, 16, 32, 64)),
    *((getattr(pa, f"uint{bits}")(), integers(bits, False)) for bits in (8, 16, 32, 64)),
    *((x, lambda rng: rng.choice(TEXTS)) for x in (pa.string(), pa.large_string())),
    (pa.bool_(), lambda rng: rng.random() < 0.5),
    (pa.float64(), lambda rng: rng.choice((0.0, 1e300, 5e-324, rng.random()))),
    (pa.null(), lambda rng: None),
]
STORED_OTHERWISE = [
    (pa.float32(), lambda rng: rng.random()),
    (pa.binary(), lambda rng: rng.choice((b"", b"text", b"\xff\x00", b"x" * 9000))),
    (pa.binary(2), lambda rng: rng.choice((b"ab", b"\xff\x00", b"\0\0"))),
    (pa.uuid(), lambda rng: rng.randbytes(16)),
    (pa.decimal128(38, 9), lambda rng: Decimal(f"{rng.randrange(-(10**38) + 1, 10**38)}e-9")),
    (pa.decimal128(9, 2), lambda rng: Decimal(rng.randrange(-999, 999)) / 100),
    (pa.decimal256(70, 0), lambda rng: Decimal(rng.choice((-1, 2**64, -(2**200))))),
    (pa.timestamp("ns", "Asia/Tokyo"), integers(64, True)),
    (pa.timestamp("s"), integers(32, True)),
    (pa.date32(), integers(16, True)),
    (pa.time64("us"), integers(32, False)),
    (pa.duration("ms"), integers(32, True)),
]


def random_type(rng, scalars, depth=0):
    """With what draws a value, or a null."""
    nesting = rng.randrange(9) if depth < 2 else 9
    kind, draw = random_type(rng, scalars, depth + 1) if nesting < 5 else rng.choice(scalars)
    if isinstance(kind, pa.BaseExtensionType) and depth:  # pyarrow can't build those from lists
        kind = kind.storage_type
    nested = [
        (pa.list_(kind), lambda rng: [draw(rng) for _ in range(rng.randrange(3))]),
        (pa.large_list(kind), lambda rng: [draw(rng)]),
        (pa.list_(kind, 2), lambda rng: [draw(rng), draw(rng)]),
        (
            pa.map_(pa.string(), kind),
            lambda rng: [(x, draw(rng)) for x in "ab"[rng.randrange(3) :]],
        ),
        (pa.struct([("a", kind), ("A", pa.int8())]), lambda rng: {"a": draw(rng), "A": 1}),
    ]
    kind, own = nested[nesting] if nesting < 5 else (kind, draw)
    return kind, lambda rng: None if rng.random() < 0.2 else own(rng)


def table_of(rng, columns, count):
    """In slices, so that its arrays have offsets."""
    table = pa.table({"card": [f"{n}" for n in range(count)], "ts": [START] * count} | columns)
    cuts = sorted(rng.sample(range(count), 3))
    return pa.concat_tables(table[a:b] for a, b in zip([0, *cuts], [*cuts, count], strict=True))


def read(column):
    """Each of its values, as a pipeline sees it."""
    table = table_of(random.Random(0), {"v": column}, len(column))
    return [row["v"] for row in worker.replay(LAST, table, sort=False).rows]


@pytest.mark.parametrize("seed", seeds(25))
def test_labels_come_back_with_their_types_and_values(seed):
    rng, columns = random.Random(seed), {}
    for number in range(8):
        kind, draw = random_type(rng, SCALARS + STORED_OTHERWISE)
        columns[f"c{number}"] = pa.array([draw(rng) for _ in range(30)], kind)
    labels = table_of(rng, columns, 30)
    found = pa.table(worker.replay(CARDS, [], at=labels))
    found.validate(full=True)
    assert found.select(labels.column_names).equals(labels)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", seeds(40))
def test_an_event_s_values_are_those_that_pyarrow_reads(seed):
    rng = random.Random(seed)
    kind, draw = random_type(rng, SCALARS)
    column = pa.array([draw(rng) for _ in range(20)], kind)
    assert json.dumps(read(column)) == json.dumps(column.to_pylist(maps_as_pydicts="strict"))


@pytest.mark.parametrize("encode", [lambda x: x.cast(pa.string_view()), pa.Array.dictionary_encode])
def test_views_and_dictionaries_are_their_texts(encode):
    texts = [*TEXTS, None, *TEXTS] * 400
    labels = table_of(random.Random(1), {"v": encode(pa.array(texts))}, len(texts))
    assert read(encode(pa.array(texts))) == texts
    assert pa.table(worker.replay(CARDS, [], at=labels))["v"].to_pylist() == texts


def test_narrow_floats_are_the_numbers_that_they_print_as():
    rng = random.Random(1)
    bits = numpy.frombuffer(rng.randbytes(4 * 3000), numpy.float32)
    usual = [rng.randrange(-(10**7), 10**7) / 10 ** rng.randrange(12) for _ in range(3000)]
    numbers = numpy.array([*bits[numpy.isfinite(bits)], *usual, *(2.0**n for n in range(-30, 30))])
    for kind in numpy.float32, numpy.float16:
        narrow = numbers[abs(numbers) < numpy.finfo(kind).max].astype(kind)
        found = read(pa.array(narrow))
        assert (numpy.array(found).astype(kind) == narrow).all()
        shortest = [float(numpy.format_float_scientific(each, unique=True)) for each in narrow]
        # Only a power of two has a shorter spelling that is not the nearest of its length.
        differing = [
            x for x, own, other in zip(narrow, found, shortest, strict=True) if own != other
        ]
        assert all(abs(numpy.frexp(each)[0]) == 0.5 for each in differing)


def test_times_are_iso_8601_and_decimals_are_numbers():
    rng = random.Random(1)
    micros = [rng.randrange(-62 * 10**15, 253 * 10**15) for _ in range(2000)]
    micros += [0, -1, 10**6, 951_782_400 * 10**6, 1_500_000]
    moments = [EPOCH + datetime.timedelta(microseconds=each) for each in micros]
    parse = datetime.datetime.fromisoformat
    assert list(map(parse, read(pa.array(micros, pa.timestamp("us"))))) == moments
    instants = read(pa.array(micros, pa.timestamp("us", "Asia/Tokyo")))
    assert list(map(parse, instants)) == [each.replace(tzinfo=datetime.UTC) for each in moments]
    for kind in pa.date32(), pa.date64():
        days = [each.date() for each in moments]
        assert read(pa.array(days, kind)) == [each.isoformat() for each in days]
    cents = [rng.randrange(-(10 ** rng.randrange(1, 30)), 10**9) * 10 for _ in range(2000)]
    found = read(pa.array([Decimal(f"{each}e-2") for each in cents], pa.decimal128(38, 2)))
    assert found == [each / 100 if each % 100 else each // 100 for each in cents]


def test_a_path_into_structs_and_maps_finds_what_it_does_in_json():
    inner = pa.struct([("b.c", pa.int8()), ("b", pa.map_(pa.string(), pa.int8()))])
    shapes = [{"b.c": 1, "b": {"c": 2}}, {"b.c": None, "b": {"c": 2}}, {"b": {"d": 3}}, None]
    pipeline = CARDS | {"aggregates": {"v": {"op": "last", "field": "a.b.c"}}}
    table = table_of(random.Random(1), {"a": pa.array(shapes, inner)}, 4)
    assert [row["v"] for row in worker.replay(pipeline, table).rows] == [1, 2, None, None]


def test_every_kind_of_table_gives_the_same_keys_and_results(tmp_path):
    frame = pandas.DataFrame(
        {
            "card": [7, None, 7, 2**40, 7],  # which pandas makes floats
            "ts": pandas.to_datetime([START + n for n in (3, 2, 1, 0, 4)], unit="ms", utc=True),
            "amount": [1.5, 2, float("nan"), 4, 0.1],
            "shop": pandas.Categorical(["é", "b", "é", None, "c"]),
        },
        index=[9, 8, 7, 6, 5],
    )
    shops = {"shops": {"op": "distinct", "field": "shop", "exact": True}}
    pipeline = CARDS | {"aggregates": CARDS["aggregates"] | shops}
    frame.to_parquet(file := tmp_path / "events.parquet")
    lines = json.loads(frame.to_json(orient="records", date_format="iso"))
    table = pa.table(frame)
    for events in (
        *(frame, table, table.to_reader(), polars.DataFrame(table), duckdb.from_arrow(table)),
        *(file, [str(file)], write_lines(tmp_path / "events.jsonl", lines)),
    ):
        with pytest.warns(UserWarning, match="1 record could not be used, as no_key"):
            result = worker.replay(pipeline, events)
        assert [(x["card"], x["n"], x["total"], x["shops"]) for x in result.rows] == [
            (str(2**40), 1, 4, 0),
            ("7", 1, 0, 1),
            ("7", 2, 1.5, 1),
            ("7", 3, 1.6, 2),
        ]
        assert [(x["reason"], x["index"]) for x in result.dead_letters] == [("no_key", 1)]
    assert polars.DataFrame(result).to_dicts() == result.rows
    assert result.to_pandas().to_dict("records") == result.rows


def test_a_pipeline_of_avro_reads_typed_values_as_it_does_from_its_topic(tmp_path):
    noon = datetime.datetime(2026, 1, 1, 12, 0, 0, 250_999)
    logical = {
        "timestamp-micros": ("long", noon.replace(tzinfo=datetime.UTC), {}),
        "local-timestamp-micros": ("long", noon, {}),
        "date": ("int", noon.date(), {}),
        "decimal": ("bytes", Decimal("12.10"), {"precision": 4, "scale": 2}),
        "uuid": ("string", uuid.UUID(int=7), {}),
    }
    fields = [
        {"name": name.replace("-", "_"), "type": {"type": kind, "logicalType": name, **more}}
        for name, (kind, _, more) in logical.items()
    ]
    schema = {"type": "record", "name": "Typed", "fields": fields}
    value = {name.replace("-", "_"): own for name, (_, own, _) in logical.items()}
    fastavro.schemaless_writer(data := io.BytesIO(), schema, value)
    wanted = plain(
        AvroReader(RegisteredSchema("AVRO", json.dumps(schema)), []).whole(data.getvalue(), 0)
    )
    row = {"card": "a", "ts": START, **value}
    pq.write_table(pa.Table.from_pylist([row]), file := tmp_path / "events.parquet")
    pipeline = CARDS | {
        "source": {"topic": "in", "format": "avro"},
        "schema_registry": {"url": "http://registry.invalid"},
        "sink": {"topic": "out", "include": list(value)},
    }
    for events in file, pa.Table.from_pylist([row]):
        (found,) = worker.replay(pipeline, events).rows
        assert {name: found[name] for name in value} == wanted


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("count", [0, 1])
def test_a_column_of_nulls_has_its_aggregate_s_type(count):
    def of(op, field="amount", **options):
        return {"op": op, "field": field, "where": "amount < 0", **options}

    aggregates = {
        "n": (of("count"), "int64"),
        "mean": (of("mean"), "double"),
        "p99": (of("quantile", q=0.99), "double"),
        "fee": (of("sum", "fee"), "double"),
        "high": (of("max"), "int64" if count else "double"),
        "shop": (of("last", "shop"), "string"),
        "vip": (of("last", "vip"), "bool" if count else "string"),
        "top": (of("top_k", "shop", k=1), "list<item: struct<value: string, count: int64>>"),
        "big": (of("largest_k", "fee", k=2), "list<item: double>"),
    }
    pipeline = CARDS | {"aggregates": {name: own for name, (own, _) in aggregates.items()}}
    event = {"card": "a", "ts": START, "amount": 3, "fee": 0.5, "shop": "s", "vip": True}
    table = pa.table(worker.replay(pipeline | {"derive": {"half": "mean / 2"}}, [event] * count))
    wanted = {name: kind for name, (_, kind) in aggregates.items()}
    wanted |= {"card": "string", "window_end": "int64", "half": "double"}
    assert {name: str(table[name].type) for name in wanted} == wanted


def test_what_is_no_usable_table_says_why():
    union = pa.UnionArray.from_sparse(pa.array([0], pa.int8()), [pa.array([1])])
    table = pa.table({"card": ["a"], "ts": [START], "amount": [1], "v": union})
    assert worker.replay(CARDS, table).rows[0]["total"] == 1
    for events, message in [
        (table, "events: the column 'v' has a type"),
        (table.drop_columns("ts"), "no column 'ts'"),
        (pa.chunked_array([[1]]), "single column"),
        (table.select([0, 2]).append_column("ts", [["soon"]]), "Every record was a dead letter"),
    ]:
        with pytest.raises(worker.TwostackError, match=message):
            worker.replay(LAST, events)


def test_offsets_that_point_outside_their_buffer_are_refused():
    offsets = pa.py_buffer(struct.pack("<5i", 0, 900, 1, 2, 3))
    column = pa.Array.from_buffers(pa.string(), 4, [None, offsets, pa.py_buffer(b"abc")])
    with pytest.raises(worker.TwostackError, match="damaged"):
        worker.replay(LAST, pa.table({"card": ["a"] * 4, "ts": [START] * 4, "v": column}))
