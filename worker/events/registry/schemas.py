"""What a pipeline's partitions have learnt from the registry, and when they may ask it again."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from worker.base.errors import Pending, Rejected, Unavailable
from worker.events.registry.client import Registry, SchemaId
from worker.events.registry.errand import Errand
from worker.events.registry.flood import Flood
from worker.events.registry.loading import (
    Broken,
    Loader,
    Misplaced,
    PayloadReader,
    Subject,
    Unknown,
)

_PATIENCE_SECONDS = 1.0
_RETRY_PATIENCE_SECONDS = 0.05
_RETRY_SECONDS = 0.5
# How long each kind of answer stands, before the registry is asked again.
_UNKNOWN_SECONDS = 5.0
_MISPLACED_SECONDS = 60.0
_BROKEN_SECONDS = 30.0
_MOST_MISSES = 10_000

_Wanted = tuple[SchemaId, Subject]


@dataclass(frozen=True)
class _Miss:
    why: Unknown | Misplaced | Broken
    turn: int
    at: float


class Schemas:
    def __init__(
        self, registry: Registry, kind: str, fields: Sequence[str], clock: Callable[[], float]
    ) -> None:
        # Counts up, and so tells whether a question was put before or after a record arrived.
        self.turn = itertools.count().__next__
        self._registry, self._clock = registry, clock
        self._load = Loader(registry, kind, fields).load
        self._flood = Flood(registry, clock, self.turn)
        self._found: dict[_Wanted, PayloadReader] = {}
        self._misses: dict[_Wanted, _Miss] = {}
        self._errands: dict[_Wanted, Errand[PayloadReader | Unknown | Misplaced | Broken]] = {}

    def get(
        self, schema_id: SchemaId, subject: Subject, since: int, *, strict: bool
    ) -> PayloadReader:
        """For a record that has been in hand since the turn `since`.

        A schema is registered before its first record is written. So if `strict`, an id counts as
        unknown only on an answer that is newer than the record.
        Raises Rejected if the record is at fault, and otherwise Unavailable.
        """
        wanted = schema_id, subject
        if isinstance(schema_id, int) and schema_id <= 0:
            raise _unknown(schema_id)
        while wanted not in self._found:
            miss = self._misses.get(wanted)
            if miss is not None and self._stands(miss, since, strict):
                raise _error(schema_id, miss.why)
            if (errand := self._errands.get(wanted)) is not None:
                if miss and isinstance(miss.why, Broken) and not errand.outcome.done():
                    raise _error(schema_id, miss.why)  # still the best thing to tell
                self._collect(wanted)
            elif miss is not None and not isinstance(miss.why, Unknown):
                self._ask(wanted, _PATIENCE_SECONDS)
            elif self._flood.rules_out(schema_id, since):
                self._note_miss(wanted, Unknown(), since)
            else:
                self._ask(wanted, _PATIENCE_SECONDS)
        return self._found[wanted]

    def _stands(self, miss: _Miss, since: int, strict: bool) -> bool:
        age = self._clock() - miss.at
        if isinstance(miss.why, Unknown):
            return miss.turn >= since or (not strict and age < _UNKNOWN_SECONDS)
        return age < (_BROKEN_SECONDS if isinstance(miss.why, Broken) else _MISPLACED_SECONDS)

    def _ask(self, wanted: _Wanted, patience: float) -> None:
        work = partial(self._load, *wanted)
        self._errands[wanted] = Errand(work, self.turn(), self._clock, patience)

    def _collect(self, wanted: _Wanted) -> None:
        errand = self._errands[wanted]
        if not errand.outcome.done():
            raise Pending(f"{self._registry.name} has not answered yet.")
        if (error := errand.outcome.exception()) is not None:
            if self._clock() - errand.ended >= _RETRY_SECONDS:
                self._ask(wanted, _RETRY_PATIENCE_SECONDS)
            raise self._registry.unavailable(error)
        answer = self._errands.pop(wanted).outcome.result()
        if isinstance(answer, Unknown):
            self._flood.note_unknown(errand.ended - errand.began)
        if isinstance(answer, Unknown | Misplaced | Broken):
            self._note_miss(wanted, answer, errand.turn)
        else:
            self._found[wanted] = answer

    def _note_miss(self, wanted: _Wanted, why: Unknown | Misplaced | Broken, turn: int) -> None:
        if len(self._misses) >= _MOST_MISSES:
            kept = self._misses.items()
            self._misses = {w: r for w, r in kept if not isinstance(r.why, Unknown)}
        self._misses[wanted] = _Miss(why, turn, self._clock())


def _error(schema_id: SchemaId, why: Unknown | Misplaced | Broken) -> Exception:
    if isinstance(why, Broken):
        return Unavailable(
            f"{why.problem}. Its records are kept. Mend that, or delete the schema permanently"
            " from Schema Registry to make them dead letters."
        )
    return (
        Rejected("undecodable", why.detail) if isinstance(why, Misplaced) else _unknown(schema_id)
    )


def _unknown(schema_id: SchemaId) -> Rejected:
    problem = f"schema id {schema_id} is unknown to Schema Registry"
    return Rejected("undecodable", f"{problem}, or this login has no permission to read it")
