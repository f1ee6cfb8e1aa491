"""`replay_on_spark` on a real Spark, against `replay`. `make test-spark` runs these."""

import os
import random
import sys
import warnings

import pyarrow as pa
import pytest
from pyspark.sql import SparkSession

import worker
from tests.history.jobs import CARDS, START

FEATURES = CARDS | {
    "fields": {"card": "lower(pan)"},
    "aggregates": CARDS["aggregates"]
    | {
        "last": {"op": "last", "field": "id"},
        "shops": {"op": "top_k", "field": "shop", "k": 2},
        "never": {"op": "mean", "field": "amount", "where": "amount < 0"},
    },
    "derive": {"share": "amount / total"},
    "sink": {"topic": "out", "include": ["amount"]},
}


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    settings = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.sql.session.timeZone": "Asia/Tokyo",
        "spark.sql.execution.arrow.maxRecordsPerBatch": "100",
    }
    session = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    yield session
    session.stop()


@pytest.fixture(scope="module")
def payments():
    """Many have the same time, and only one card has an amount that is no integer."""
    rng, rows = random.Random(1), []
    for number in range(3000):
        time = START + rng.randrange(600) * 1000
        own = {"id": number, "pan": rng.choice("aAbcdefg"), "shop": f"s{rng.randrange(4)}"}
        seen = time + rng.randrange(20_000)
        rows.append(own | {"ts": time, "seen": seen, "amount": str(rng.randrange(99))})
    rows[-1] |= {"amount": "0.5", "pan": "g"}
    table = pa.Table.from_pylist(rows)
    return table.set_column(3, "ts", table["ts"].cast(pa.timestamp("ms", "UTC")))


def assert_same(frame, result, *order):
    found, wanted = frame.toArrow(), pa.table(result)
    assert found.column_names == wanted.column_names
    found, wanted = (
        sorted(x.to_pylist(), key=lambda row: [row[y] for y in order]) for x in (found, wanted)
    )
    assert found == wanted
    assert len(found) > 50


@pytest.mark.parametrize(
    "window", [{"size": "1m", "every": "event"}, {"size": "1m", "every": "10s"}, {"gap": "2s"}]
)
def test_rows_are_those_of_a_replay(spark, payments, window):
    pipeline = FEATURES | {"windows": {"w": window}, "derive": {}, "sink": {"topic": "out"}}
    frame = worker.replay_on_spark(pipeline, spark.createDataFrame(payments), parts=3)
    assert_same(frame, worker.replay(pipeline, payments), "card", "window_end", "last")
    types = dict(frame.dtypes)
    assert (types["n"], types["total"], types["never"]) == ("bigint", "double", "double")


@pytest.mark.parametrize("options", [{}, {"arrival_field": "seen", "inclusive": True}])
def test_training_rows_are_those_of_a_replay(spark, payments, options):
    labels = payments[::7].drop_columns("seen").append_column("n", payments[::7]["id"])
    events, at = spark.createDataFrame(payments), spark.createDataFrame(labels).repartition(3)
    frame = worker.replay_on_spark(FEATURES, events, at=at, parts=4, **options)
    assert_same(frame, worker.replay(FEATURES, payments, at=labels, **options), "id")
    assert frame.dtypes[:5] == at.dtypes[:5]


@pytest.mark.parametrize("dedupe", [{}, {"dedupe": {"by": "amount", "within": "1h"}}], ids=str)
@pytest.mark.parametrize("at_once", [False, True])
def test_rows_with_several_keys_are_those_of_a_replay(spark, payments, at_once, dedupe):
    others = {
        "shop_last": {"op": "last_k", "field": "id", "k": 3, "key": "shop", "over": "10s"},
        "pair_total": {"op": "sum", "field": "amount", "key": ["shop", "card"]},
    }
    pipeline = FEATURES | {
        "source": FEATURES["source"] | dedupe,
        "windows": {"w": {"size": "1m", "every": "event", "at_once": at_once}},
        "aggregates": FEATURES["aggregates"] | others,
    }
    events, labels = spark.createDataFrame(payments), payments[::7]
    frame = worker.replay_on_spark(pipeline, events, parts=3)
    assert_same(frame, worker.replay(pipeline, payments), "last")
    frame = worker.replay_on_spark(pipeline, events, at=spark.createDataFrame(labels), parts=3)
    assert_same(frame, worker.replay(pipeline, payments, at=labels), "id")


def test_dead_letters_are_told_and_what_can_t_be_split_is_refused(spark):
    rows = [("a", START, 1), (None, START, 2), (None, START, 3)]
    events = spark.createDataFrame(rows, "card string, ts long, amount long")
    with pytest.warns(UserWarning, match="2 records could not be used, as no_key"):
        assert worker.replay_on_spark(CARDS, events, parts=2).count() == 1
    with warnings.catch_warnings(action="ignore"):
        assert worker.replay_on_spark(CARDS, events.limit(0), parts=2).columns[0] == "card"
    with pytest.raises(worker.TwostackError, match="no column 'ts'"):
        worker.replay_on_spark(CARDS, events.drop("ts"))
    stepped = CARDS | {"windows": {"w": {"size": "1m"}}}
    for more in {"sink": {"topic": "out", "top": {"n": 1, "by": "n"}}}, {"rollup": [[]]}:
        with pytest.raises(worker.ConfigError, match="splits the work by key"):
            worker.replay_on_spark(stepped | more, events)
