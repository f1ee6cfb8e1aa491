"""The files in config/pipelines, on generated traffic: each does what docs/recipes.md says."""

import itertools
import json
import math
import random
from pathlib import Path

import pytest
import yaml

from tests.engine.harness import Regrouped, local, plan_of
from tests.support.oracle import Event, assert_rows, recompute, recompute_regrouped

RECIPES = Path(__file__).parents[2] / "config" / "pipelines"
MIDNIGHT = 1_767_225_600_000
SECOND, MINUTE, HOUR = 1000, 60_000, 3_600_000


@pytest.fixture
def rng():
    return random.Random(1)


def times(rng, count, start, span, disorder):
    """In order of arrival, each up to `disorder` behind."""
    arrivals = sorted(rng.randrange(span) for _ in range(count))
    return [start + arrival - rng.randint(0, disorder) for arrival in arrivals]


def run(recipe, events, rng, ops=None):
    """The recipe's rows, as deployed and through restarts, once they have met the oracle's."""
    path = RECIPES / f"{recipe}.yaml"
    pipeline = yaml.safe_load(path.read_text())
    events = [each if isinstance(each, Event) else Event(each, now=2 * MIDNIGHT) for each in events]
    if plan_of(path).pipeline.regroups:
        # An `at_once` row depends on the order in which its key's partitions happen to be read.
        count = 1 if any(each.get("at_once") for each in pipeline["windows"].values()) else 3
        steps = {(pipeline["source"]["topic"], n): events[n::count] for n in range(count)}
        outcome = Regrouped(path, steps, targets=2)
        while outcome.busy:
            outcome.step(rng, batch=100, restarts=0.05)
        outcome.finish()
        expected = recompute_regrouped(pipeline, outcome.histories, ops=ops)
    else:
        outcome = local(path, events)
        while outcome.pending:
            outcome.advance(rng.randint(1, 20))
            outcome.fidget(rng, restarts=0.05)
        outcome.task.finish()
        outcome.drain()
        expected = recompute(pipeline, outcome.history, ops=ops)
    assert None not in expected.series.values()
    assert_rows(outcome.rows, expected)
    return [json.loads(row) for _, row in outcome.rows]


@pytest.mark.parametrize("path", sorted(RECIPES.glob("*.yaml")), ids=lambda path: path.stem)
def test_points_editors_at_the_schema_and_is_in_the_manual(path):
    assert path.read_text().startswith("# yaml-language-server: $schema=../pipeline.schema.json\n")
    assert path.name in (RECIPES.parents[1] / "docs" / "recipes.md").read_text()


def test_unique_visitors_start_again_at_midnight(rng):
    views = [
        {"ts": ts, "page": rng.choice(("/", "/cart")), "user": f"u-{rng.randrange(300)}"}
        for ts in times(rng, 600, MIDNIGHT - 10 * MINUTE, 20 * MINUTE, 4 * SECOND)
    ]
    rows = run("unique-visitors", views, rng)
    today = [view for view in views if view["page"] == "/cart" and view["ts"] >= MIDNIGHT]
    last = [row for row in rows if (row["page"], row["window"]) == ("/cart", "today")][-1]
    assert (last["window_start"], last["views"]) == (MIDNIGHT, len(today))
    assert last["visitors"] == pytest.approx(len({view["user"] for view in today}), rel=0.05)


def test_endpoint_health_closes_each_window_when_traffic_stops(rng):
    requests = [
        {
            "ts": ts,
            "service": "shop",
            "endpoint": rng.choice(("/pay", "/search")),
            "status": rng.choices((200, 404, 503), (90, 5, 5))[0],
            "ms": rng.lognormvariate(4, 1),
            "user": f"u-{rng.randrange(500)}",
        }
        for ts in times(rng, 2000, MIDNIGHT, 70 * MINUTE, 4 * SECOND)
    ]
    rows = run("endpoint-health", requests, rng)
    last = {((row["service"], row["endpoint"]), row["window"]): row for row in rows}
    keys = ("shop", "/pay"), ("shop", "/search"), ("shop", None), (None, None)
    assert last.keys() == set(itertools.product(keys, ("1m", "5m", "1h")))
    for row in last.values():
        assert (row["requests"], row["users"], row["p99_ms"], row["error_rate"]) == (
            0,
            0,
            None,
            None,
        )


def test_endpoint_alerts_ignore_a_blip_and_end_soon_after_an_outage():
    outage = range(MIDNIGHT + 60 * MINUTE, MIDNIGHT + 66 * MINUTE)
    failing = {"/pay": outage, "/search": range(outage.start, outage.start + 40 * SECOND)}
    requests = [
        {"ts": ts, "endpoint": endpoint, "status": 503 if ts in failing[endpoint] else 200}
        for ts in range(MIDNIGHT, MIDNIGHT + 130 * MINUTE, 5 * SECOND)
        for endpoint in failing
    ]
    rows = run("endpoint-alerts", requests, random.Random(1))
    states = [(row["endpoint"], row["state"]) for row in rows]
    assert states == [("/pay", "firing"), ("/pay", "resolved")]
    assert outage.start < rows[0]["window_end"] <= outage.start + 2 * MINUTE
    assert outage.stop < rows[-1]["window_end"] <= outage.stop + 5 * MINUTE


