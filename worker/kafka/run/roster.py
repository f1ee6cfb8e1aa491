"""Who owns which partitions, and at what address. The group is asked all the time."""

import threading
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from typing import NamedTuple

from confluent_kafka import KafkaException

from worker.engine.messages import Place
from worker.kafka.admin.group_members import GroupReader, Member, await_coordinator
from worker.kafka.client.clients import Clients

_LONGEST_LEASE_MS = 3_000
_ASKS_A_LEASE = 6


class Roster(NamedTuple):
    asked_at: int
    lease: int  # a member that it lists can't be dropped sooner than this after that
    members: list[Member]

    def vouches_for(self, member: str, places: Iterable[Place], now: int) -> bool:
        """During a rebalance the group lists no partitions, but no member's go to another."""
        others = {place for each in self.members if each.id != member for place in each.places}
        is_listed = any(each.id == member for each in self.members)
        return is_listed and 0 <= now - self.asked_at < self.lease and others.isdisjoint(places)

    def peers(self, member: str) -> list[Member]:
        return [each for each in self.members if each.id != member and each.address]


class RosterWatch:
    def __init__(
        self, clients: Clients, clock: Callable[[], int], heard: Callable[[Roster], None]
    ) -> None:
        self._clients, self._clock, self._heard = clients, clock, heard
        self._lease = min(_LONGEST_LEASE_MS, clients.session_timeout // 2)
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._work, name="roster", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self._thread.join(1)

    def _work(self) -> None:
        members: list[Member] = []
        with closing(GroupReader(self._clients)) as reader:
            while not self._closed.wait(self._lease / _ASKS_A_LEASE / 1000):
                with suppress(KafkaException):  # the loop reports trouble, and answers then stop
                    if not reader.is_open:
                        await_coordinator(self._clients)
                    reader.hear()
                    asked_at = self._clock()
                    members = _with_last_known(reader.read()[0], members)
                    self._heard(Roster(asked_at, self._lease, members))


def _with_last_known(members: list[Member], before: list[Member]) -> list[Member]:
    """Where a rebalance hides what each member has, the last that was heard is the best guess."""
    guesses = {each.id: each.places or each.guessed for each in before}
    return [each._replace(guessed=guesses.get(each.id, frozenset())) for each in members]
