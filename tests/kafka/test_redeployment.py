"""A changed pipeline file keeps the state that it still needs, and never miscounts."""

from tests.support.oracle import assert_rows

KEPT = {"hop": {"size": "10s", "every": "2s"}}
ADDED = {"least": {"op": "min", "field": "ms"}}


def redeploy(job):
    """Drop the window `each`, and add the aggregate `least`."""
    job.change(windows=KEPT, aggregates=job.pipeline["aggregates"] | ADDED)


def let_windows_pass(job):
    until = job.time + 6_000
    job.wait_for(lambda: any(row["window_end"] > until for _, row in job.reader.poll()), "rows")


def check_kept_window(job):
    """Gives the rows of the new file, having checked every column that either file wrote."""
    job.close_windows()
    expected = job.expected()

    def kept(rows):
        return [row for _, row in rows if row["window"] == "hop"]

    job.wait_for(lambda: len(kept(job.reader.poll())) >= len(expected.rows), "every row")
    rows = kept(job.rows())
    truth = {(row.columns["page"], row.columns["window_end"]): row.columns for row in expected.rows}
    # Where `least` is absent or null it is filled in, so it is judged wherever it has a value.
    filled = [
        row | {"least": truth[row["page"], row["window_end"]]["least"]}
        if row.get("least") is None
        else row
        for row in rows
    ]
    assert_rows(filled, expected)
    return [row for row in rows if "least" in row]


def test_adding_an_aggregate_and_dropping_a_window_keeps_the_rest(deploy, regroups):
    job = deploy(regroups=regroups)
    job.send(1500)
    old = job.start()
    job.catch_up()
    old.stop()
    changed_at = job.time
    redeploy(job)
    job.send(1500)
    job.start()
    rows = check_kept_window(job)
    assert {row["least"] for row in rows if row["window_start"] < changed_at - 3_000} == {None}
    later = {row["least"] for row in rows if row["window_start"] > changed_at + 3_000}
    assert later
    assert None not in later


def test_a_rollout_under_traffic(deploy, regroups):
    job = deploy(regroups=regroups, partitions=4)
    with job.traffic():
        old = job.start().wait_until_working()
        redeploy(job)
        new = job.start()
        new.wait_for(new.ready, "it is set to take over")
        let_windows_pass(job)
        assert not any("least" in row for _, row in job.reader.poll())
        old.stop()
        new.wait_until_working()
        job.catch_up()
    settled_at = job.time
    job.send(1000)
    rows = check_kept_window(job)
    later = {row["least"] for row in rows if row["window_start"] > settled_at + 3_000}
    assert later
    assert None not in later
