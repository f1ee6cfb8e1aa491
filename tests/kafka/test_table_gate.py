"""Records wait for the tables, and versions for the records. The brokers are stand-ins."""

from concurrent.futures import Future
from contextlib import nullcontext
from unittest.mock import Mock

import pytest
from confluent_kafka import KafkaError, KafkaException

from worker.base.time_bounds import FOREVER
from worker.engine.records import Record, Records
from worker.kafka.client import table_horizon
from worker.kafka.client.table_horizon import TableHorizon
from worker.kafka.client.transport import Run
from worker.kafka.run import table_gate
from worker.kafka.run.table_gate import TableGate

HOUR = 3_600_000
AWAY = KafkaException(KafkaError(KafkaError._TRANSPORT))


@pytest.fixture
def asked(monkeypatch):
    """The questions put to the brokers, for the test to answer."""
    futures = []

    def ask(work):
        futures.append(Future())
        return futures[-1]

    for module in (table_gate, table_horizon):
        monkeypatch.setattr(module, "in_background", ask)
    return futures


class Gated:
    def __init__(self):
        self.now, self.read, self.clients = 100, 0, Mock(pipeline=Mock(commit_every=100))
        tables = Mock(read_to=lambda end: "it is behind" if self.read < end else None)
        self.gate = TableGate(tables, self.clients, lambda: self.now)

    def fetch(self, offset, partition=0, size=1):
        run = Run(("in", partition), Records([Record(b"", offset=offset)]), size, offset, 0, None)
        self.gate.hold([run], was_full=True)

    def released(self):
        self.now += 1
        return [run.offset for run in self.gate.release(10, False, nullcontext)]


def test_a_check_clears_only_what_was_fetched_before_it_asked(asked):
    job = Gated()
    job.fetch(1)
    assert job.released() == []
    job.fetch(2)
    job.fetch(3, partition=1)
    asked[0].set_result(5)
    assert job.released() == []
    job.read = 5
    assert job.released() == [1]
    job.gate.drop({("in", 1)})
    asked[1].set_result(5)
    assert job.released() == [2]
    assert job.gate.is_empty
    assert len(asked) == 2


def test_a_long_wait_is_bounded_in_memory_explained_and_outlasts_an_outage(asked):
    job = Gated()
    job.fetch(1, size=20 << 20)
    assert job.released() == []
    assert not job.gate.has_room
    asked[0].set_exception(AWAY)
    job.now += 10
    assert job.released() == job.released() == []
    assert "the brokers do not say" in job.gate.obstacle
    assert job.clients.log.warning.call_count == 1
    asked[1].set_result(0)
    assert job.released() == [1]
    assert (job.gate.obstacle, job.gate.has_room) == (None, True)


def test_the_horizon_follows_the_oldest_unread_record_or_else_the_clock(asked):
    clock = Mock(return_value=100 * HOUR)
    horizon = TableHorizon(lambda: 40 * HOUR, clock, Mock())
    times = [horizon.time]
    for answer in (AWAY, 70 * HOUR, FOREVER):
        clock.return_value += HOUR
        horizon.renew(lambda time: True)
        (asked[-1].set_exception if answer is AWAY else asked[-1].set_result)(answer)
        horizon.renew(lambda time: True)
        times.append(horizon.time)
    assert times == [hours * HOUR for hours in (39, 39, 69, 102)]
    clock.return_value += HOUR
    horizon.renew(lambda time: False)
    assert len(asked) == 3
