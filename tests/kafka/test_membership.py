"""A worker that the group leaves waiting joins afresh, and one that is in the group never does."""

import socket
from contextlib import closing, suppress
from types import SimpleNamespace

import pytest
from confluent_kafka import Consumer, KafkaException, TopicPartition

from tests.support.topics import new_consumer
from tests.support.waiting import wait_until
from tests.support.workers import running
from worker.kafka.client.clients import Clients
from worker.kafka.group.membership import Membership
from worker.pipeline.load import parse_pipeline

HOUR = 3_600_000
CLASSIC = {"session.timeout.ms": 2000, "heartbeat.interval.ms": 200}
protocols = pytest.mark.parametrize(
    "settings", [CLASSIC, {"group.protocol": "consumer"}], ids=["old", "new"]
)


def await_coordinator(broker, group):
    """The admin client can crash the process while a group's coordinator is not ready."""
    with closing(new_consumer(broker, group)) as consumer:
        consumer.committed([TopicPartition(group, 0)], 60)


class Member:
    def __init__(self, broker, topic, settings):
        pipeline = {
            "name": topic,
            "kafka": broker.config | settings,
            "source": {"topic": topic},
            "key": "$key",
            "windows": {"w": {"size": "1s"}},
            "aggregates": {"n": {"op": "count"}},
            "sink": {"topic": "out"},
        }
        self.now, self.places = 0, set()
        clients = Clients(parse_pipeline(pipeline))
        self.membership = Membership(clients, (topic,), self, lambda: self.now)

    def assigned(self, places):
        self.places.update(places)

    def revoked(self, places):
        self.places.difference_update(places)

    lost = revoked

    def close(self):
        self.membership.close()

    def poll_until(self, condition, what):
        wait_until(lambda: self.membership.poll() or condition(), what)


def test_a_join_that_hangs_is_given_up_and_made_again(broker, caplog):
    topic = broker.create_topic()
    # A member that has stopped polling holds up every rebalance, for up to five minutes.
    assignor = {"partition.assignment.strategy": "range"}
    with closing(new_consumer(broker, topic, **CLASSIC | assignor)) as squatter:
        squatter.subscribe([topic], on_revoke=lambda *_: None)
        wait_until(lambda: squatter.poll(0) or squatter.assignment(), "the first member")
        member = Member(broker, topic, CLASSIC | assignor)
        member.poll_until(lambda: len(broker.members_of(topic)) == 2, "the join to arrive")
        assert not member.membership.joined
        member.now += HOUR
        member.membership.poll()
        assert caplog.text.count("afresh") == 1
    with closing(member):
        member.poll_until(lambda: member.places == {(topic, 0)}, "the partition")


@protocols
def test_a_member_stays_even_if_there_is_no_partition_for_it(broker, caplog, settings):
    topic = broker.create_topic()
    with closing(Member(broker, topic, settings)) as first:
        first.poll_until(lambda: first.places, "the partition")
        with closing(Member(broker, topic, settings)) as spare:
            spare.poll_until(lambda: first.membership.poll() or spare.membership.joined, "a join")
            for member in (first, spare):
                member.now += HOUR
                member.membership.poll()
    assert "afresh" not in caplog.text


@protocols
@pytest.mark.parametrize("heard", [True, False], ids=["settled", "rebalancing"])
def test_a_member_leaves_before_its_client_closes(broker, monkeypatch, settings, heard):
    """A rebalance callback inside Consumer.close hangs the process, about once in 1,000 stops."""
    calls = []

    class Watched(Consumer):
        def subscribe(self, topics, **callbacks):
            def watched(callback):
                return lambda *arguments: (calls.append("callback"), callback(*arguments))

            super().subscribe(topics, **{name: watched(each) for name, each in callbacks.items()})

        def close(self):
            calls.append("close")
            super().close()

    def assigned():
        with suppress(KafkaException):  # until the group exists
            return any(each.assignment.topic_partitions for each in broker.members_of(topic))

    monkeypatch.setattr("worker.kafka.client.clients.Consumer", Watched)
    topic = broker.create_topic()
    with closing(Member(broker, topic, settings)) as member:
        await_coordinator(broker, topic)
        wait_until(assigned, "the broker to assign the partition")
        if heard:
            member.poll_until(lambda: member.places, "the partition")
    assert calls[-1] == "close"
    assert broker.members_of(topic) == []


def test_a_static_member_keeps_its_place_when_it_stops(broker):
    topic = broker.create_topic()
    with closing(Member(broker, topic, {"group.instance.id": "one"})) as member:
        member.poll_until(lambda: member.places, "the partition")
    assert [each.group_instance_id for each in broker.members_of(topic)] == ["one"]


@protocols
def test_a_worker_has_not_joined_until_a_broker_says_so(settings):
    # A port of our own that never answers.
    with socket.create_server(("127.0.0.1", 0)) as silent:
        nobody = SimpleNamespace(
            config={"bootstrap.servers": f"127.0.0.1:{silent.getsockname()[1]}"}
        )
        with closing(Member(nobody, "in", settings)) as member:
            member.membership.poll()
            assert not member.membership.joined


def test_a_member_whose_commits_are_always_refused_joins_afresh(
    deploy, broker, monkeypatch, caplog
):
    job = deploy()
    with closing(new_consumer(broker, job.name, **CLASSIC)) as former:
        former.subscribe([job.source])
        wait_until(lambda: former.poll(0) or former.assignment(), "a former member")
        forgotten = former.consumer_group_metadata()
    genuine, members = Membership.credentials, []

    def credentials(membership):
        members.append(membership.member_id)
        return forgotten if members[-1] == members[0] else genuine(membership)

    monkeypatch.setattr(Membership, "credentials", credentials)
    monkeypatch.setattr("worker.kafka.group.membership._JOIN_MS", 3000)
    job.send(300)
    with running(job.file) as failures:
        wait_until(lambda: failures or min(job.committed().values()) > 0, "a commit")
    assert caplog.text.count("refusing this worker's commits") == 1
