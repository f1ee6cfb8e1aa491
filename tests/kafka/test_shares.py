"""The worker asks the group for its share, and acts on the answers only when they are sure."""

from contextlib import closing, suppress

import pytest
from confluent_kafka import KafkaException

from tests.pipeline.samples import pipeline_text
from tests.support.waiting import wait_until
from worker.kafka.admin.group_members import GroupReader, Member
from worker.kafka.client.clients import Clients
from worker.kafka.client.repeated_answers import ANSWERS
from worker.kafka.group.assignment_audit import AssignmentAudit, Share
from worker.pipeline.load import parse_pipeline

A, B = ("in", 0), ("in", 1)
HELD = Share("me", frozenset([A, B]))


def verdicts(answers, audits=True):
    """The group lists these places for a worker that holds both, in answers far apart."""
    now = 0
    audit = AssignmentAudit(audits, lambda: now)
    audit.held = HELD
    found = []
    for places in answers:
        now += 60_000
        members = [Member("me", "host", frozenset(places))]
        audit.check(lambda members=members: (members, False), {A, B})
        found.append(audit.outdated)
    return found


def test_a_share_is_outdated_once_the_group_keeps_listing_another():
    assert verdicts([[A]] * ANSWERS) == [None] * (ANSWERS - 1) + [HELD]


@pytest.mark.parametrize("between", [[A, B], [B]], ids=["agreement", "another-share"])
def test_a_rebalance_that_moves_on_raises_no_alarm(between):
    assert not any(verdicts(([[A]] * (ANSWERS - 1) + [between]) * 3))


def test_the_classic_protocol_is_not_audited():
    assert not any(verdicts([[A]] * 2 * ANSWERS, audits=False))


def test_a_question_that_outlasts_the_coordinator_does_not_abort_the_process(start_broker):
    broker = start_broker()
    kafka = f"{{bootstrap.servers: '{broker.bootstrap}'}}"
    clients = Clients(parse_pipeline(pipeline_text(kafka=kafka)))

    def answered():
        with suppress(KafkaException):
            return group_reader.read()[0] == []

    with closing(GroupReader(clients, patience=1)) as group_reader:
        wait_until(answered, "the coordinator")
        broker.kill()
        for _ in range(2):
            with pytest.raises(KafkaException):
                group_reader.read()
        broker.start()
        wait_until(answered, "the coordinator to be back")
