"""`run`, `status` and `reset`, as an operator meets them."""

import re
import time

import pytest
from confluent_kafka.admin import ConfigResource

from tests.support.deployment import START
from tests.support.oracle import assert_rows
from tests.support.topics import lengths_of, partitions_of, read_topic
from tests.support.waiting import wait_until
from tests.support.workers import twostack
from worker.base.build import COMPILED


def settings_of(job, topic):
    resource = ConfigResource("topic", topic)
    entries = job.broker.admin.describe_configs([resource])[resource].result(60)
    return {name: entry.value for name, entry in entries.items()}


def test_a_first_run_creates_the_topics_and_serves_metrics(deploy):
    job = deploy(regroups=True)
    job.send(500)
    job.close_windows()
    worker = job.start()
    job.check()
    assert settings_of(job, f"{job.name}.state")["cleanup.policy"] == "compact"
    assert settings_of(job, f"{job.name}.shuffle")["retention.ms"] == "-1"
    assert partitions_of(job.broker, job.sink) == [0, 1, 2]
    assert [worker.get(path)[0] for path in ("/healthz", "/readyz")] == [200, 200]
    job.wait_for(lambda: worker.metric("twostack_rows_total") == len(job.rows()), "the row count")
    assert worker.metric("twostack_records_total", pipeline=job.name) == 503
    assert worker.metric("twostack_rebalances_total") >= 1
    assert ("running interpreted" in worker.log()) != COMPILED
    worker.stop()


def test_sigterm_commits_what_has_been_read(deploy):
    job = deploy(commit_every="1h")
    worker = job.start().wait_until_working()
    job.send(500)
    job.wait_for(lambda: worker.metric("twostack_keys") == 12, "the events to be read")
    worker.stop()
    assert min(job.committed().values()) > 0
    assert job.reader.read_to_end()


def test_a_missing_source_topic(deploy):
    job = deploy()
    job.change(source={"topic": f"{job.source}n"})
    assert f'does not exist. Did you mean "{job.source}"?' in job.start().refusal()


def test_internal_topics_that_would_lose_data(deploy):
    job = deploy(regroups=True)
    job.broker.create_topic(f"{job.name}.shuffle", 3)
    assert "--add-config retention.ms=-1" in job.start().refusal()
    job = deploy()
    job.broker.create_topic(f"{job.name}.state", 3)
    assert "--add-config cleanup.policy=compact" in job.start().refusal()


def test_several_pipelines_share_a_process_and_stop_together(deploy):
    healthy, failing = deploy(), deploy(regroups=True)
    worker = healthy.start(failing)
    for job, count in ((healthy, 300), (failing, 400)):
        job.send(count)
        job.close_windows()
        job.check()
    counts = {s.labels["pipeline"]: s.value for s in worker.samples("twostack_records_total")}
    assert counts == {healthy.name: 303, failing.name: 403}
    failing.broker.admin.delete_topics([failing.source])[failing.source].result(60)
    assert worker.refusal().startswith(f"{failing.name}: Topic {failing.source} was deleted")
    assert "no members" in twostack("status", healthy.file).stdout


def test_at_the_memory_limit_the_worker_commits_and_stops(deploy):
    job = deploy(partitions=1, windows={"1m": {"size": "1m"}}, aggregates={"n": {"op": "count"}})
    probe = job.start().wait_until_working()
    limit = int(probe.metric("process_resident_memory_bytes") / 2**20) + 50
    probe.stop()
    worker = job.start(options=["--max-memory", f"{limit}M"]).wait_until_working()
    keys = 0
    while worker.alive():
        assert keys < 200_000
        for _ in range(5000):
            job.put(0, {"ts": START, "page": f"{keys:010}" * 100})  # a key stays in memory
            keys += 1
        job.flush()
        job.wait_for(lambda n=keys: not worker.alive() or job.committed()[job.source, 0] == n, "it")
    stated = re.search(
        rf"{job.name}: .* limit of {limit} MiB, with ([\d,]+) keys", worker.refusal()
    )
    assert 0 < int(stated[1].replace(",", "")) <= job.committed()[job.source, 0]


def test_status_shows_members_lag_and_watermarks(deploy):
    job = deploy(partitions=2)
    assert "no members" in twostack("status", job.file).stdout
    job.put(0, {"ts": START + 1_000, "page": "/a"})
    job.flush()
    worker = job.start().wait_until_working()
    job.wait_for(lambda: list(job.committed().values()) == [1, 0], "the commits")

    def table():
        heading, *lines = twostack("status", job.file).stdout.splitlines()
        return heading, [line.split()[1:] for line in lines if line.startswith(job.source)]

    at = "2023-11-14T22:13:20.000Z"
    rows = [["0", "1", "0", at, "1"], ["1", "0", "0", "-", "1"]]
    assert table() == (f"{job.name}: 1 member", rows)
    worker.stop()
    job.send(5, places=[(job.source, 1)])
    rows = [["0", "1", "0", at, "-"], ["1", "0", "5", "-", "-"]]
    assert table() == (f"{job.name}: no members", rows)


def test_reset_needs_an_empty_group_and_consent(deploy):
    job = deploy()
    job.send(100)
    worker = job.start()
    job.catch_up()
    before = job.committed()
    refused = twostack("reset", job.file, "--yes")
    assert (refused.returncode, "Stop every worker" in refused.stderr) == (1, True)
    worker.stop()
    unasked = twostack("reset", job.file)
    assert (unasked.returncode, "--yes" in unasked.stderr) == (2, True)
    assert twostack("reset", job.file, stdin="n\n").returncode == 1
    assert twostack("reset", job.file, "--to", "yesterday", "--yes").returncode == 2
    assert job.committed() == before
    assert twostack("reset", job.file, stdin="y\n").returncode == 0
    assert set(job.committed().values()) == {0}


@pytest.mark.parametrize("to", ["latest", "time"])
def test_reset_forgets_everything_before_its_target(deploy, to):
    job = deploy(regroups=True)
    job.send(500)
    worker = job.start(fault="kill:commit:1")  # leaves a transaction open, and batches unread
    worker.exit_status()
    skipped = {place: len(events) for place, events in job.sent.items()}
    moment = time.time_ns() // 1_000_000
    if to == "time":
        job.send(500)

    def reset():
        return twostack("reset", job.file, "--yes", "--to", moment if to == "time" else to)

    wait_until(lambda: reset().returncode == 0, "the dead worker's session to expire", interval=1)
    assert job.committed() == skipped
    shuffle = f"{job.name}.shuffle"
    # A log with nothing left in it can lose its end when all brokers crash.
    assert lengths_of(job.broker, shuffle) == {1}
    assert not read_topic(job.broker, shuffle)
    earlier = len(job.reader.read_to_end())
    job.send(500)
    job.close_windows()
    job.start()
    job.catch_up()
    job.sent = {place: events[skipped[place] :] for place, events in job.sent.items()}
    expected = job.expected()
    assert_rows(job.rows(earlier + len(expected.rows))[earlier:], expected)
