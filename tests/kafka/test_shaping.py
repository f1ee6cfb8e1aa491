"""Shaping on a real broker: headers, batches, and duplicates through a crash."""

from tests.support.deployment import START
from tests.support.oracle import assert_rows, recompute


def test_retried_batches_count_once_through_a_kill(deploy, regroups):
    dedupe = {"by": "e.id", "within": "1h"}
    fields = {name: f"e.{name}" for name in ("ts", "user", "ms", "closing")}
    plain = {"key": "page", "source": {"where": "closing is None"}}
    job = deploy(regroups=regroups, partitions=2)
    unshaped = job.pipeline | plain
    job.change(source={"explode": "e", "dedupe": dedupe}, fields=fields | {"page": "$headers.page"})
    events = []

    def send(number, partition):
        batch = [
            {"id": n, "ts": START + 50 * n, "user": n % 7, "ms": n % 13}
            for n in range(5 * number, 5 * number + 5)
        ]
        job.put(partition, {"e": batch}, headers={"page": f"/{number % 2}"})
        return [event | {"page": f"/{number % 2}"} for event in batch]

    for number in range(40):
        events += send(number, number % 2)
    job.flush()
    first = job.start()
    job.catch_up()
    first.kill()
    for number in range(20, 60):  # the first twenty again, by now late too
        sent = send(number, (number + regroups) % 2)
        events += sent if number >= 40 else []
    job.put(
        0, {"e": [{"ts": "soon"}, {"ts": START + 99_000, "closing": 1}, {}]}, headers={"page": "/"}
    )
    for partition in range(2):
        job.put(partition, {"e": {"ts": START + 3_600_000, "closing": True}})
    job.flush()
    second = job.start()

    expected = recompute(unshaped, events)
    assert_rows(job.rows(len(expected.rows)), expected)
    letters = [(headers["reason"], headers["elements"]) for headers, _ in job.dead_letters()]
    assert [letter for letter in letters if letter[0] != "late"] == [("bad_time", "0,2")]
    if not regroups:
        assert len(letters) == 1
        job.wait_for(lambda: second.metric("twostack_duplicates_total") == 100, "the metric")
