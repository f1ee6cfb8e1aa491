"""The recipes that come with sample input, run as the manual says."""

import json
from pathlib import Path

import pytest

from tests.support.workers import twostack

RECIPES = Path(__file__).parents[2] / "config" / "pipelines"


def replayed(recipe, *columns):
    (sample,) = (RECIPES / "samples").glob(f"{recipe}.*")
    result = twostack("replay", RECIPES / f"{recipe}.yaml", sample)
    assert result.returncode == 0
    assert result.stderr.startswith("Read "), "a warning comes first"
    assert " 0 dead letters" in result.stderr
    rows = map(json.loads, result.stdout.splitlines())
    return sorted(tuple(row[column] for column in columns) for row in rows)


def test_nginx_routes():
    assert replayed("nginx-routes", "method", "route", "requests", "error_rate", "bytes") == [
        ("-", "(malformed)", 1, 0, 0),
        ("GET", "/orders/:id", 1, 0, 488),
        ("GET", "/orders/:id", 2, 0.5, 609),
        ("POST", "/orders/:id/2fa", 1, 0, 0),
    ]


def test_span_latency():
    columns = "service", "operation", "calls", "errors", "p99_ms", "slowest_trace"
    assert replayed("span-latency", *columns) == [
        ("cart", "GET /cart", 3, 0, pytest.approx(12.5, rel=0.01), f"{162:032x}"),
        ("pay", "POST /pay", 1, 1, pytest.approx(250, rel=0.01), f"{163:032x}"),
    ]


def test_vwap():
    assert replayed("vwap", "market", "open", "high", "low", "close", "volume", "vwap") == [
        ("BTCUSDT", 99999.5, 100001.5, 99999.5, 100000, 2, 100000.5),
        ("BTCUSDT", 100010, 100010, 100010, 100010, 0.5, 100010),
        ("ETHUSDT", 3100, 3100, 3100, 3100, 2, 3100),
    ]


def test_revenue_by_region():
    assert replayed("revenue-by-region", "region", "placed", "cancelled", "net_cents") == [
        ("north", 1, 1, 500),
        ("south", 2, 0, 2499),
        ("unknown", 1, 0, 750),
    ]
