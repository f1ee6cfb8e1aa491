"""Real workers on a real broker: any of them answers for any key, and never with old values."""

import json
import socket
import threading
from collections import Counter
from contextlib import ExitStack, suppress

import pexpect

from tests.ops.helpers import TWOSTACK
from tests.serving.asking import SERVE, SIGNED, TOKEN, port_of, request, rows_of
from tests.support.workers import ROOT, twostack
from worker.serving.connections import MOST_CONNECTIONS

DAY = {"windows": {"1d": {"size": "1d", "every": "event"}}, "aggregates": {"n": {"op": "count"}}}


def sent(job):
    return Counter(event["page"] for own in job.sent.values() for event in own)


def await_counts(job, worker, least):
    """Until it shows all that was sent. No answer on the way may be below one already given."""
    wanted = sent(job)

    def is_current():
        rows = rows_of(worker, job, [*wanted, "/nobody"])
        counts = Counter({row["page"]: row["n"] for row in rows or ()})
        assert rows is None or counts >= least, f"{counts} after {least}"
        return counts == wanted

    worker.wait_for(is_current, "the answers hold every event")
    return wanted


def test_answers_never_go_back_through_a_rebalance_a_freeze_and_a_restore(deploy, regroups):
    job = deploy(regroups=regroups, partitions=4, serve=SERVE, **DAY)
    job.send(400)
    first = job.start()
    given = await_counts(job, first, Counter())
    second = job.start()
    for worker in (second, first):
        job.send(100)
        given = await_counts(job, worker, given)
    second.wait_until_working()
    for worker in (second, first):
        await_counts(job, worker, given)
    assert any(each.metric("twostack_forwarded_queries_total") for each in (first, second))

    first.freeze()
    job.send(300)
    given = await_counts(job, second, given)
    path = f"/v1/pipelines/{job.name}/rows?" + "&".join(f"key={key}" for key in given)
    with socket.create_connection(("127.0.0.1", port_of(first))) as early:
        early.sendall(f"GET {path} HTTP/1.0\r\nAuthorization: Bearer {TOKEN}\r\n\r\n".encode())
        first.thaw()  # with the question already waiting
        head, _, body = early.makefile("rb").read().partition(b"\r\n\r\n")
    if b" 503 " not in head:
        assert Counter({row["page"]: row["n"] for row in json.loads(body)["rows"]}) == given
    await_counts(job, first, given)

    second.kill()
    job.send(100)
    await_counts(job, first, given)


def test_no_answer_is_partial_on_a_first_run_or_in_a_rebuild(deploy):
    job = deploy(regroups=True, serve=SERVE, **DAY)
    for command in ([], ["rebuild", job.file, "--yes"]):
        job.send(6000, step=1)
        assert not command or twostack(*command).returncode == 0
        worker, rows = job.start(), None
        while rows is None:  # as fast as it can be asked, and from when it listens
            rows = rows_of(worker, job, list(sent(job)))
        assert {row["page"]: row["n"] for row in rows} == sent(job)
        worker.stop()


def test_live_answers_are_those_of_replay_at(deploy, regroups, tmp_path):
    windows = {
        "hop": {"size": "10s", "every": "2s"},
        "each": {"size": "7s", "every": "event", "panes": 7},
        "visit": {"gap": "5s"},
    }
    job = deploy(regroups=regroups, windows=windows, serve=SERVE)
    workers, live = [job.start(), job.start()], []
    for round in range(5):
        job.send(200)
        job.time += 1000
        for _, partition in job.sent:  # so that no later event is at or before any answer's time
            job.put(partition, {"ts": job.time, "closing": True})
        job.flush()
        keys = sorted({x["page"] for own in job.sent.values() for x in own if "page" in x})

        def settled(worker=workers[round % 2], keys=keys):
            rows = rows_of(worker, job, [*keys, "/nobody"])
            return rows and {row["as_of"] for row in rows} == {job.time} and rows

        live += job.wait_for(settled, "the workers have every event")
        job.time += 1000
    events, labels = tmp_path / "events.jsonl", tmp_path / "labels.jsonl"
    events.write_text("".join(f"{json.dumps(x)}\n" for own in job.sent.values() for x in own))
    moments = dict.fromkeys((row["page"], row["as_of"] + 1) for row in live)
    labels.write_text("".join(f"{json.dumps({'page': key, 'ts': ts})}\n" for key, ts in moments))
    done = twostack("replay", job.file, events, "--at", labels)
    labelled = [row | {"ts": row["as_of"] + 1} for row in live]
    assert list(map(json.loads, done.stdout.splitlines())) == labelled, done.stderr
    assert {row["window"] for row in live if row["n"]} == set(windows)