def test_slowest_endpoints_are_ranked_within_each_service(rng):
    requests = [
        {"ts": ts, "service": service, "endpoint": f"/{n}", "ms": 10 * 1.5**n}
        for ts in range(MIDNIGHT, MIDNIGHT + MINUTE, 3 * SECOND)
        for service, count in (("shop", 12), ("blog", 2))
        for n in range(count)
    ]
    rows = [row for row in run("slowest-endpoints", requests, rng) if row["rank"] in (1, 10, 11)]
    assert {(row["service"], row["endpoint"], row["rank"]) for row in rows} == {
        ("shop", "/11", 1),
        ("shop", "/2", 10),
        ("blog", "/1", 1),
    }


def test_active_users_follow_new_yorks_days_and_count_late_uploads(rng):
    march_7 = MIDNIGHT + 65 * 24 * HOUR + 5 * HOUR
    visits = [
        {"ts": ts, "app": rng.choice(("ios", "web")), "user": f"u-{rng.randrange(9)}"}
        for ts in times(rng, 300, march_7, 90 * HOUR, 0)
    ]
    visits.insert(200, {"ts": march_7 + 30 * HOUR, "app": "ios", "user": "offline"})
    rows = run("active-users", visits, rng)
    last = {(row["app"], row["window"], row["window_end"]): row for row in rows}
    short_day = last[None, "day", march_7 + 47 * HOUR]
    assert (short_day["window_start"], short_day["users"]) == (march_7 + 24 * HOUR, 10)
    assert last["web", "month", march_7 + 71 * HOUR]["window_start"] == march_7 - 6 * 24 * HOUR


def readings():
    """One every 50 s. The device is off for the second hour, and its meter starts again."""
    for ts in range(0, 3 * HOUR, 50 * SECOND):
        if not HOUR <= ts < 2 * HOUR:
            total = ts % (2 * HOUR) // SECOND + (7 if ts > HOUR else 900)
            yield {"ts": MIDNIGHT + ts, "device": "d-7", "total_wh": total, "celsius": 20.5}


def test_device_usage_adds_up_through_a_reset(rng):
    rows = run("device-usage", list(readings()), rng)
    assert sum(row["used_wh"] for row in rows) == 3550 + 7 + 3550
    assert {row["mean_celsius"] for row in rows} == {20.5}


def test_device_silence_is_one_incident_each_time(rng):
    rows = run("device-silence", list(readings()), rng)
    assert [(row["state"], (row["window_end"] - MIDNIGHT) // MINUTE) for row in rows] == [
        ("firing", 65),
        ("resolved", 121),
        ("firing", 185),
        ("expired", 181 + 7 * 24 * 60),
    ]


def transactions(rng):
    """Some terminals are offline for days, and some have clocks that are years ahead."""
    for number, now in enumerate(times(rng, 1000, MIDNIGHT, 50 * HOUR, 0)):
        error = rng.choices(
            (0, -2 * SECOND, -72 * HOUR, 9 * SECOND, 90_000 * HOUR), (9, 3, 1, 1, 1)
        )
        value = {
            "ts": now + error[0],
            "id": f"t-{number}",
            "card": f"c-{int(rng.paretovariate(1))}",
            "amount": rng.randrange(1, 50_000) / 100,
            "merchant": f"m-{rng.randrange(40)}",
        }
        yield Event(value, value["card"], timestamp=now, now=now + 5)


def test_card_features_has_one_row_for_each_transaction(rng):
    events = list(transactions(rng))
    rows = run("card-features", events, rng)
    assert sorted(row["id"] for row in rows) == sorted(event.value["id"] for event in events)


def test_card_features_never_waits_for_a_later_transaction(rng):
    group = Regrouped(RECIPES / "card-features.yaml", {("transactions", 0): []}, targets=2)
    for event in transactions(rng):
        group.senders["transactions", 0].feed([event], event.now)
        group.settle()
        ((key, row),) = group.rows
        assert (key, json.loads(row)["id"]) == (event.key, event.value["id"])
        for receiver in group.receivers:
            receiver.rows.clear()


def test_loudest_reading_forgets_a_nan_and_a_wild_value_after_30_seconds(rng):
    odd = {20: math.nan, 100: 1e300}
    readings = [
        Event(
            {"ts": MIDNIGHT + n * SECOND, "db": odd.get(n, rng.uniform(30, 90))},
            "hall",
            now=2 * MIDNIGHT,
        )
        for n in range(200)
    ]
    rows = run("loudest-reading", readings, rng)
    loudest = [row["loudest_db"] for row in rows]
    assert [n for n, db in enumerate(loudest) if db is None] == list(range(20, 50))
    assert [n for n, db in enumerate(loudest) if db and db > 90] == list(range(100, 130))
    assert None not in [row["loudest_finite_db"] for row in rows]


def test_max_drawdown_is_the_deepest_fall_between_any_two_prices(rng):
    def deepest_fall(prices, spec):
        return max((high - low for high, low in itertools.combinations([*prices, prices[-1]], 2)))

    prices = {"ACME": 100.0, "BOLT": 40.0}
    trades = []
    for ts in times(rng, 400, MIDNIGHT, 3 * HOUR, 4 * SECOND):
        symbol = rng.choice(list(prices))
        prices[symbol] += rng.randint(-8, 8) / 4
        trades.append({"ts": ts, "symbol": symbol, "price": prices[symbol]})
    rows = run("max-drawdown", trades, rng, ops={"drawdown:MaxDrawdown": deepest_fall})
    assert max(row["drawdown"] for row in rows) > 5
