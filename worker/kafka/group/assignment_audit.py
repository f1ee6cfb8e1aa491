"""Compares the partitions that this worker holds with those that the group has given it."""

from collections.abc import Callable
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException

from worker.engine.messages import Place
from worker.kafka.admin.group_members import Member
from worker.kafka.client.errors import error_of
from worker.kafka.client.repeated_answers import Doubt

_AUDIT_MS = 10_000


class Share(NamedTuple):
    member: str
    places: frozenset[Place]


class AssignmentAudit:
    """`audits`: under the newer protocol, librdkafka drops a heartbeat's answer that comes late,
    and the broker does not repeat the assignment in it. The group may then wait for ever.
    """

    def __init__(self, audits: bool, clock: Callable[[], int]) -> None:
        # Written by the group loop.
        self.held: Share | None = None  # None outside the group
        self.awaited = False  # more partitions may be on their way
        # Written by BrokerWatch's thread.
        self.final: Share | None = None  # every partition had an owner, and this was the worker's
        self.outdated: Share | None = None  # the group has gone on listing another for the worker

        self._audits = audits
        self._clock = clock
        self._asked_at = clock()
        self._doubted: tuple[Share, frozenset[Place]] | None = None
        self._doubt = Doubt(lambda: clock() / 1000)

    def check(self, describe: Callable[[], tuple[list[Member], bool]], inputs: set[Place]) -> None:
        held = self.held
        if held is None or not (self.awaited or self._audit_due()):
            self.final = None  # it would be stale by the next rebalance
            return
        self._asked_at = self._clock()
        try:
            members, stable = describe()
        except KafkaException as exception:
            if error_of(exception).code() != KafkaError._UNSUPPORTED_FEATURE:
                raise
            self.final = held
            return
        given = next((each.places for each in members if each.id == held.member), None)
        # Between the two rounds of a rebalance the group is stable, and some have no owner.
        whole = stable and inputs <= {place for each in members for place in each.places}
        self.final = held if whole and given == held.places else None
        if self._audits:
            self._judge(None if given is None or given == held.places else (held, given))

    def _audit_due(self) -> bool:
        if self._doubt.raised:
            return self._doubt.may_ask
        return self._audits and abs(self._clock() - self._asked_at) >= _AUDIT_MS

    def _judge(self, difference: tuple[Share, frozenset[Place]] | None) -> None:
        if difference != self._doubted:
            self._doubt.clear()
        self._doubted = difference
        self.outdated = difference[0] if difference and self._doubt.confirms() else None
