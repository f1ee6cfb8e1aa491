"""A deployed pipeline's file is changed: what the operator is told, and what `rebuild` does."""

import re
import subprocess
import sys

from confluent_kafka import TopicPartition

from tests.support.oracle import assert_rows
from tests.support.topics import offsets_of
from tests.support.waiting import wait_until
from tests.support.workers import ROOT, running, twostack
from worker.kafka.run.assignment import Assignment

UNTIL = "twostack_incomplete_until_timestamp_seconds"
DIES_BEFORE_COMMITTING = """
import os
from worker.cli.main import main
from worker.kafka.admin import reset
answers = [lambda: os._exit(9), lambda: None]
reset.check_unused = lambda _: answers.pop()()
main()
"""


def hop(size):
    return {"hop": {"size": size, "every": "2s"}}


def ran(deploy, count=1500, **options):
    """A deployment whose one worker has read all there is, and stopped. Also gives its rows."""
    job = deploy(**options)
    job.send(count)
    worker = job.start()
    job.wait_for(lambda: len(job.reader.poll()) >= len(job.expected().rows), "the rows")
    job.catch_up()
    worker.stop()
    return job, [row for _, row in job.reader.read_to_end()]


def succeeds(*arguments):
    done = twostack(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def check_rest(job, old, since=0):
    """The rows after `old` are those of the file now in force, but for any that start too early."""
    job.close_windows()
    expected, last = job.expected(), max(row["window_end"] for row in old)
    written = {(row["page"], row["window_end"]) for row in old}
    for (_, (page,)), rows in expected.series.items():
        stopped = max((end for own, end in written if own == page), default=last)
        rows[:] = [x for x in rows if x.columns["window_end"] > stopped]
        rows[:] = [x for x in rows if x.columns["window_start"] >= since]
    found = job.rows(len(old) + len(expected.rows))[len(old) :]
    assert_rows(found, expected)


def test_a_shorter_window_goes_on_at_once(deploy, regroups):
    job, old = ran(deploy, regroups=regroups, windows=hop("20s"))
    job.change(windows=hop("6s"))
    report = succeeds("validate", "--connect", job.file)
    assert "window hop: state kept, from window hop (size 20s, every 2s)" in report
    job.send(500)
    worker = job.start()
    check_rest(job, old)
    assert "incomplete" not in report + worker.log()


def test_a_longer_window_says_what_it_withholds_and_a_rebuild_fills_it(deploy, regroups):
    job, old = ran(deploy, regroups=regroups, windows=hop("6s"))
    job.change(windows=hop("40s"))
    report = succeeds("validate", "--connect", job.file)
    worker = job.start()
    worker.wait_for(lambda: worker.samples(UNTIL, window="hop"), "the metric")
    assert 30_000 < worker.metric(UNTIL) * 1000 - job.time < 38_000
    worker.wait_for(lambda: "incomplete" in succeeds("status", job.file), "the status")
    for text in (report, worker.log(), succeeds("status", job.file)):
        assert re.search(r"window hop is incomplete until 2023-11-14T22:14:\d\dZ", text)
        assert "twostack rebuild" in text
        assert "sink.incomplete: write" in text
    assert "still has members" in twostack("rebuild", job.file, "--yes").stderr
    worker.stop()
    assert twostack("rebuild", job.file, stdin="n\n").returncode == 1
    assert "all will be complete" in succeeds("rebuild", job.file, "--yes")
    assert "rebuilding: 1,500 source records to go" in succeeds("status", job.file)
    job.send(500)
    worker = job.start()
    check_rest(job, old)
    assert not worker.samples(UNTIL)
    assert "rebuilding" not in succeeds("status", job.file)


def test_validate_fails_where_run_refuses_and_rebuild_accepts(deploy, broker):
    job, old = ran(deploy, windows=hop("10s"))
    other = broker.create_topic(f"{job.name}-i2", 2)
    job.change(source={"topic": [job.source, other], "partitioned_by_key": False})
    refused = twostack("validate", "--connect", job.file)
    assert refused.returncode == 1
    reason = re.search(r"it belongs to another definition.*", refused.stderr)[0]
    assert reason in job.start().refusal()
    succeeds("rebuild", job.file, "--yes")
    assert "state kept" in succeeds("validate", "--connect", job.file)
    job.sent |= {(other, 0): [], (other, 1): []}
    job.time += 3000
    job.send(500)
    job.start()
    check_rest(job, old)


def test_validate_looks_on_while_workers_commit(deploy, regroups):
    job = deploy(regroups=regroups)
    with job.traffic():
        job.start().wait_until_working()
        job.catch_up()
        job.change(aggregates={"n": {"op": "count"}, "least": {"op": "min", "field": "ms"}})
        report = succeeds("validate", "--connect", job.file)
    assert "aggregate least: new, and starts empty" in report
    assert "3 aggregates no longer in the file: state dropped" in report
    assert "least is null in rows that end before then" in report


def test_a_rebuild_repeats_nothing_through_kills(deploy, regroups):
    job = deploy(regroups=regroups)
    for _ in range(6):
        job.send(2500, step=2, pages=40)
        job.put(0, b"not JSON")
    job.flush()
    first = job.start()
    job.catch_up()
    first.stop()
    dying = [sys.executable, "-c", DIES_BEFORE_COMMITTING, "rebuild", job.file, "--yes"]
    assert subprocess.run(dying, cwd=ROOT, capture_output=True).returncode == 9
    assert "rebuilding" not in succeeds("status", job.file)
    for _ in range(2):
        succeeds("rebuild", job.file, "--yes")
        worker = job.start()
        worker.wait_for_log("rebuilding: ")
        worker.kill()
        wait_until(lambda: not job.broker.members_of(job.name), "its session to end")
    job.send(500)
    job.put(1, b"nor this")
    job.close_windows()
    job.start()
    job.check()


def test_a_rebuild_gives_the_rows_of_a_partition_that_was_never_put_to_work(
    deploy, regroups, monkeypatch
):
    job = deploy(regroups=regroups)
    job.send(1500, pages=12)
    left_out, add = (f"{job.name}.shuffle" if regroups else job.source, 0), Assignment.add
    monkeypatch.setattr(Assignment, "add", lambda own, places: add(own, set(places) - {left_out}))

    def has_steps():
        return sum(row["window"] == "hop" for _, row in job.reader.poll()) > 50

    with running(job.file) as failures:
        wait_until(lambda: failures or has_steps(), "the other partitions' rows")
    succeeds("rebuild", job.file, "--yes")
    job.close_windows()
    job.start()
    job.check()


def test_a_rebuild_reads_only_what_it_needs_and_says_what_retention_took(deploy, broker):
    job = deploy(
        partitions=1, windows=hop("4s"), time={"max_ahead": "1s"}, topic={"retention.ms": "-1"}
    )
    for second in range(100):
        job.time += 1000
        job.put(0, {"ts": job.time, "page": "/a", "user": 1, "ms": second}, timestamp=job.time)
    job.flush()
    worker = job.start()
    old = [row for _, row in job.rows(len(job.expected().rows))]
    worker.stop()
    job.change(windows=hop("20s"))
    start = int(re.search(r"offset (\d+)", succeeds("rebuild", job.file, "--yes"))[1])
    assert 70 < start <= 79
    deleted = broker.admin.delete_records([TopicPartition(job.source, 0, 90)])
    next(iter(deleted.values())).result(30)
    assert "Input was lost" in twostack("validate", "--connect", job.file).stderr
    said = succeeds("rebuild", job.file, "--yes")
    assert "Retention has removed" in said
    since = job.time - 6000  # the first bound after the oldest event and the grace
    assert "window hop is incomplete until 2023-11-14T22:15:14Z" in said
    job.start()
    check_rest(job, old, since)


def test_a_longer_grace_and_a_rewrite_repair_short_rows(deploy, broker):
    time = {"grace": "0s", "patience": "0s"}
    job, old = ran(deploy, 600, regroups=True, partitions=1, windows=hop("4s"), time=time)
    job.change(time={"grace": "1s"})
    since = job.time - 8000
    said = succeeds("rebuild", job.file, "--rewrite-since", str(since), "--yes")
    assert "window hop: those that end from 2023-11-14T22:13:26Z to 2023-11-14T22:13:30Z." in said
    job.close_windows()
    worker = job.start()
    expected = job.expected()
    for rows in expected.series.values():
        rows[:] = [row for row in rows if row.columns["window_end"] > since]
    found = [row for _, row in job.rows(len(old) + len(expected.rows))[len(old) :]]
    written = {(row["page"], row["window_end"]): row for row in old}
    revised = [row for row in found if row.pop("revised", False)]
    assert_rows(found, expected)
    assert revised == [row for row in found if (row["page"], row["window_end"]) in written]
    assert any(row["n"] > written[row["page"], row["window_end"]]["n"] for row in revised)

    worker.stop()
    deleted = broker.admin.delete_records([TopicPartition(job.source, 0, 300)])
    next(iter(deleted.values())).result(30)
    said = twostack("rebuild", job.file, "--rewrite-since", "earliest", stdin="n\n").stdout
    assert "those that end from 2023-11-14T22:13:32Z" in said
    assert "Retention has removed input that earlier ones need" in said


def test_a_rebuild_replaces_state_that_was_deleted(deploy, broker):
    job, old = ran(deploy, windows=hop("10s"))
    broker.admin.delete_topics([f"{job.name}.state"])[f"{job.name}.state"].result(30)
    assert "is missing" in twostack("validate", "--connect", job.file).stderr
    assert "lost or damaged" in succeeds("rebuild", job.file, "--yes")
    job.start()
    check_rest(job, old)


def test_there_is_nothing_to_rebuild_before_a_first_run(deploy, broker):
    job = deploy()
    assert "Just run it" in twostack("rebuild", job.file, "--yes").stderr
    assert not any(offsets_of(broker, f"{job.name}.state").values())
