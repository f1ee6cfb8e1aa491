"""Keeps workers whose files differ from working in one group.

A worker asks who the members are before it joins, and again before it takes up partitions. Of two
that slip in together, the later to ask must see the other, so they never both commit.
"""

from collections.abc import Callable
from concurrent.futures import Future

from worker.kafka.admin.group_members import Member, with_other_files
from worker.kafka.client.clients import Clients
from worker.kafka.group.roster import RosterWatch

_ASK_EVERY_MS = 500
# A member that has not given way by then was at work first, or is dead.
_STAND_MS = 10_000


class GiveWay(Exception):
    """The worker has joined beside one with another file, and is to leave and wait."""


class Entry:
    def __init__(self, clients: Clients, roster: RosterWatch, clock: Callable[[], int]) -> None:
        self.is_clear = False  # to put partitions to work
        self.is_misnamed = False  # listed with an earlier process's file or address
        self._clients, self._roster, self._clock = clients, roster, clock
        self._asked: Future[list[Member]] | None = None
        self._asked_at = 0
        self._stands_since: int | None = None
        self._has_renamed = False

    def blockers(self) -> list[Member] | None:
        """The members to wait for, or None until there is a new answer."""
        members = self._members()
        return None if members is None else with_other_files(members, self._clients)

    def start_over(self) -> None:
        """For a worker that holds no partition, and so may have been away."""
        self.is_clear = self.is_misnamed = False
        self._asked = self._stands_since = None
        self._asked_at = 0

    def check(self, member_id: str) -> None:
        """For a member, until it `is_clear` or `is_misnamed`."""
        if self.is_misnamed or (members := self._members()) is None:
            return
        # A static member takes over its predecessor's place, with that one's client id.
        listed = {each.client_id for each in members if each.id == member_id}
        if listed - {self._clients.member_client_id} and not self._has_renamed:
            self.is_misnamed = self._has_renamed = True
        elif others := with_other_files(members, self._clients):
            self._stands_since = self._stands_since or self._clock()
            is_lowest = all(self._clients.pipeline.fingerprint < x.fingerprint for x in others)
            if not is_lowest or self._clock() - self._stands_since >= _STAND_MS:
                raise GiveWay
        else:
            self.is_clear = True

    def ask(self) -> None:
        if self._asked is None and abs(self._clock() - self._asked_at) >= _ASK_EVERY_MS:
            self._asked, self._asked_at = self._roster.ask(), self._clock()

    def _members(self) -> list[Member] | None:
        self.ask()
        if self._asked is None or not self._asked.done():
            return None
        answer, self._asked = self._asked, None
        return answer.result()
