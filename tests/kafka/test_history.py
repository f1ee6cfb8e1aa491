"""`rebuild --history` on a real broker, with the command and the workers killed along the way."""

import re
import subprocess
import sys

from confluent_kafka import TopicPartition

from tests.history.jobs import write_lines
from tests.kafka.test_changes import check_rest, hop, ran, succeeds
from tests.support.deployment import START
from tests.support.oracle import assert_rows
from tests.support.topics import read_topic
from tests.support.workers import ROOT, twostack

WINDOWS = {
    "hop": {"size": "40s", "every": "2s"},
    "each": {"size": "30s", "every": "event"},
    "visit": {"gap": "400ms"},
}
# Every slice is committed, and it dies where the last transaction would begin.
DIES_AFTER_WRITING_AHEAD = """
import os
from worker.cli.main import main
from worker.engine.tasks import checkpointer
from worker.kafka.admin import reset
reset._SLICE_BYTES = checkpointer.SLICE_BYTES = 2000
reset.Replacement.commit = lambda _: os._exit(9)
main()
"""


def lake_of(job):
    """A folder with all that has been sent. Ties are in the order of their partitions."""
    (folder := job.folder / "lake").mkdir(exist_ok=True)
    for (_, partition), events in job.sent.items():
        write_lines(folder / f"part-{partition}.jsonl", events)
    return folder


def cut(job, before):
    """Retention removes each partition's records, up to its first event of that time."""
    firsts = [
        TopicPartition(*place, next(n for n, event in enumerate(own) if event["ts"] >= before))
        for place, own in job.sent.items()
    ]
    for done in job.broker.admin.delete_records(firsts).values():
        done.result(60)


def killed(*arguments):
    command = [sys.executable, "-c", DIES_AFTER_WRITING_AHEAD, "rebuild", *arguments, "--yes"]
    assert subprocess.run(command, cwd=ROOT, capture_output=True, timeout=120).returncode == 9


def live_state(job):
    latest = {each.key(): each.value() for each in read_topic(job.broker, f"{job.name}.state")}
    return {key: value for key, value in latest.items() if value is not None}


def test_a_new_pipeline_starts_from_files(deploy):
    job = deploy(regroups=True, windows=WINDOWS)
    job.send(3000)
    lake, until = lake_of(job), START + 50_000
    cut(job, until - 5000)
    job.send(500)
    arguments = job.file, "--history", lake, "--until", str(until)
    killed(*arguments)
    said = succeeds("rebuild", *arguments, "--yes")
    assert re.search(r"The files give 2,5\d\d events .* until 2023-11-14T22:14:10Z", said)
    assert "warning" not in said
    worker = job.start()
    job.rows(100)
    skipped = "twostack_events_before_until_total"
    assert 200 < worker.wait_for(lambda: worker.metric(skipped), "the count") < 350
    with job.traffic():
        worker.kill()
        worker = job.start().wait_until_working()
    job.close_windows()
    expected = job.expected()
    for rows in expected.series.values():
        rows[:] = [row for row in rows if row.columns["window_end"] >= until]
    assert_rows(job.rows(len(expected.rows)), expected)
    assert not job.dead_letters()
    assert "first run" not in worker.log()


def test_a_deployed_pipeline_gains_a_longer_window_and_its_state_stands_until_then(deploy):
    job, old = ran(deploy, 3000, regroups=True, windows=hop("6s"))
    assert re.search(
        r"first run: window hop covers less than its size until 2023-11-14T22:13:2\dZ.*--history",
        job.workers[0].log(),
    )
    lake, before, state = lake_of(job), job.file, live_state(job)
    cut(job, START + 45_000)
    job.change(windows=hop("40s"))
    assert "--history names files" in twostack("rebuild", job.file, stdin="n\n").stdout
    late = twostack("rebuild", job.file, "--history", lake, "--until", str(job.time + 9000))
    assert (late.returncode, "stopped at 2023-11-14T22:14:1" in late.stderr) == (2, True)

    killed(job.file, "--history", lake)
    orphans = live_state(job).keys() - state.keys()
    assert len(orphans) > 1
    after, job.file = job.file, before
    job.send(200)
    worker = job.start()
    job.catch_up()
    job.wait_for(lambda: not orphans & live_state(job).keys(), "what was written ahead is deleted")
    worker.stop()
    old, job.file = [row for _, row in job.reader.read_to_end()], after

    said = succeeds("rebuild", job.file, "--history", lake, "--yes")
    assert "Its rows go on from where they stopped" in said
    assert "incomplete" not in said
    with job.traffic():
        job.start().wait_until_working().kill()
        job.start().wait_until_working()
    check_rest(job, old)


def test_gaps_are_told_before_it_asks_and_a_later_rebuild_knows_what_it_loses(deploy):
    job = deploy(regroups=True, windows=hop("600s"))
    lake = write_lines(job.folder / "lake.jsonl", [{"ts": START - 90_000, "page": "/0", "ms": 1}])
    job.send(500)
    done = twostack(
        "rebuild", job.file, "--history", lake, "--until", str(START - 30_000), stdin="n\n"
    )
    assert "the files end at 2023-11-14T22:11:50Z, 1m before --until" in done.stdout
    assert re.search(r"the topic starts at \S+, \d\ds after --until", done.stdout)
    assert "window hop covers less than its size until" in done.stdout
    assert (done.returncode, live_state(job)) == (1, {})
    early = twostack("rebuild", job.file, "--history", lake, "--until", str(START - 90_000))
    assert "have no event before" in early.stderr

    succeeds("rebuild", job.file, "--history", lake, "--yes")
    worker = job.start()
    job.rows(4)
    worker.stop()
    for _ in range(2):
        said = succeeds("rebuild", job.file, "--yes")
        assert "window hop is incomplete until" in said
        assert "discards state that is older than the topic holds" in said


def test_it_needs_a_pipeline_that_regroups(deploy):
    job = deploy()
    job.send(3)
    refused = twostack("rebuild", job.file, "--history", lake_of(job), "--yes")
    assert (refused.returncode, "needs a pipeline that regroups" in refused.stderr) == (2, True)
