import socketserver
import threading
import time
from contextlib import closing

import pytest

from tests.pipeline.samples import pipeline_text
from tests.support.waiting import wait_until
from worker.kafka.client.clients import Clients
from worker.pipeline.load import parse_pipeline


@pytest.fixture
def dead_broker():
    """Hangs up on every caller, and notes when."""
    calls = []
    with socketserver.TCPServer(
        ("127.0.0.1", 0), lambda *_: calls.append(time.monotonic())
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"127.0.0.1:{server.server_address[1]}", calls
        server.shutdown()


def reader(kafka):
    return closing(Clients(parse_pipeline(pipeline_text(kafka=kafka))).reader())


def test_a_client_with_no_broker_left_pauses_between_attempts(dead_broker):
    address, calls = dead_broker
    with reader({"bootstrap.servers": address}):
        wait_until(lambda: len(calls) >= 5, "five attempts")
    assert calls[4] - calls[0] > 0.6


def test_a_short_limit_on_the_pause_is_accepted(dead_broker):
    address, calls = dead_broker
    with reader({"bootstrap.servers": address, "reconnect.backoff.max.ms": 200}):
        wait_until(lambda: len(calls) >= 2, "a second attempt")
