"""Several keys on a real broker: through kills and rebalances, and asked about."""

import json

import pytest

from tests.serving.asking import SERVE, request
from tests.support.workers import twostack

AGGREGATES = {
    "n": {"op": "count"},
    "user_ms": {"op": "sum", "field": "ms", "key": "user", "over": "2s"},
    "pair_n": {"op": "count", "key": ["user", "page"]},
    "last_anywhere": {"op": "last", "field": "ms", "key": [], "over": "1s"},
}


@pytest.mark.parametrize("at_once", [False, True])
def test_rows_are_right_through_kills_and_rebalances(deploy, at_once):
    """With `at_once`, only one source partition leaves no order to chance."""
    windows = {"w": {"size": "30s", "every": "event", "at_once": at_once}}
    source = {"dedupe": {"by": "ms", "within": "1h"}} if at_once else {}
    job = deploy(
        regroups=True, partitions=1 if at_once else 3, windows=windows, aggregates=AGGREGATES
    )
    job.change(source=source)
    job.broker.create_topic(f"{job.name}.shuffle", 4, {"retention.ms": "-1"})
    job.send(300)
    first = job.start()
    job.catch_up()
    with job.traffic():
        second = job.start()
        second.wait_until_working()
        first.kill()
        third = job.start()
        third.wait_until_working()
        job.catch_up()
        second.kill()
    job.send(200)
    job.close_windows()
    job.check()


def test_any_worker_answers_for_an_event(deploy):
    windows = {"w": {"size": "1d", "every": "event"}}
    aggregates = {"n": {"op": "count"}, "user_n": {"op": "count", "key": "user"}}
    kafka = {"session.timeout.ms": 45_000}
    job = deploy(regroups=True, windows=windows, aggregates=aggregates, serve=SERVE, kafka=kafka)
    job.send(400, pages=40)
    workers = [job.start(), job.start()]
    job.wait_for(lambda: all(each.wait_until_working().ready() for each in workers), "both")
    sent = [event for own in job.sent.values() for event in own]
    events = [each | {"ts": job.time + 1} for each in sent[:20]]
    wanted = [[sum(x[key] == own[key] for x in sent) for key in ("page", "user")] for own in events]

    def is_answered(worker):
        body = json.dumps({"events": events})
        status, _, answer = request(worker, "POST", f"/v1/pipelines/{job.name}/rows", body)
        assert status in (200, 503), answer
        return [[row["n"], row["user_n"]] for row in answer.get("rows", ())] == wanted

    for worker in workers:
        worker.wait_for(lambda worker=worker: is_answered(worker), "the answers")
    keys = {each.labels["key"] for each in workers[0].samples("twostack_key_behind_seconds")}
    assert keys == {"page", "user"}
    assert "may have a hot key" not in twostack("status", job.file).stdout
