"""Offsets that get no answer are given up soon, unless something explains the wait."""

import threading
from types import SimpleNamespace

import pytest

from tests.pipeline.samples import pipeline_text
from tests.support.transports import use
from worker.kafka.client.clients import Clients
from worker.kafka.client.topics import PipelineTopics, TopicNames
from worker.kafka.run.transaction import Outcome, Transaction, Writer
from worker.pipeline.load import parse_pipeline


class SlowCluster:
    """Stands in for every producer. It answers offsets once they have been waited for enough."""

    def __init__(self, monkeypatch, waits, in_flight=0, throttle_time=0):
        self.waits, self.in_flight, self.throttle_time = waits, in_flight, throttle_time
        monkeypatch.setattr("worker.kafka.run.transaction._WAIT_SECONDS", 0.02)
        use(monkeypatch, writer=self.open)
        pipeline = parse_pipeline(pipeline_text(kafka="{bootstrap.servers: never-contacted}"))
        self.writer = Writer(
            Clients(pipeline),
            PipelineTopics(
                TopicNames(pipeline), {"out": SimpleNamespace(partitions=1)}, {"out": 9}
            ),
            self.wait,
        )

    def open(self, settings):
        self.throttled = settings["throttle_cb"]
        return self

    def begin_transaction(self):
        self.waited, self.answer, self.sender = 0, threading.Event(), None
        self.asked = threading.Event()

    def send_offsets_to_transaction(self, *_):
        self.sender = threading.current_thread()
        self.asked.set()
        self.answer.wait()

    def wait(self):
        self.waited += 1
        if self.waited == self.waits:
            self.release()

    def release(self):
        self.asked.wait()
        self.answer.set()
        self.sender.join()

    discard = release
    take_ends = dict

    def poll(self, _):
        self.throttled(SimpleNamespace(throttle_time=self.throttle_time))

    def init_transactions(self, _):
        pass

    commit_transaction = abort_transaction = init_transactions

    def __len__(self):
        return self.in_flight

    def outcomes(self, count):
        return [self.writer.commit(Transaction(), None) for _ in range(count)]


def test_a_cluster_that_is_only_slow_is_given_longer_and_then_keeps_it(monkeypatch):
    outcomes = SlowCluster(monkeypatch, waits=4).outcomes(6)
    assert outcomes == [Outcome.ABORTED] * 3 + [Outcome.COMMITTED] * 3


@pytest.mark.parametrize("cause", ["in_flight", "throttle_time"])
def test_offsets_behind_records_or_a_quota_are_waited_for(monkeypatch, cause):
    assert SlowCluster(monkeypatch, waits=10, **{cause: 1}).outcomes(1) == [Outcome.COMMITTED]
