"""Where the HTTP thread meets a pipeline's loop: answers for the keys that are surely here."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import groupby
from math import inf
from typing import Any, NamedTuple, TypeVar

from worker.base.time_bounds import NEVER
from worker.engine.answers import Answerer
from worker.engine.intake.asked_events import AskedEvent, EventParser
from worker.engine.intake.asked_keys import AskedKey, KeyParser
from worker.engine.messages import Place
from worker.engine.plan.plan import Plan
from worker.engine.plan.routing import owner_of
from worker.kafka.client.topics import PipelineTopics
from worker.kafka.group.roster import Roster
from worker.kafka.run.partition import Partition
from worker.pipeline.model import Pipeline

TURN_SECONDS = 0.01  # for which answers may keep the loop waiting
_LOCK_SECONDS = 0.02

_Result = TypeVar("_Result")

Answer = tuple[bool, int, list[bytes]]  # whether the key is known, its `as_of`, and its rows


class Answers(NamedTuple):
    places: list[Place]  # the partitions that were looked in
    each: list[Answer | None]  # None where the key's partition is not among them


class Desk:
    """The loop holds `lock` except while it waits, so answers never see half a step."""

    def __init__(
        self, plan: Plan, clock: Callable[[], int], timer: Callable[[], float] = time.monotonic
    ) -> None:
        self.plan, self.keys = plan, KeyParser(plan.pipeline)
        self.lock = threading.Lock()
        # Set by the loop.
        self.topics: PipelineTopics | None = None
        self.working: Mapping[Place, Partition] = {}
        self.member = ""
        self.sources_silent = False  # all are being read, and none has had an event
        # Set by the roster's thread.
        self.roster = Roster(0, 0, [])
        self._clock, self._timer = clock, timer
        self._wanted_since = inf  # the loop has waited for the lock

    @property
    def pipeline(self) -> Pipeline:
        """The runner may put another plan in the file's place, before it sets `topics`."""
        return self.plan.pipeline

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """For the loop, around whatever blocks."""
        self.lock.release()
        try:
            yield
        finally:
            self._wanted_since = self._timer()
            self.lock.acquire()
            self._wanted_since = inf

    def places(self) -> set[Place]:
        """All that hold windows. Empty until the topics are known."""
        if (topics := self.topics) is None:
            return set()
        names = (topics.names.shuffle,) if topics.shuffle_partitions else topics.names.sources
        listed = (place for each in self.roster.members for place in each.places)
        return {*topics.places(names), *(place for place in listed if place[0] in names)}

    def home_of(self, key: AskedKey) -> Place | None:
        """None if that is the producer's choice."""
        if self.topics is None or not (count := self.topics.shuffle_partitions):
            return None
        return self.topics.names.shuffle, owner_of(key.text, count, self.plan.owner_part)

    def answer(self, keys: list[AskedKey]) -> Answers | None:
        """Takes one short turn, and so may answer only the first keys, or none.

        Gives None if it is the loop's turn. Keys with one home had best follow each other.
        """
        return self._in_turn(partial(self._answer, keys))

    def read(self, texts: list[Any], first: int) -> list[AskedEvent] | None:
        """Likewise, for the events from that one on. Raises ValueError."""

        def work(spent: Callable[[], float]) -> list[AskedEvent]:
            events: list[AskedEvent] = []
            for number in range(first, len(texts)):
                try:
                    events.append(self._events.parse(bytes(texts[number]), self._clock()))
                except ValueError as error:
                    raise ValueError(f"events[{number}]: {error}") from None
                if spent() >= 1:
                    break
            return events

        return self._in_turn(work)

    def finish(self, events: list[Any]) -> list[bytes] | None:
        """See `Answerer.finish`."""
        return self._in_turn(lambda _: self._answerer.finish(events))

    @cached_property
    def _answerer(self) -> Answerer:
        return Answerer(self.plan)

    @cached_property
    def _events(self) -> EventParser:
        return EventParser(self.plan)

    def _in_turn(self, work: Callable[[Callable[[], float]], _Result]) -> _Result | None:
        if self._timer() - self._wanted_since >= TURN_SECONDS:
            time.sleep(TURN_SECONDS / 10)  # the lock would not go to the loop by itself
            return None
        if not self.lock.acquire(timeout=_LOCK_SECONDS):
            return None
        try:
            began = min(self._timer(), self._wanted_since)
            return work(lambda: (self._timer() - began) / TURN_SECONDS)
        finally:
            self.lock.release()

    def _answer(self, keys: list[AskedKey], spent: Callable[[], float]) -> Answers:
        ready = {at: each.task for at, each in self.working.items() if self._is_ready(each)}
        found: list[Answer | None] = []
        for home, together in groupby(keys, self.home_of):
            own, views = list(together), []
            for task in (task for at, task in ready.items() if home in (at, None)):
                views.append(task.open_to_questions())
                if spent() >= 3:  # a busy loop folds more between any two turns
                    return Answers([], [])
            now = self._clock()
            answers = self._answerer.ask(views, own, now, spent) if views else [None] * len(own)
            found += answers
            if len(answers) < len(own) or spent() >= 1:
                break
        # Last, since the process may have stood still at any point.
        if not self.roster.vouches_for(self.member, ready, self._clock()):
            return Answers([], [None] * len(keys))
        return Answers(list(ready), found)

    def _is_ready(self, partition: Partition) -> bool:
        task = partition.task
        if task.windowing is None or task.rereads_to or not partition.has_caught_up:
            return False
        # A new shuffle partition is empty too while its first events are on their way.
        return task.reads_source or self.sources_silent or task.open_to_questions()[1] != NEVER
