"""twostack itself."""

import re
import signal
import subprocess
import sys
import urllib.error
import urllib.request
from typing import Any

import yaml

from benchmarks.process import ROOT, Process
from benchmarks.systems.base import Job, System
from benchmarks.workloads import OF_AMOUNT

AGGREGATES = {
    "requests": {"op": "count"},
    "total": {"op": "sum", "field": "ms"},
    "low": {"op": "min", "field": "ms"},
    "high": {"op": "max", "field": "ms"},
    "users": {"op": "distinct", "field": "user"},
    "p99_ms": {"op": "quantile", "field": "ms", "q": 0.99},
    **{
        f"high_{ago}_ago": {"op": "max", "field": "ms", "over": "1h", "ago": ago}
        for ago in ("1m", "7d")
    },
    **{op: {"op": op, "field": "amount"} for op in OF_AMOUNT},
}


def pipeline_file(job: Job) -> str:
    workload, stream = job.workload, job.workload.stream
    pipeline: dict[str, Any]
    if workload.file:
        pipeline = yaml.safe_load((ROOT / "benchmarks/pipelines" / workload.file).read_text())
    else:
        pipeline = {
            "windows": {
                w.name: {"size": f"{w.size}ms", "every": f"{w.every}ms" if w.every else "event"}
                | ({"panes": w.panes} if w.panes else {})
                for w in workload.windows
            },
            "aggregates": {column: AGGREGATES[column] for column in workload.columns},
        }
    pipeline |= {"name": job.name, "key": stream.key_field}
    pipeline["kafka"] = {"bootstrap.servers": job.bootstrap}
    pipeline["source"] = {"topic": job.source, "partitioned_by_key": not stream.spread}
    if job.registry:
        pipeline["source"]["format"] = stream.format
        pipeline["schema_registry"] = {"url": job.registry}
    pipeline.setdefault("time", {}).update(field="ts", grace=f"{workload.grace}ms", idle="never")
    pipeline.setdefault("sink", {})["topic"] = job.sink
    for section, settings in workload.settings.items():
        adds = isinstance(settings, dict)
        pipeline[section] = pipeline.get(section, {}) | settings if adds else settings
    if workload.settings:
        pages = map(stream.key_text, range(stream.keys))
        job.write("pages.csv", "id,path\n" + "".join(f"{page},{page}\n" for page in pages))
        job.write("unchanged.py", "def event(value):\n    return value\n")
    return job.write("pipeline.yaml", yaml.safe_dump(pipeline, sort_keys=False))


def is_ready(process: Process) -> bool:
    """Whether a worker is in its group, and restored."""
    if not (port := re.search(r"http://127\.0\.0\.1:(\d+)/metrics", process.output())):
        return False
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(f"http://127.0.0.1:{port[1]}/readyz", timeout=30):
            return True
    except urllib.error.HTTPError:
        return False


class Twostack(System):
    name = label = "twostack"
    commit_seconds, span_seconds = 0.1, 12.0
    stop = signal.SIGTERM

    def install(self) -> str:
        command = [sys.executable, "-m", "worker", "--version"]
        said = subprocess.check_output(command, cwd=ROOT, text=True)
        return ", ".join(said.removeprefix("twostack ").splitlines())

    def command(self, job: Job) -> list[str]:
        return [sys.executable, "-m", "worker", "run", pipeline_file(job), "--listen=127.0.0.1:0"]
