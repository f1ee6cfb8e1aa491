"""The token that a pipeline's clients share: when it is renewed, and what a failure does."""

import logging
import sys
import threading
from contextlib import closing
from datetime import UTC, datetime

import pytest

from tests.pipeline.samples import loaded
from tests.support.waiting import free_port, wait_until
from worker.base.errors import TwostackError
from worker.kafka.client import signin
from worker.kafka.client.clients import Clients
from worker.kafka.client.errors import ClientErrors
from worker.kafka.client.tokens import Tokens

NOW = 1_800_000_000


class Provider:
    """Gives numbered tokens of 100 s, by a clock that the test moves."""

    def __init__(self):
        self.now, self.calls, self.fault = NOW, 0, None
        self.errors = ClientErrors("p", {}, logging.getLogger("twostack"))
        self.tokens = Tokens("mine:token", self.fetch, self.errors, lambda: self.now)

    def fetch(self):
        self.calls += 1
        return self.fault() if self.fault else (f"secret-{self.calls}", self.now + 100)

    def lend_until(self, condition):
        wait_until(lambda: condition(self.tokens.lend()[0]), "the call to end", interval=0.001)


def fail(error):
    raise error


def test_one_call_serves_every_client_until_half_the_life_is_over():
    provider = Provider()
    for provider.now in (NOW, NOW, NOW + 48):
        assert provider.tokens.lend() == ("secret-1", NOW + 50)
    assert provider.calls == 1
    provider.now = NOW + 50
    provider.lend_until(lambda token: token == "secret-2")
    assert (provider.tokens.lend(), provider.calls) == (("secret-2", NOW + 100), 2)


def test_failures_are_logged_and_retried_ever_more_slowly(caplog):
    caplog.set_level(logging.INFO, "twostack")
    provider = Provider()
    provider.fault = lambda: fail(OSError("secret-1 was revoked"))
    provider.now += 90
    for failures, pause in enumerate([1, 2, 4, 8, 10, 10], 1):
        provider.lend_until(lambda _, failures=failures: len(caplog.messages) == failures)
        provider.now += pause - 0.5
        token, expiry = provider.tokens.lend()
        # librdkafka refuses an expiry in the past, and then no client could be created.
        assert (token, provider.calls) == ("secret-1", 1 + failures)
        assert provider.now < expiry < provider.now + 2
        provider.now += 0.5
    provider.fault = None
    provider.lend_until(lambda token: token == "secret-8")
    failed = "oauth: mine:token raised OSError: *** was revoked. The last token"
    assert caplog.messages[0] == f"{failed} expires in 10s. Retrying."
    assert caplog.messages[-2:] == [
        f"{failed} has expired, so rows may stop. Retrying.",
        "oauth: mine:token gave a token again",
    ]


def test_a_call_that_hangs_holds_up_no_client_and_is_made_again(caplog):
    provider, entered, released = Provider(), threading.Event(), threading.Event()
    provider.fault = lambda: entered.set() or released.wait(60)
    try:
        for provider.now in (NOW + 50, NOW + 79):
            assert provider.tokens.lend()[0] == "secret-1"
            assert entered.wait(60)
        assert (provider.calls, caplog.messages) == (2, [])
        provider.fault, provider.now = None, NOW + 80
        assert provider.tokens.lend()[0] == "secret-1"
        assert "mine:token gave no token in 30s" in caplog.text
        provider.now += 1
        provider.lend_until(lambda token: token == "secret-3")
    finally:
        released.set()


def first(fetch, **options):
    errors = ClientErrors("p", {}, logging.getLogger("twostack"))
    return Tokens("mine:token", fetch, errors, lambda: NOW, **options)


@pytest.mark.parametrize(
    ("fetch", "message"),
    [
        (lambda: fail(KeyError("CLIENT_ID")), "raised KeyError: 'CLIENT_ID'."),
        (lambda: fail(TimeoutError()), "raised TimeoutError."),
        (lambda: sys.exit(3), "raised SystemExit: 3."),
        (lambda config: None, "missing 1 required positional argument"),
        (lambda: None, "returned NoneType. It must return (token, expiry)"),
        (lambda: "hunter2", "returned str."),
        (lambda: {"access_token": "hunter2"}, "returned dict."),
        (lambda: (NOW + 60, "hunter2"), "returned (int, str)."),
        (lambda: (b"hunter2", NOW + 60), "returned (bytes, int)."),
        (lambda: ("hunter2", NOW + 60, "me"), "returned (str, int, str)."),
        (lambda: ("hunter2", datetime.fromtimestamp(NOW + 60, UTC)), "returned (str, datetime)."),
        (lambda: ("hunter2", float("nan")), "returned (str, float)."),
        (lambda: ("hunter2", (NOW + 60) * 1000), "in milliseconds"),
        (lambda: ("hunter2", 3600), "a lifetime, not an expiry"),
        (lambda: ("hunter2", NOW - 7200), "expired 7,200s ago"),
        (lambda: ("", NOW + 60), "is empty"),
        (lambda: ("Bearer hunter2", NOW + 60), 'with no "Bearer"'),
        (lambda: ("hunter2\0", NOW + 60), "Return the token alone"),
    ],
)
def test_a_bad_first_answer_is_explained_and_not_shown(fetch, message):
    with pytest.raises(TwostackError, match=r"^mine:token ") as caught:
        first(fetch)
    assert message in str(caught.value)
    assert "hunter2" not in str(caught.value)


def test_a_first_call_that_hangs():
    released = threading.Event()
    with pytest.raises(TwostackError, match=r"gave no token in 0\.01s"):
        first(lambda: released.wait(60), patience=0.01)
    released.set()


def test_a_token_read_from_a_file_loses_its_line_break():
    assert first(lambda: ["abc.def.\r\n", NOW + 60]).lend() == ("abc.def.", NOW + 30)


def test_a_client_can_be_created_while_the_token_is_expired(monkeypatch):
    def long_ago(name, fetch, errors):
        answers, times = iter([("old", 1e9 + 60)]), iter([1e9, 1e9])
        return Tokens(name, answers.__next__, errors, lambda: next(times, None) or fetch())

    monkeypatch.setattr(signin, "Tokens", long_ago)
    kafka = f"{{bootstrap.servers: '127.0.0.1:{free_port()}'}}"
    with closing(Clients(loaded(kafka=kafka, oauth="time:time")).reader()) as consumer:
        assert consumer.assignment() == []
