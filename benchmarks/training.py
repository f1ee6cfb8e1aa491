"""`replay --at` beside the same features in DuckDB's SQL, from Parquet to Parquet."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import duckdb
import yaml

from benchmarks.check import WrongRows
from benchmarks.process import ROOT
from benchmarks.results import Training
from worker.pipeline.durations import DAY, parse_duration

EVENTS, CARDS, DAYS, START = 10_000_000, 10_000, 90, 1_672_531_200_000
PLAIN = {
    "n": ({"op": "count"}, "count(cents)"),
    "total": ({"op": "sum", "field": "cents"}, "sum(cents)"),
    "largest": ({"op": "max", "field": "cents"}, "max(cents)"),
}
SHOPS = {"shops": ({"op": "distinct", "field": "shop", "exact": True}, "count(DISTINCT shop)")}
CASES = [("1h", PLAIN), ("30d", PLAIN), ("30d", PLAIN | SHOPS)]
# Labels and events go through one window function, which is much faster than a join on a range.
_SQL = """SET threads = 1; COPY (
SELECT id, card, ts, {features} FROM (
  SELECT NULL AS id, card, ts, cents, shop FROM '{folder}/events.parquet'
  UNION ALL SELECT id, card, ts, NULL, NULL FROM '{folder}/labels.parquet')
WINDOW w AS (PARTITION BY card ORDER BY ts RANGE BETWEEN {size} PRECEDING AND 1 PRECEDING)
QUALIFY id IS NOT NULL) TO '{folder}/theirs.parquet'"""


def measure(scale: float) -> Iterator[Training]:
    events = int(EVENTS * scale)
    with tempfile.TemporaryDirectory(prefix="twostack-bench-") as name:
        folder = Path(name)
        write_inputs(folder, events, DAYS)
        for size, features in CASES:
            costs = *ours(folder, size, features), *_theirs(folder, size, features)
            _compare(folder, features, events // 10)
            yield Training(
                size, ", ".join(each[0]["op"] for each in features.values()), events, *costs
            )


def write_inputs(folder: Path, events: int, days: int) -> None:
    """In no order, so that they must be sorted."""
    for file, count in (("events", events), ("labels", events // 10)):
        values = "(hash(range, 2) % 99999)::INT AS cents, 's-' || hash(range, 3) % 500 AS shop"
        duckdb.sql(
            f"""COPY (SELECT range AS id, 'c-' || hash(range, '{file}') % {CARDS} AS card,
            ({START} + hash(range, '{file}', 1) % {days * DAY})::BIGINT AS ts
            {f", {values}" * (file == "events")}
            FROM range({count})) TO '{folder}/{file}.parquet'"""
        )


def ours(folder: Path, size: str, features: dict) -> tuple[float, int]:
    pipeline = {
        "name": "training",
        "source": {"topic": "payments"},
        "key": "card",
        "time": {"field": "ts"},
        "windows": {size: {"size": size, "every": "event"}},
        "aggregates": {name: aggregate for name, (aggregate, _) in features.items()},
        "sink": {"topic": "out"},
    }
    (file := folder / "pipeline.yaml").write_text(yaml.safe_dump(pipeline))
    files = folder / "events.parquet", "--at", folder / "labels.parquet"
    return run("-m", "worker", "replay", file, *files, "--output", folder / "ours.parquet")


def _theirs(folder: Path, size: str, features: dict) -> tuple[float, int]:
    columns = ", ".join(f"{sql} OVER w AS {name}" for name, (_, sql) in features.items())
    query = _SQL.format(features=columns, folder=folder, size=parse_duration(size))
    return run("-c", "import duckdb, sys; duckdb.execute(sys.argv[1])", query)


def run(*arguments: object) -> tuple[float, int]:
    """Its CPU seconds and its peak memory."""
    command = [sys.executable, *map(str, arguments)]
    child = subprocess.Popen(command, cwd=ROOT, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"{command[1:4]} failed")
    return round(usage.ru_utime + usage.ru_stime, 1), usage.ru_maxrss * 1024


def _compare(folder: Path, features: dict, labels: int) -> None:
    same = " AND ".join(f"coalesce(a.{name}, 0) = coalesce(b.{name}, 0)" for name in features)
    both = f"'{folder}/ours.parquet' a JOIN '{folder}/theirs.parquet' b USING (id, card)"
    query = f"SELECT count(*) FROM {both} WHERE a.as_of = b.ts - 1 AND {same}"
    if (agreed := duckdb.sql(query).fetchall()[0][0]) != labels:
        raise WrongRows(f"only {agreed:,} of {labels:,} answers agree")
