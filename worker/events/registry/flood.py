"""Keeps a flood of unknown schema ids from becoming a flood of requests.

Ids are asked for one by one while few turn out unknown. Past that allowance, one listing of the
registry's ids answers for all the records that were in hand when it began. Later ones wait for the
next listing, since their schema may be newer than this one.
"""

from collections.abc import Callable

from worker.base.errors import Pending
from worker.events.registry.client import Listing, Registry, SchemaId
from worker.events.registry.errand import Errand

# The allowance is kept in seconds: an unknown id uses some, and the clock gives them back.
_ALLOWANCE_SECONDS = 2.0
_SECONDS_AN_ID = 0.1
# The pace of a listing's requests, on average, and of single ones if there can be no listing.
_SECONDS_A_REQUEST = 0.01
_LEAST_REST_SECONDS = 0.25
_REST_AFTER_FAILURE_SECONDS = 30.0
_PATIENCE_SECONDS = 0.25


class Flood:
    def __init__(
        self, registry: Registry, clock: Callable[[], float], turn: Callable[[], int]
    ) -> None:
        self._registry, self._clock, self._turn = registry, clock, turn
        self._spent_until = self._rest_until = clock()
        self._errand: Errand[Listing] | None = None
        self._listed: frozenset[SchemaId] = frozenset()
        self._listed_turn = -1
        self._cannot_list = False

    def note_unknown(self, seconds: float) -> None:
        """An id was asked for in vain. A slow answer counts for more, as the loop waited for it."""
        cost = 2 * seconds + (_SECONDS_A_REQUEST if self._cannot_list else _SECONDS_AN_ID)
        self._spent_until = max(self._spent_until, self._clock()) + cost

    def rules_out(self, schema_id: SchemaId, since: int) -> bool:
        """True if the id was not in the registry after the turn `since`; False if it may be asked
        for. Raises Pending while neither holds."""
        self._collect()
        now = self._clock()
        if self._listed_turn < since and schema_id not in self._listed:
            if self._spent_until - now < _ALLOWANCE_SECONDS:
                return False
            if self._errand is None and now >= self._rest_until:
                work = self._registry.listing
                self._errand = Errand(work, self._turn(), self._clock, _PATIENCE_SECONDS)
                self._collect()
            if self._listed_turn < since:
                raise Pending(self._reason())
        return schema_id not in self._listed

    def _collect(self) -> None:
        errand = self._errand
        if errand is None or not errand.outcome.done():
            return
        self._errand = None
        self._cannot_list = errand.outcome.exception() is not None
        if self._cannot_list:
            rest = _REST_AFTER_FAILURE_SECONDS
        else:
            listing = errand.outcome.result()
            self._listed, self._listed_turn = listing.ids, errand.turn
            took = errand.ended - errand.began
            rest = max(_LEAST_REST_SECONDS, took, listing.requests * _SECONDS_A_REQUEST)
        self._rest_until = errand.ended + rest

    def _reason(self) -> str:
        problem = f"many records hold schema ids that are unknown to {self._registry.name}"
        if self._cannot_list:
            return (
                f"{problem}. It gave no full list of its schemas, so they are checked one by one,"
                " which is slow. Stop their producer, or let this login list the subjects."
            )
        return f"{problem}, so they are checked in batches. Find what produces them."
