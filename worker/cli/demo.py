"""`twostack demo`."""

import dataclasses
import logging
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from worker.base.signals import stop_on_signals
from worker.cli.tail import SecondsOption

_PIPELINE = Path(__file__).parents[1] / "demo" / "pipeline.yaml"
# Traffic begins in the past, so that the first table has something to show.
_HEAD_START_SECONDS = 10

_INTRODUCTION = """\
The real worker is reading made-up page views from Kafka. Ctrl-C stops it.
The embedded broker is for trying only: no disk, and no exactly-once.
Metrics: http://127.0.0.1:{port}/metrics
"""


def demo(seconds: SecondsOption = None) -> None:
    """See the worker run, with nothing to set up.

    Starts an embedded broker, made-up page views and the real worker, and shows its rows as a live
    table. When stdout is no terminal, it writes JSON Lines.

    \b
    Examples:
      twostack demo
      twostack demo --seconds 5 > rows.jsonl
    """
    stop = stop_on_signals()

    from worker.cli.watching import watch
    from worker.demo.page_views import TOPIC, records
    from worker.engine.garbage import tune_gc
    from worker.kafka.client.demo_broker import embedded_cluster, send
    from worker.kafka.run.supervisor import run_pipelines
    from worker.memory.limit import Memory
    from worker.monitoring.metrics import Metrics
    from worker.pipeline.load import load_pipeline
    from worker.serving.server import serve

    logging.getLogger("twostack").setLevel(logging.WARNING)
    tune_gc()
    metrics = Metrics()
    with (
        embedded_cluster() as bootstrap,
        serve(metrics, "127.0.0.1:0") as port,
        ThreadPoolExecutor() as threads,
    ):
        print(_INTRODUCTION.format(port=port), file=sys.stderr)
        # With the classic protocol, this broker keeps a new group waiting for three seconds.
        kafka = {"bootstrap.servers": bootstrap, "group.protocol": "consumer"}
        pipeline = dataclasses.replace(load_pipeline(_PIPELINE), kafka=kafka)
        traffic = records(int(time.time()) - _HEAD_START_SECONDS, "page")
        jobs = [
            threads.submit(send, bootstrap, TOPIC, traffic, stop),
            threads.submit(run_pipelines, [pipeline], metrics, stop, Memory(None)),
        ]
        for job in jobs:
            job.add_done_callback(lambda _: stop.set())
        try:
            watch(pipeline, stop, seconds)
        finally:
            stop.set()
        for job in jobs:
            job.result()
