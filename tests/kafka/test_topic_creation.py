"""Creating topics: refusals that are worth waiting out or working around, and lone replicas."""

import logging

import pytest
from confluent_kafka import KafkaError, KafkaException

from worker.base.errors import TwostackError
from worker.kafka.admin.probe import probe
from worker.kafka.admin.topic_setup import lone_replica, prepare_topics
from worker.kafka.client.clients import Clients
from worker.kafka.client.cluster import Cluster, Topic
from worker.pipeline.load import load_pipeline, parse_pipeline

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


def strict(job, *refused):
    """The real cluster, which is sent a value that it won't take for each refused setting."""
    cluster = Cluster(Clients(load_pipeline(job.file)))
    create = cluster.create

    def spoil(name, partitions, replicas, settings):
        spoiled = {key: "refused" for key in refused if key in settings}
        return create(name, partitions, replicas, settings | spoiled)

    cluster.create = spoil
    cluster.connect()
    return cluster


@pytest.mark.parametrize(
    "refused",
    [["segment.ms"], ["segment.bytes", "segment.ms"], ["segment.bytes", "max.message.bytes"]],
    ids=" ".join,
)
def test_only_the_refused_optional_settings_are_left_out(deploy, caplog, refused):
    caplog.set_level(logging.INFO, "twostack")
    cluster = strict(deploy(regroups=True), *refused)
    names = prepare_topics(cluster).names
    state, shuffle = cluster.settings(names.state), cluster.settings(names.shuffle)
    assert state["cleanup.policy"] == "compact"
    assert (shuffle["retention.ms"], shuffle["retention.bytes"]) == ("-1", "-1")
    for name, settings in {names.state: state, names.shuffle: shuffle}.items():
        assert (settings["segment.ms"] == "3600000") == ("segment.ms" not in refused)
        assert (settings["segment.bytes"] == str(64 << 20)) == ("segment.bytes" not in refused)
        assert f"{name} was created without {', '.join(refused)}, which" in caplog.text


@pytest.mark.parametrize(
    ("topic", "setting"), [("state", "cleanup.policy=compact"), ("shuffle", "retention.ms=-1")]
)
def test_a_setting_that_safety_needs_is_never_left_out(deploy, topic, setting):
    job = deploy(regroups=True)
    cluster, name = strict(job, setting.partition("=")[0]), f"{job.name}.{topic}"
    with pytest.raises(TwostackError, match=f"--topic {name} .* --config {setting}"):
        prepare_topics(cluster)
    assert cluster.topics([name]) == {}


@pytest.mark.parametrize("brokers", [1, 3])
def test_a_lone_state_replica_draws_a_warning_if_there_are_more_brokers(
    deploy, monkeypatch, caplog, brokers
):
    connect = Cluster.connect

    def connect_and_count(cluster):
        connect(cluster)
        cluster.brokers = brokers

    monkeypatch.setattr(Cluster, "connect", connect_and_count)
    job = deploy()
    before = "\n".join(probe(load_pipeline(job.file), {}, lambda *_: True))
    prepare_topics(strict(job))
    after = "\n".join(probe(load_pipeline(job.file), {}, lambda *_: True))
    warning = f"one replica of {job.name}.state on a cluster of {brokers} brokers"
    assert [warning in text for text in (before, caplog.text, after)] == [brokers > 1] * 3


def test_the_advice_fits_the_cluster():
    assert lone_replica("job.state", replicas=2, brokers=5) is None
    assert "Give the topic 2 replicas" in lone_replica("job.state", replicas=1, brokers=2)
    assert "Give the topic 3 replicas" in lone_replica("job.state", replicas=1, brokers=5)
