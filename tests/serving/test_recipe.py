"""The card recipe, as the manual gives it: a Parquet folder, a training table, a seeded worker."""

import json
import random
import shlex
import shutil
import subprocess
import sys

import pandas
import pytest

from tests.history.jobs import write_lines
from tests.pipeline.test_docs import blocks
from tests.serving.asking import port_of, request
from tests.support.deployment import START
from tests.support.topics import Reader, as_row, new_producer
from tests.support.workers import ROOT, Worker, twostack

RECIPE = ROOT / "config/pipelines/card-features.yaml"
FEATURES = ["count_10m", "amount_24h", "merchants_24h", "count_30d", "times_usual", "merchant_1h"]


def block(language):
    found = [text for _, text in blocks(ROOT / "docs/recipes.md", language)]
    (own,) = (text for text in found if RECIPE.name in text)
    return own


def by_hand(payments, payment):
    def within(span):
        is_recent = (payments.ts > payment.ts - pandas.Timedelta(span)) & (payments.ts < payment.ts)
        return payments[is_recent & (payments.card == payment.card)]

    day, month = within("24h"), within("30D")
    counts = [len(within("10min")), day.amount.sum(), day.merchant.nunique(), len(month)]
    hour = payments.ts.between(payment.ts - pandas.Timedelta("1h"), payment.ts, "neither")
    at_the_merchant = (hour & (payments.merchant == payment.merchant)).sum()
    return pytest.approx([*counts, payment.amount / month.amount.mean(), at_the_merchant])


def test_from_a_lake_to_a_training_table_to_a_seeded_worker(broker, unwanted, tmp_path):
    """Of 40 days, the lake has 38 and the topic has the last 5."""
    rng = random.Random(1)
    times = sorted(rng.sample(range(START, START + 40 * 86_400_000), 2000))
    events = [
        {"ts": time, "id": f"t-{n}", "card": rng.choice("abc"), "amount": rng.randrange(999) / 4}
        | {"merchant": f"m-{rng.randrange(9)}"}
        for n, time in enumerate(times)
    ]
    payments = pandas.DataFrame(events)
    payments["ts"] = pandas.to_datetime(payments.ts, unit="ms", utc=True)
    lake = payments[:1900].assign(month=payments.ts.dt.month).sample(frac=1, random_state=1)
    lake.to_parquet(tmp_path / "lake/payments", partition_cols=["month"])
    labels = payments[20:1900:10].assign(fraud=lambda x: x.amount > 200)
    labels.to_parquet(tmp_path / "labels.parquet")
    text = RECIPE.read_text().replace("${KAFKA_BOOTSTRAP:-localhost:9092}", broker.bootstrap)
    shutil.copytree(RECIPE.parent, tmp_path, dirs_exist_ok=True)
    (tmp_path / RECIPE.name).write_text(text)

    script = f"{block('python')}\ntraining.to_pickle('training.pickle')"
    subprocess.run([sys.executable, "-W", "error", "-c", script], cwd=tmp_path, check=True)
    training = pandas.read_pickle(tmp_path / "training.pickle")
    assert training[labels.columns].equals(labels.reset_index(drop=True))
    assert training[FEATURES].values.tolist() == [by_hand(payments, x) for x in labels.itertuples()]

    unwanted += ["transactions", "card-features"]
    topic, producer = broker.create_topic("transactions", 2), new_producer(broker)
    for event in events[1750:]:
        producer.produce(topic, json.dumps(event), event["card"])
    assert producer.flush(30) == 0
    seed, run, get = (shlex.split(line)[1:] for line in block("sh").splitlines())
    seeded = twostack(*seed, stdin="y\n", folder=tmp_path)
    assert seeded.returncode == 0, seeded.stderr
    assert run[:2] == ["run", RECIPE.name]
    with Worker(tmp_path / RECIPE.name) as worker, Reader(broker, "card-features", as_row) as sink:
        worker.wait_for(lambda: any(x["id"] == "t-1999" for _, x in sink.poll()), "the last row")
        rows = worker.wait_for(lambda: len(found := sink.poll()) >= 240 and found, "the rows")
        by_id = payments.set_index("id", drop=False)
        for _, row in rows:
            assert [row[name] for name in FEATURES] == by_hand(payments, by_id.loc[row["id"]])
        url = f"http://127.0.0.1:{port_of(worker)}"
        answer = json.loads(twostack(*get[:2], "a", "--url", url, folder=tmp_path).stdout)
        since = pandas.Timestamp(answer["as_of"], unit="ms", tz="UTC") - pandas.Timedelta("30D")
        assert answer["count_30d"] == ((payments.card == "a") & (payments.ts > since)).sum()
        risks = [[x["risk"] for _, x in rows if (x["amount"] > 200) == y] for y in (False, True)]
        assert sum(risks[0]) / len(risks[0]) < 0.2 < 0.6 < sum(risks[1]) / len(risks[1])

        payment = events[-1] | {"ts": times[-1] + 1000, "id": "in-hand", "amount": 240}
        path, body = "/v1/pipelines/card-features/rows", json.dumps({"events": [payment]})
        (asked,) = request(worker, "POST", path, body)[2]["rows"]
        producer.produce(topic, json.dumps(payment), payment["card"])
        assert producer.flush(30) == 0
        ((_, written),) = worker.wait_for(
            lambda: [each for each in sink.poll() if each[1]["id"] == "in-hand"], "its row"
        )
    files = (
        write_lines(tmp_path / "all.jsonl", events),
        write_lines(tmp_path / "one.jsonl", [payment]),
    )
    replayed = twostack("replay", RECIPE.name, files[0], "--at", files[1], folder=tmp_path)
    rows = asked, written, json.loads(replayed.stdout)
    asked, written, trained = ([row[name] for name in (*FEATURES, "risk")] for row in rows)
    assert asked == pytest.approx(written) == trained
