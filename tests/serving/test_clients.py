"""What clients can and can't do to a worker, however they behave."""

import gc
import http.client
import json
import logging
import socket
import threading
from contextlib import ExitStack, closing

import pytest

from tests.serving.desks import ROWS, Servers, answer_to, post
from tests.support.waiting import wait_until
from worker.engine.intake.asked_keys import AskedKey
from worker.kafka.run.answering import TURN_SECONDS, Answers, Desk
from worker.monitoring.metrics import Metrics
from worker.serving import budget, connections, forwarding, server
from worker.serving.resting import STINT_SECONDS, Rests
from worker.serving.server import serve

KEYS = [f"k{number}" for number in range(100)]
WIDE = "x" * 20_000  # so that all the keys' answers are 2 MB


def raw(port, request, host="127.0.0.1"):
    with socket.create_connection((host, port), 60) as client:
        client.sendall(request)
        with closing(http.client.HTTPResponse(client)) as answer:
            answer.begin()
            return answer.status, answer.headers, json.loads(answer.read())


def test_a_key_that_is_named_many_times_is_worked_out_once(monkeypatch):
    with Servers(1) as servers:
        desk, asked = servers.desks[0], []
        answer = desk.answer
        monkeypatch.setattr(desk, "answer", lambda keys: asked.extend(keys) or answer(keys))
        servers.feed(0, "aab")
        _, body = answer_to(post(servers.ports[0], ["a", "b"] * 500))
    assert [(row["k"], row["n"]) for row in body["rows"]] == [("a", 2), ("b", 1)] * 500
    assert len(asked) <= 3


def test_a_turn_ends_in_time_and_a_loop_that_has_waited_goes_first():
    now = [0.0]

    def timer():
        now[0] += TURN_SECONDS / 20
        return now[0]

    with Servers(1) as servers:
        desk, keys = Desk(servers.runners[0].plan, int, timer), [AskedKey(x, None) for x in KEYS]
        for name in ("topics", "working", "member", "roster"):
            setattr(desk, name, getattr(servers.desks[0], name))
    assert 0 < len(desk.answer(keys).each) <= 20

    class Unfair:
        """Whoever waits without a timeout gets it only when the test says so."""

        is_free, has_waiter = threading.Event(), threading.Event()

        def acquire(self, timeout=None):
            return bool(timeout) or (self.has_waiter.set() or self.is_free.wait(60))

        def release(self):
            pass

    def wait_a_moment():
        with desk.waiting():
            pass

    desk.lock, loop = Unfair(), threading.Thread(target=wait_a_moment)
    loop.start()
    assert Unfair.has_waiter.wait(60)
    turns = [desk.answer(keys[:1]) for _ in range(30)]
    Unfair.is_free.set()
    loop.join()
    assert turns[0].each
    assert turns[10:] == [None] * 20
    assert desk.answer(keys).each


@pytest.mark.parametrize(("idle", "rest"), [(0, 1), (0.5, 0.5), (2, 0)])
def test_the_server_works_at_most_half_of_the_time(idle, rest):
    worked, passed, slept = [0.0], [0.0], []
    rests = Rests(lambda: worked[0], lambda: passed[0], slept.append)
    worked[0], passed[0] = STINT_SECONDS, (1 + idle) * STINT_SECONDS
    rests.take()
    rests.take()
    assert sum(slept) == pytest.approx(rest * STINT_SECONDS)


@pytest.mark.parametrize("asked", [0, 1], ids=["here", "forwarded"])
def test_work_stops_when_its_client_leaves(asked, monkeypatch):
    monkeypatch.setattr(forwarding, "SEARCH_SECONDS", 600)
    monkeypatch.setattr(forwarding, "PATIENCE_SECONDS", 600)
    with Servers(2) as servers:
        turns = []

        def endless(keys):
            turns.append(keys[0].text)
            return Answers([("in", 0)], [(True, 0, [b"{}"])] if keys[0].text == "quick" else [])

        def is_left_alone():
            turns.clear()
            answer_to(post(servers.ports[0], ["quick"]))
            return turns == ["quick"]

        monkeypatch.setattr(servers.desks[0], "answer", endless)
        with closing(post(servers.ports[asked], ["slow"])):
            wait_until(lambda: turns, "the work to begin")
            assert not is_left_alone()
        wait_until(is_left_alone, "the work to stop")


