"""Which of the broker's refusals to create a topic are worth waiting out."""

import pytest
from confluent_kafka import KafkaError, KafkaException

from worker.errors import TwostackError
from worker.kafka.clients import Clients
from worker.kafka.cluster import Topic
from worker.kafka.topics import prepare_topics
from worker.pipeline.load import parse_pipeline

PIPELINE = """
name: job
kafka: {bootstrap.servers: "127.0.0.1:1"}
source: {topic: in}
key: $key
windows: {1m: {size: 1m}}
aggregates: {n: {op: count}}
sink: {topic: out}
"""


class Refusing:
    def __init__(self, code):
        self.code, self.clients = code, Clients(parse_pipeline(PIPELINE))

    def topics(self, names):
        return {"in": Topic(2, 3, None)} if "in" in names else {}

    def create(self, *topic):
        raise KafkaException(KafkaError(self.code))


def test_too_few_live_brokers_is_an_error_that_the_worker_retries():
    with pytest.raises(KafkaException):
        prepare_topics(Refusing(KafkaError.INVALID_REPLICATION_FACTOR))


def test_a_policy_stops_the_worker_with_the_commands_to_run():
    with pytest.raises(TwostackError, match="--topic out --partitions 2 --replication-factor 3"):
        prepare_topics(Refusing(KafkaError.POLICY_VIOLATION))