def test_requests_that_are_refused_and_the_command(deploy):
    job, plain = deploy(serve=SERVE, **DAY), deploy()
    job.put(0, {"ts": job.time, "page": "é \x1b[2J&[bold]"})
    job.flush()
    worker, path = job.start(plain), f"/v1/pipelines/{job.name}/rows"
    await_counts(job, worker, Counter())
    for status, reason, method, url, body, headers in [
        (401, "Bearer", "GET", f"{path}?key=a", None, {}),
        (401, "Bearer", "GET", f"{path}?key=a", None, {"Authorization": f"Bearer {TOKEN}x"}),
        (401, "Bearer", "POST", path.replace("rows", "owned"), '{"keys":[]}', {}),
        (404, "serve", "GET", f"/v1/pipelines/{plain.name}/rows?key=a", None, SIGNED),
        (400, "name a key", "GET", path, None, SIGNED),
        (400, "only parameter", "GET", f"{path}?key=a&host=elsewhere", None, SIGNED),
        (400, "UTF-8", "GET", f"{path}?key=%ff", None, SIGNED),
        (400, "must be like", "POST", path, "[" * 100_000, SIGNED),
        (400, "is no key", "POST", path, '{"keys": [{}]}', SIGNED),
        (400, "10,000", "POST", path, json.dumps({"keys": [1] * 10_001}), SIGNED),
        (400, "10,000", "POST", path, json.dumps({"keys": [1] * 1_000_000}), SIGNED),
        (400, "longer than any", "POST", path, json.dumps({"keys": [[[]] * 100_000]}), SIGNED),
        (413, "4 MiB", "POST", path, None, SIGNED | {"Content-Length": "5000000"}),
        (405, "GET or POST", "DELETE", path, None, SIGNED),
    ]:
        found, _, answer = request(worker, method, url, body, headers)
        assert (found, reason in answer["error"]) == (status, True), answer
    assert len(rows_of(worker, job, list(range(10_000)))) == 10_000
    assert worker.metric("twostack_queries_total", outcome="unauthorized") == 2

    (key,), url = sent(job), f"http://127.0.0.1:{port_of(worker)}"
    done = twostack("get", job.file, key, "other", "--url", url)
    assert [(x["page"], x["n"]) for x in map(json.loads, done.stdout.splitlines())] == [
        (key, 1),
        ("other", 0),
    ]
    command = [*TWOSTACK, "get", str(job.file), key, "--url", url]
    shown = pexpect.spawn(command[0], command[1:], cwd=ROOT, dimensions=(24, 120)).read().decode()
    assert "é \\x1b[2J&[bold]" in shown
    job.change(serve={"token": "wrong"})
    assert "answered 401" in twostack("get", job.file, key, "--url", url).stderr
    worker.stop()
    assert "Can't reach" in twostack("get", job.file, key, "--url", url).stderr
    assert TOKEN not in worker.log()
    assert "Traceback" not in worker.log()


def test_a_flood_and_slow_clients_stall_neither_commits_nor_health_checks(deploy):
    job = deploy(serve=SERVE)
    worker, done = job.start().wait_until_working(), threading.Event()

    def flood():
        while not done.is_set():
            with suppress(OSError):  # it may be the idle connection that makes room
                rows_of(worker, job, [f"/0-{number}" for number in range(3000)])

    threads = [threading.Thread(target=flood) for _ in range(3)]
    with ExitStack() as stack:
        address = "127.0.0.1", port_of(worker)
        slow = [
            stack.enter_context(socket.create_connection(address, 30))
            for _ in range(MOST_CONNECTIONS + 20)
        ]
        for each in slow[20:]:
            each.sendall(b"GET /v1/pipel")
        for thread in threads:
            thread.start()
            stack.callback(thread.join)
        stack.callback(done.set)
        job.send(1500)
        job.close_windows()
        job.check()
        assert worker.get("/healthz")[0] == 200
        done.set()
        for each in slow:  # each is closed, at the limit or in time
            with suppress(ConnectionResetError):
                assert each.recv(1) == b""


def test_serving_without_a_token_needs_a_loopback_address(deploy):
    done = twostack("run", deploy(serve=True).file, "--listen", "0.0.0.0:0")
    assert (done.returncode, "serve: {token:" in done.stderr) == (2, True)
