"""A cluster on which transactions can't work is named as such, with what to change."""

from types import SimpleNamespace

import pytest
from confluent_kafka import KafkaError, KafkaException

from tests.pipeline.samples import pipeline_text
from tests.support.transports import use
from worker.base.errors import TwostackError
from worker.kafka.client.clients import Clients
from worker.kafka.client.topics import PipelineTopics, TopicNames
from worker.kafka.run.transaction import Writer
from worker.pipeline.load import parse_pipeline


def test_one_broker_with_the_replication_factors_of_three(start_broker, deploy_on):
    stock = {
        "transaction.state.log.replication.factor": 3,
        "transaction.state.log.min.isr": 2,
        "offsets.topic.replication.factor": 3,
    }
    message = deploy_on(start_broker(settings=stock)).start().refusal()
    assert "Transactions can't work on this cluster" in message
    assert all(f"{name}=1" in message for name in stock)


def writer_whose_start_fails(monkeypatch, *errors):
    errors = list(errors)

    def init_transactions(seconds):
        if errors:
            raise KafkaException(errors.pop(0))

    producer = SimpleNamespace(
        init_transactions=init_transactions, abort_transaction=lambda _: None, discard=lambda: None
    )
    use(monkeypatch, writer=lambda settings: producer)
    pipeline = parse_pipeline(pipeline_text(kafka="{bootstrap.servers: never-contacted}"))
    Writer(
        Clients(pipeline),
        PipelineTopics(TopicNames(pipeline), {"out": SimpleNamespace(partitions=1)}, {"out": 1000}),
        lambda: None,
    )
    return errors


@pytest.mark.parametrize("code", [KafkaError._UNSUPPORTED_FEATURE, KafkaError.UNSUPPORTED_VERSION])
def test_a_service_without_transactions(monkeypatch, code):
    with pytest.raises(TwostackError, match=r"does not support transactions.*Turn them on"):
        writer_whose_start_fails(monkeypatch, KafkaError(code, fatal=True))


def test_any_other_failure_to_begin_is_waited_out(monkeypatch):
    assert writer_whose_start_fails(monkeypatch, KafkaError(KafkaError._FENCED, fatal=True)) == []