@pytest.mark.parametrize("owner", [0, 1], ids=["here", "forwarded"])
def test_clients_that_do_not_read_fill_a_budget_and_are_then_dropped(owner, monkeypatch):
    monkeypatch.setattr(budget, "MOST_IN_FLIGHT", 9 << 20)
    monkeypatch.setattr(connections, "STALL_SECONDS", 600)
    monkeypatch.setattr(forwarding, "PATIENCE_SECONDS", 60)
    with Servers(2) as servers, ExitStack() as stack:
        servers.feed(owner, KEYS, WIDE)
        port, answers = servers.ports[0], []
        for _ in range(8):
            answers.append(stack.enter_context(closing(post(port, KEYS))).getresponse())
        assert [each.status for each in answers[:3] + answers[4:]] == [200] * 3 + [503] * 4
        assert answers[-1].headers["Retry-After"]
        assert "in flight" in json.loads(answers[-1].read())["error"]
        assert answer_to(post(port, ["k0"]))[0] == 200, "a small one needs none of the budget"
        assert len(json.loads(answers[0].read())["rows"]) == len(KEYS)
        stack.close()
        wait_until(lambda: answer_to(post(port, KEYS))[0] == 200, "the budget to be free")

        monkeypatch.setattr(connections, "STALL_SECONDS", 0.05)
        monkeypatch.setattr(budget, "MOST_IN_FLIGHT", 1)
        stalled = stack.enter_context(closing(post(port, KEYS))).getresponse()
        wait_until(lambda: answer_to(post(port, KEYS[:9]))[0] == 200, "it to be dropped")
        with pytest.raises((http.client.IncompleteRead, ConnectionError)):
            stalled.read()


def test_bodies_that_are_on_their_way_count_too(monkeypatch):
    monkeypatch.setattr(budget, "MOST_IN_FLIGHT", 9 << 20)
    head = f"POST {ROWS} HTTP/1.1\r\nHost: x\r\nContent-Length: 4000000\r\n\r\n".encode()
    with Servers(1) as servers, socket.create_connection(("127.0.0.1", servers.ports[0])) as first:
        first.sendall(head)
        assert answer_to(post(servers.ports[0], ["a"]))[0] == 200
        assert raw(servers.ports[0], head)[0] == 503


@pytest.mark.parametrize(("owner", "keys"), [(0, KEYS), (1, KEYS), (0, ["k0"] * 100)])
def test_an_answer_that_could_never_be_sent_says_so(owner, keys, monkeypatch):
    monkeypatch.setattr(forwarding, "MOST_ANSWER_BYTES", 1 << 20)
    with Servers(2) as servers:
        servers.feed(owner, KEYS, WIDE)
        status, body = answer_to(post(servers.ports[0], keys))
    assert (status, "fewer keys" in body["error"]) == (413, True)


@pytest.mark.parametrize(
    ("target", "status", "reason"),
    [
        (f"{ROWS}?key=café", 400, "percent-encode"),
        (f"{ROWS}?key=a b", 400, "percent-encode"),
        (f"{ROWS}?key={'a' * 70_000}", 400, "too long"),
        ("/v1/pipelines/resized", 404, "NAME/rows"),
        ("/v1/pipelines/other/rows?key=a", 404, "serve"),
        ("/v1/pipelines/resized/rows?key=a", 503, "starting"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_every_refusal_is_json_even_before_the_pipeline_has_started(target, status, reason):
    with serve(Metrics(), "127.0.0.1:0", {"resized": None}) as port:
        found, headers, body = raw(port, f"GET {target} HTTP/1.1\r\nHost: x\r\n\r\n".encode())
    assert (found, headers["Content-Type"]) == (status, "application/json")
    assert reason in body["error"]


def test_stopping_with_queries_in_flight_logs_nothing(caplog, monkeypatch):
    monkeypatch.setattr(forwarding, "PATIENCE_SECONDS", 600)
    with ExitStack() as clients, Servers(2) as servers:
        asked = []
        monkeypatch.setattr(servers.desks[1], "answer", asked.append)
        servers.feed(0, KEYS, WIDE)
        for number, keys in [(0, KEYS), (0, ["forwarded"]), (1, ["waiting"])] * 5:
            clients.enter_context(closing(post(servers.ports[number], keys)))
        wait_until(lambda: len(asked) > 50, "the queries to wait")
    gc.collect()
    assert [each.getMessage() for each in caplog.records if each.levelno > logging.INFO] == []
    assert "http" not in [thread.name for thread in threading.enumerate()]


@pytest.mark.skipif(not socket.has_dualstack_ipv6(), reason="this machine has no IPv6")
def test_the_ipv6_wildcard_takes_queries_that_are_forwarded_over_ipv4():
    with Servers(2, "[::]") as servers:
        servers.feed(1, "aa")
        assert answer_to(post(servers.ports[0], ["a"]))[1]["rows"][0]["n"] == 2


def test_scrapes_that_are_not_read_have_a_budget_of_their_own(monkeypatch):
    monkeypatch.setattr(budget, "MOST_IN_FLIGHT", 5 << 20)
    monkeypatch.setattr(connections, "STALL_SECONDS", 600)
    monkeypatch.setattr(server, "pieces", lambda *_: [b"#" * (2 << 20)])
    with Servers(1) as servers, ExitStack() as stack:
        servers.feed(0, KEYS, WIDE)
        statuses = []
        for _ in range(4):
            client = http.client.HTTPConnection("127.0.0.1", servers.ports[0], timeout=60)
            stack.enter_context(closing(client)).request("GET", "/metrics")
            statuses.append(stack.enter_context(client.getresponse()).status)
        assert statuses == [200, 200, 503, 503]
        assert answer_to(post(servers.ports[0], KEYS))[0] == 200
