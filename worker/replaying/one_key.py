# cython: nonecheck=False
"""A sorted replay of just one of a pipeline's several keys, for work that is split by key.

Events and labels are numbered first, and that is their ticket. Each other key's pass gives replies,
and the last pass, for the pipeline's key, makes rows of them.
"""

from __future__ import annotations

from typing import Any

import cython
from cython import longlong as i64

from worker.base.time_bounds import FOREVER, NEVER
from worker.engine.plan.plan import Plan
from worker.replaying.sorting import Sorter
from worker.sliding.items import ORIGIN
from worker.state.batch import Batch
from worker.words.word import int_word, put

NO_KEY = "none"  # for a pass that only judges the events


def number_items(plan: Plan, batch: Batch, source: i64, first: i64) -> None:
    """Of one source's items, in order. Ties keep that order, however they are dealt out."""
    words, ticket_at = batch.words.at, cython.cast(i64, batch.items.plain + plan.ticket_at)
    for index in range(batch.keys.size):
        item = index * batch.items.width
        words[item + ORIGIN] = ((words[item + ORIGIN] >> 32 << 18) + source << 30) + first + index
        put(words, item + ticket_at, int_word(words[item + ORIGIN]))


class OneKey:
    def __init__(self, plan: Plan, key: str) -> None:
        """`key` is an id, which is empty for the pipeline's."""
        self.key = key
        self._windowing: Any = None
        self._timeline: Any = None
        self.replies = {each.id: Sorter(each.reply) for each in plan.other_keys if not key}
        self._fed_to = dict.fromkeys(self.replies, NEVER)

    def attach(self, task: Any, timeline: Any, answerer: Any) -> None:
        task.source.admission.scatter.only, task.windowing.is_alone = self.key, False
        self._windowing, self._timeline = (answerer or task).windowing, timeline
        if answerer:
            answerer.only = self.key
        if self.key == NO_KEY:
            timeline.keep_taken()

    def feed(self, time: int) -> int:
        """Gives the windows all replies up to that time. Gives how far they now have them."""
        self._windowing.tidy_replies()
        batch: Batch | None
        for id, sorter in self.replies.items():
            while self._fed_to[id] < min(time, FOREVER - 1):
                batch = sorter.more()
                self._fed_to[id] = FOREVER if batch is None else batch.newest() - 1
                if batch is not None:
                    self._windowing.receive(id, batch, -1, FOREVER)
        return min(self._fed_to.values(), default=FOREVER)

    def take(self) -> list[Batch]:
        """The replies so far or, with no key, the events that were taken."""
        if self.key == NO_KEY:
            return [self._timeline.keep_taken()]
        return [each.batch for each in self._windowing.take_replies()]

    def close(self) -> None:
        for sorter in self.replies.values():
            sorter.close()
