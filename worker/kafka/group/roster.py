"""Who owns which partitions, and at what address."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import closing
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException

from worker.engine.messages import Place
from worker.kafka.admin.group_members import GroupReader, Member, await_coordinator
from worker.kafka.client.clients import Clients
from worker.kafka.client.errors import error_of, is_denied

_LONGEST_LEASE_MS = 3_000
_ASKS_A_LEASE = 6
_ROUNDS_KEPT_OPEN = 20  # with nothing to ask, before the connection is closed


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
    """Asks on request, and all the time for a pipeline that serves."""

    def __init__(
        self, clients: Clients, clock: Callable[[], int], heard: Callable[[Roster], None]
    ) -> None:
        self._clients, self._clock, self._heard = clients, clock, heard
        self._lease = min(_LONGEST_LEASE_MS, clients.session_timeout // 2)
        self._members: list[Member] = []
        self._asks: list[Future[list[Member]]] = []
        self._wake, self._is_closed = threading.Event(), False
        self._thread = threading.Thread(target=self._work, name="roster", daemon=True)
        self._thread.start()

    def ask(self) -> Future[list[Member]]:
        """The members at some moment after this call. It waits out an outage."""
        self._asks.append(answer := Future[list[Member]]())
        self._wake.set()
        return answer

    def close(self) -> None:
        self._is_closed = True
        self._wake.set()
        self._thread.join(1)

    def _work(self) -> None:
        unasked = 0
        with closing(GroupReader(self._clients)) as reader:
            while True:
                self._wake.wait(self._lease / _ASKS_A_LEASE / 1000)
                self._wake.clear()
                if self._is_closed:
                    return
                unasked = 0 if self._asks or self._clients.pipeline.serve else unasked + 1
                if not unasked:
                    self._answer(reader, len(self._asks))
                elif unasked > _ROUNDS_KEPT_OPEN:
                    reader.close()

    def _answer(self, reader: GroupReader, asks: int) -> None:
        try:
            if not reader.is_open:
                await_coordinator(self._clients)
            reader.hear()
            asked_at = self._clock()
            self._members = _with_last_known(reader.read()[0], self._members)
            self._heard(Roster(asked_at, self._lease, self._members))
        except KafkaException as exception:
            if is_denied(error := error_of(exception)):
                doing = f"join group {self._clients.pipeline.name}"
                for _ in range(asks):
                    self._asks.pop(0).set_exception(self._clients.errors.failure(doing, error))
                return
            if error.code() != KafkaError._UNSUPPORTED_FEATURE:  # as on the demo's broker
                self._clients.errors.on_error(error)
                return
        for _ in range(asks):
            self._asks.pop(0).set_result(self._members)


def _with_last_known(members: list[Member], before: list[Member]) -> list[Member]:
    """Where a rebalance hides what each member has, the last that was heard is the best guess."""
    guesses = {each.id: each.places or each.guessed for each in before}
    return [each._replace(guessed=guesses.get(each.id, frozenset())) for each in members]
