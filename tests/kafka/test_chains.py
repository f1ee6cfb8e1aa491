"""`source.follows`: a second pipeline reads the first one's rows, and none is ever late."""

import json
from collections import Counter

import pytest
import yaml

from tests.support.topics import Reader, as_row, read_topic
from tests.support.waiting import wait_until
from tests.support.workers import Worker, running, twostack

EVERY_SECOND = {"windows": {"1s": {"size": "1s"}}, "aggregates": {"n": {"op": "count"}}}


def follower(job, field="window_start", **source):
    pipeline = {
        "name": f"{job.name}-totals",
        "kafka": job.pipeline["kafka"],
        "source": {"topic": job.sink, "follows": job.name} | source,
        "key": [],
        "time": {"field": field},
        "windows": {"10s": {"size": "10s"}},
        "aggregates": {"n": {"op": "sum", "field": "n"}},
        "sink": {"topic": f"{job.name}-totals"},
    }
    file = job.folder / f"{pipeline['name']}.yaml"
    file.write_text(yaml.safe_dump(pipeline))
    return file


def check_totals(job, wait_for):
    events = [each for own in job.sent.values() for each in own if "page" in each]
    wanted = Counter(event["ts"] // 10_000 * 10_000 for event in events)
    with Reader(job.broker, f"{job.name}-totals", as_row) as totals:
        wait_for(lambda: len(totals.poll()) >= len(wanted), "every total")
        found = [(row["window_start"], row["n"]) for _, row in totals.read_to_end()]
    assert found == sorted(wanted.items())
    assert not read_topic(job.broker, f"{job.name}-totals.dead-letters")


def test_totals_are_exact_on_a_backlog_and_through_kills_of_both(deploy, regroups):
    job = deploy(regroups=regroups, **EVERY_SECOND)
    job.send(3000, step=100, pages=9)
    first, file = job.start(), follower(job)
    job.catch_up()
    for round in range(2):
        with Worker(file, forked=True) as second:
            second.wait_until_working()
            if round:  # while the first lives, since it may not have written anything new yet
                second.wait_for(lambda: second.metric("twostack_rows_total"), "some totals")
            job.send(1000, step=100)
            first.kill()
            job.send(1000, step=100)
        first = job.start()
    job.close_windows()
    with Worker(file, forked=True) as second:
        check_totals(job, second.wait_for)
    assert f"follows {job.name}, whose rows" in twostack("validate", "--connect", file).stdout


def test_both_start_in_one_worker_and_an_empty_partition_holds_nothing_back(deploy):
    windows = {"each": {"size": "1ms", "every": "event"}}
    job = deploy(
        windows=windows, aggregates={"n": {"op": "max", "field": "one"}}, time={"idle": "1s"}
    )
    for number in range(300):
        job.put(number % 2, {"ts": job.time + 500 * number, "page": f"/{number % 2}", "one": 1})
    job.flush()
    job.time += 200_000
    for partition in (0, 1):
        job.put(partition, {"ts": job.time, "closing": True})
    job.flush()
    with Worker(follower(job, "window_end"), job.file, forked=True) as both:
        check_totals(job, both.wait_for)


@pytest.mark.parametrize(
    ("changes", "field", "reason"),
    [
        ({"sink": {"topic": "elsewhere-{name}"}}, "window_end", 'writes to "elsewhere-'),
        ({"time": {"revise": "1m"}}, "window_end", "has revise"),
        ({"windows": {"visit": {"gap": "1s"}}}, "window_start", "Use window_end"),
    ],
    ids=["another sink", "revise", "sessions"],
)
def test_what_cannot_be_followed_is_refused(deploy, broker, changes, field, reason):
    job = deploy(**EVERY_SECOND)
    broker.create_topic(job.sink)
    job.change(**json.loads(json.dumps(changes).replace("{name}", job.name)))
    job.send(10)
    job.start()
    job.catch_up()
    file = follower(job, field)
    assert reason in twostack("validate", "--connect", file).stderr
    with Worker(file, forked=True) as worker:
        assert reason in worker.refusal()


def test_a_pipeline_that_does_not_exist_is_named(deploy, monkeypatch):
    job = deploy()
    file, reason = follower(job), f'no pipeline named "{job.name}" has run'
    assert reason in twostack("validate", "--connect", file).stderr
    monkeypatch.setattr("worker.kafka.run.runner._UPSTREAM_SECONDS", 1)
    with running(file) as failures:
        wait_until(lambda: failures, "the refusal")
        assert reason in str(failures.pop())


def test_dead_letters_are_shown_with_their_reasons(deploy):
    job = deploy()
    job.put(1, b"\xff\x1b[2J")
    job.put(1, {"ts": job.time}, key="k")
    job.flush()
    job.start()
    job.catch_up()
    done = twostack("tail", job.file, "--dead-letters", "--seconds", 3)
    first, second = map(json.loads, done.stdout.splitlines())
    assert (first["reason"], first["value"]) == ("undecodable", "\\xff\x1b[2J")
    assert (second["reason"], second["detail"]) == ("no_key", job.dead_letters()[1][0]["detail"])
    assert [second[name] for name in ("topic", "partition", "offset", "key")] == [
        job.source,
        1,
        1,
        "k",
    ]
