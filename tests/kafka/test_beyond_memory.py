"""Real workers whose state is larger than --max-memory."""

import re
import resource
import shutil
from functools import partial
from pathlib import Path

import pytest

from tests.serving.asking import SERVE, rows_of
from tests.support.deployment import START
from tests.support.workers import twostack

KEYS, TEXT_BYTES = 2000, 100_000
LAST = {"n": {"op": "count"}, "text": {"op": "last", "field": "text"}}
WORK = {"windows": {"w": {"size": "2m", "every": "1m"}}, "aggregates": LAST}


@pytest.fixture
def job(deploy, unwanted):
    job = deploy(partitions=1, serve=SERVE, **WORK)
    unwanted.append(job.name)
    probe = job.start().wait_until_working()
    job.limit = int(probe.metric("process_resident_memory_bytes") / 2**20) + 100
    probe.stop()
    job.options = ["--max-memory", f"{job.limit}M", "--state-dir", job.folder / "state"]
    return job


def put_keys(job, count, time=START):
    for key in range(count):
        job.put(0, {"ts": time, "page": f"/{key}", "text": f"{key:010}" * (TEXT_BYTES // 10)})
        job.producer.poll(0)
    job.flush()


def peak_mib(worker):
    status = Path(f"/proc/{worker.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) >> 10


def test_it_is_held_restored_queried_and_changed_within_the_limit(job):
    folder = job.folder / "state"
    put_keys(job, KEYS)
    worker = job.start(options=job.options)
    job.catch_up()
    worker.wait_for_log(f"keys that were used longest ago move to {folder}")
    assert worker.metric("twostack_keys_on_disk") > KEYS / 2
    assert worker.metric("twostack_disk_bytes") > KEYS * TEXT_BYTES / 2
    assert peak_mib(worker) <= job.limit
    worker.kill()
    (left,) = folder.iterdir()

    # Another step takes the stored panes over, so the whole state is written again at once.
    job.change(windows={"w": {"size": "2m"}})
    checked = twostack("validate", "--connect", job.file, *job.options)
    assert "state kept, from window w" in checked.stdout, checked.stderr
    assert not left.exists()
    worker = job.start(options=job.options).wait_until_working()
    shutil.rmtree(folder)
    reads = worker.metric("twostack_disk_reads_total")
    for key in range(0, KEYS, 100):
        (row,) = worker.wait_for(partial(rows_of, worker, job, [f"/{key}"]), "an answer")
        assert (row["n"], row["text"][:10]) == (1, f"{key:010}")
    assert worker.metric("twostack_disk_reads_total") > reads
    put_keys(job, 10, START + 1)
    job.catch_up()
    assert peak_mib(worker) <= job.limit
    worker.stop()

    job.change(sink={"when": "n > 1"})
    job.close_windows()
    job.start(options=job.options)
    rows = [row for _, row in job.rows(10)]
    assert {(x["page"], x["n"], x["text"][:10]) for x in rows} == {
        (f"/{key}", 2, f"{key:010}") for key in range(10)
    }


def test_a_full_disk_stops_the_worker_and_the_next_one_goes_on(job):
    job.change(sink={"when": "n > 1"})
    worker = job.start(options=job.options).wait_until_working()
    resource.prlimit(worker.process.pid, resource.RLIMIT_FSIZE, (5 << 20, 5 << 20))
    put_keys(job, KEYS // 2)
    put_keys(job, 10)
    assert re.search(r"Can't keep state in .*: File too large. Nothing is lost", worker.refusal())
    assert list((job.folder / "state").iterdir()) == []
    job.close_windows()
    job.start()
    job.check()
