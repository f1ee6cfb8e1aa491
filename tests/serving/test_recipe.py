"""The card recipe, as the manual gives it: a Parquet file, a training table, and live answers."""

import json
import random

import pandas
import yaml

from tests.serving.asking import port_of
from tests.support.deployment import START
from tests.support.workers import ROOT, twostack

RECIPE = ROOT / "config/pipelines/card-features.yaml"
FEATURES = ["count_1h", "merchants_24h", "count_30d", "largest_30d"]


def by_hand(payments, card, before):
    def within(span):
        is_recent = (payments.ts >= before - pandas.Timedelta(span)) & (payments.ts < before)
        return payments[is_recent & (payments.card == card)]

    month = within("30D")
    return [len(within("1h")), within("24h").merchant.nunique(), len(month), month.amount.max()]


def test_from_past_payments_to_live_scoring(deploy, tmp_path):
    rng = random.Random(1)
    events = [
        {
            "ts": START + n * 1_800_000,
            "card": rng.choice("abc"),
            "amount": rng.randrange(999) / 4,
            "merchant": f"m-{rng.randrange(9)}",
        }
        for n in range(2000)
    ]
    payments = pandas.DataFrame(events).sample(frac=1, random_state=1)
    payments["ts"] = pandas.to_datetime(payments.ts, unit="ms", utc=True)
    payments.to_parquet(tmp_path / "payments.parquet")
    labels = payments.sort_values("ts")[20::50][["card", "ts"]].assign(fraud=True)
    labels.to_csv(tmp_path / "labels.csv", index=False)
    files = "payments.parquet", "labels.csv", "training.parquet"
    history, at, output = (tmp_path / name for name in files)
    assert twostack("replay", RECIPE, history, "--at", at, "--output", output).returncode == 0
    training = pandas.read_parquet(output)
    assert training.fraud.all()
    wanted = [by_hand(payments, label.card, label.ts) for label in labels.itertuples()]
    assert training[FEATURES].values.tolist() == wanted

    recipe, job = yaml.safe_load(RECIPE.read_text()), deploy(regroups=True, partitions=1)
    job.change(**{name: recipe[name] for name in ("key", "windows", "aggregates", "serve")})
    for event in events:
        job.put(0, event)
    job.flush()
    url = f"http://127.0.0.1:{port_of(job.start())}"

    def current():
        line = twostack("get", job.file, "a", "--url", url).stdout
        return line and json.loads(line)["as_of"] == events[-1]["ts"] and json.loads(line)

    now = payments.ts.max() + pandas.Timedelta("1ms")
    assert [job.wait_for(current, "the answer")[name] for name in FEATURES] == by_hand(
        payments, "a", now
    )
