"""Who is in the pipeline's group, and which partitions each member has been given."""

import re
from concurrent.futures import Future
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any, NamedTuple

from confluent_kafka import (
    ConsumerGroupState,
    ConsumerGroupTopicPartitions,
    KafkaError,
    KafkaException,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient

from worker.base.hints import many
from worker.engine.messages import Place
from worker.kafka.client.clients import Clients
from worker.kafka.client.cluster import REQUEST_SECONDS
from worker.kafka.client.errors import error_of, is_denied
from worker.pipeline.fingerprint import DIGITS
from worker.pipeline.model import Pipeline

_FINGERPRINT = re.compile(rf"~([0-9a-f]{{{DIGITS}}})(?:@[^@]*)?$")
_ADVERTISED = re.compile(r"@(\[[0-9a-fA-F:.]+\]|[A-Za-z0-9._-]*):(\d{1,5}(?:/\d{1,3})?)$", re.ASCII)
_PROCESS = re.compile(r"\.process-\d+$")
_COORDINATOR_SECONDS = (2.0, 8.0, 20.0)
_PATIENT = {"request_timeout": 3600}  # the longest that librdkafka takes


class Member(NamedTuple):
    id: str
    host: str
    places: frozenset[Place]
    address: str | None = None  # where it answers queries
    guessed: frozenset[Place] = frozenset()  # what it had when the group last said
    client_id: str = ""
    instance_id: str | None = None

    @property
    def fingerprint(self) -> str:
        """Of its pipeline file. Empty if it does not say."""
        found = _FINGERPRINT.search(self.client_id)
        return found[1] if found else ""

    def __str__(self) -> str:
        return f"{self.id} at {self.host}"


def with_other_files(members: list[Member], clients: Clients) -> list[Member]:
    """Those that a worker must not work beside. Its command replaces any with its instance id."""
    own = _PROCESS.sub("", clients.instance_id or "")
    return [
        each
        for each in members
        if each.fingerprint not in ("", clients.pipeline.fingerprint)
        and not (each.instance_id and _PROCESS.sub("", each.instance_id) == own)
    ]


def for_process(pipeline: Pipeline, number: int) -> Pipeline:
    """No two members may have one instance id. The first process keeps the file's."""
    if number == 1 or not (given := pipeline.kafka.get("group.instance.id")):
        return pipeline
    own = {"group.instance.id": f"{given}.process-{number}"}
    return replace(pipeline, kafka={**pipeline.kafka, **own})


def why_wait(blockers: list[Member]) -> str:
    hosts = ", ".join(sorted({each.host for each in blockers}))
    return (
        f"the pipeline file differs from that of {many(len(blockers), 'live member')} of the"
        f" group, at {hosts}. A worker with this file waits outside the group until all of those"
        " have gone. Stop them, or give this pipeline another name to run it beside them"
    )


def _address(client_id: str, seen_at: str) -> str | None:
    """A worker that serves adds its address to its client id, perhaps without the host.

    One of several processes adds its number to that, as a path.
    """
    if (found := _ADVERTISED.search(client_id)) is None:
        return None
    return f"{found[1] or (f'[{seen_at}]' if ':' in seen_at else seen_at)}:{found[2]}"


class GroupReader:
    """librdkafka aborts the process if it reaches a coordinator for a request that has timed out.

    So none may time out. They have a client of their own, which is closed when one fails. That also
    forgets the coordinator, which the client would not look up again.
    """

    def __init__(self, clients: Clients, patience: float = REQUEST_SECONDS) -> None:
        self._clients = clients
        self._patience = patience
        self._admin: AdminClient | None = None
        self._open = ExitStack()

    @property
    def is_open(self) -> bool:
        return self._admin is not None

    def read(self) -> tuple[list[Member], bool]:
        """The members, and whether no rebalance is under way."""
        name = self._clients.pipeline.name
        group = self._await(self._client().describe_consumer_groups([name], **_PATIENT)[name])
        if group is None:
            return [], False
        members = [
            Member(
                member.member_id,
                member.host.lstrip("/"),
                frozenset((at.topic, at.partition) for at in member.assignment.topic_partitions),
                _address(member.client_id, member.host.lstrip("/")),
                client_id=member.client_id,
                instance_id=member.group_instance_id,
            )
            for member in group.members
        ]
        return members, group.state == ConsumerGroupState.STABLE

    def offsets(self, name: str) -> dict[Place, str | None]:
        """The metadata of all of any group's offsets. It does not wait for open transactions."""
        asked = [ConsumerGroupTopicPartitions(name)]
        found = self._await(self._client().list_consumer_group_offsets(asked, **_PATIENT)[name])
        places = found.topic_partitions if found else ()
        return {(at.topic, at.partition): at.metadata for at in places if at.offset >= 0}

    def _client(self) -> AdminClient:
        if self._admin is None:
            self._admin = self._open.enter_context(self._clients.admin())
        return self._admin

    def _await(self, answer: Future[Any]) -> Any:
        """None if there is no such group."""
        try:
            return answer.result(self._patience)
        except TimeoutError:
            self.close()
            raise KafkaException(KafkaError(KafkaError._TIMED_OUT)) from None
        except KafkaException as exception:
            if error_of(exception).code() == KafkaError.GROUP_ID_NOT_FOUND:
                return None
            self.close()
            raise

    def hear(self) -> None:
        """Pass on the client's errors and log, which queue up until then."""
        if self._admin is not None:
            self._admin.poll(0)

    def close(self) -> None:
        self._admin = None
        self._open.close()


def members_of(clients: Clients) -> list[Member]:
    """For a command that asks once."""
    await_coordinator(clients)
    with closing(GroupReader(clients)) as group_reader:
        return group_reader.read()[0]


def await_coordinator(clients: Clients) -> None:
    """The admin client fails while the coordinator is not ready. A consumer waits."""
    any_place = TopicPartition(clients.pipeline.source.topics[0], 0)
    with closing(clients.onlooker()) as consumer:
        for seconds in _COORDINATOR_SECONDS:
            try:
                consumer.committed([any_place], seconds)
                return
            except KafkaException as exception:
                error = error_of(exception)
            # A denied group times out too. Only a poll tells the two apart.
            heard = consumer.poll(0)
            if heard is not None and (cause := heard.error()) and is_denied(cause):
                raise KafkaException(cause)
    raise KafkaException(error)
