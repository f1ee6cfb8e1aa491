"""How `--at` grows with its history, and `rebuild --history` beside a sorted replay."""

import tempfile
from pathlib import Path

import duckdb
import yaml

from benchmarks import jobs, training
from benchmarks.cluster import Cluster
from benchmarks.process import ROOT
from benchmarks.results import Growth, Seeding
from benchmarks.training import DAYS, START
from worker.pipeline.durations import DAY

PAYMENTS, CARDS = 10_000_000, 1_000_000


def measure_growth(scale: float) -> Growth:
    """Ten times the events and labels, over ten times the days, so that windows are as full."""
    costs = []
    for times in 1, 10:
        with tempfile.TemporaryDirectory(prefix="twostack-bench-") as name:
            training.write_inputs(Path(name), int(training.EVENTS * scale) * times, DAYS * times)
            costs += training.ours(Path(name), *training.CASES[1])
    return Growth(int(training.EVENTS * scale), *costs)


def measure_seeding(cluster: Cluster, scale: float) -> Seeding:
    """Its window is as long as the history, so that every payment ends up in the state."""
    count, cards = int(PAYMENTS * scale), int(CARDS * scale)
    with (
        tempfile.TemporaryDirectory(prefix="twostack-bench-") as name,
        jobs.topic(cluster) as topic,
    ):
        folder = Path(name)
        duckdb.sql(
            f"""COPY (SELECT 't-' || range AS id, 'c-' || hash(range) % {cards} AS card,
            ({START} + hash(range, 1) % {DAY})::BIGINT AS ts,
            hash(range, 2) % 99999 / 100 AS amount,
            'm-' || hash(range, 3) % 5000 AS merchant
            FROM range({count})) TO '{folder}/lake.parquet'"""
        )
        pipeline = yaml.safe_load((ROOT / "benchmarks/pipelines/fraud.yaml").read_text())
        pipeline |= {"name": f"{topic}-job", "key": "card", "source": {"topic": topic}}
        pipeline |= {"sink": {"topic": f"{topic}-out"}}
        pipeline |= {"kafka": {"bootstrap.servers": cluster.bootstrap}}
        pipeline["time"]["field"] = "ts"
        (file := folder / "pipeline.yaml").write_text(yaml.safe_dump(pipeline))
        replay = training.run("-m", "worker", "replay", file, folder / "lake.parquet")
        history = "--history", folder / "lake.parquet", "--until", START + DAY, "--yes"
        seeding = training.run("-m", "worker", "rebuild", file, *history)
        return Seeding(count, cards, *seeding, *replay)
