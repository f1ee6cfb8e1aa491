# cython: nonecheck=False
"""`--at`: each label is answered once the events before it are in their windows."""

from __future__ import annotations

from typing import Any, Final

import cython
from cython import bint
from cython import longlong as i64

from worker.base.time_bounds import FOREVER
from worker.engine.answers import Answerer
from worker.engine.plan.other_keys import ASKER
from worker.engine.plan.plan import Plan
from worker.replaying.timeline import Timeline
from worker.sliding.memos import TimeLimit
from worker.state.batch import Cursor
from worker.windows.time.bounds import Bounds
from worker.windows.window import WindowSet
from worker.words.array import Words
from worker.words.word import Word, put, share

ANSWERS_AT_ONCE: Final = 2000


@cython.cclass
class Asking:
    """The events come in order of time, so the windows' own queues slide from answer to answer."""

    task: Any  # whose windows are the answerer's
    timeline: Timeline
    labels: Cursor
    answerer: Answerer
    sets: list[WindowSet]
    own_sets: list[WindowSet]  # of the pipeline's key
    no_limit: TimeLimit
    lead: i64  # 1 if a label sees the events of its own time
    included: Words  # pairs: a value's place in a label, and in an event
    is_found: bint  # whether any label's key had events
    notes: list[bytes]  # for each answer not yet taken
    answers: i64  # since this was last cleared
    feed: Any  # see `OneKey`
    fed_to: i64
    is_lazy: bint
    caught_up_at: i64  # how many events had been admitted by then

    def __init__(
        self,
        task: Any,
        timeline: Timeline,
        answerer: Answerer,
        labels: Any,
        label_plan: Plan,
        inclusive: bool,
    ) -> None:
        self.task, self.timeline, self.answerer = task, timeline, answerer
        self.sets, self.own_sets = task.windowing.keyed, task.windowing.sets_of[""]
        self.no_limit = TimeLimit(float)
        self.labels, self.lead, self.included = Cursor(labels), inclusive, Words()
        self.is_found, self.notes, self.answers = False, [], 0
        keys = [(label_plan.key_slots[key.fields], key.slot) for key in task.plan.other_keys]
        if keys:
            keys.append((label_plan.slots[ASKER].slot, task.plan.slots[ASKER].slot))
        self.feed, self.fed_to = None, FOREVER
        self.is_lazy, self.caught_up_at = not keys, 0
        for own, slot in [*zip(label_plan.included, task.plan.included, strict=True), *keys]:
            self.included.append(label_plan.packed.plain + own.value_at)
            self.included.append(slot.value_at)

    def step(self, most: i64) -> bool:
        """Takes up to so many events. Gives whether there is more to do."""
        labels, timeline = self.labels, self.timeline
        asked: i64 = 0
        while labels.time != FOREVER and max(asked, len(self.notes)) < ANSWERS_AT_ONCE:
            most -= timeline.admit_before(labels.time + self.lead, most)
            if timeline.events.time < labels.time + self.lead:
                break
            if labels.time > self.fed_to:
                self.fed_to = self.feed(labels.time)
            self.answer_next()
            asked += 1
        return labels.time != FOREVER

    def take(self) -> bytes:
        """Packed rows, each followed by its label's note."""
        rows, notes, self.notes = self.answerer.take(), self.notes, []
        both = [b""] * (2 * len(rows))
        both[::2], both[1::2] = rows, notes
        self.answers += len(rows)
        return b"".join(both)

    @cython.cfunc
    def answer_next(self) -> None:
        labels, included = self.labels, self.included.at
        key, item = labels.batch.keys.at[labels.index], labels.index * labels.batch.items.width
        for at in range(0, self.included.size, 2):
            value = labels.batch.words.at[item + included[at]]
            put(self.answerer.event.at, included[at + 1], share(value))
        note = labels.note()
        for _ in range(self.answer(key, labels.time + self.lead - 1)):
            self.notes.append(note)
        for windows in self.own_sets:
            self.is_found = self.is_found or windows.store.find(key) >= 0
        labels.move_on()

    @cython.cfunc
    def answer(self, key: Word, as_of: i64) -> i64:
        # Windows work much faster on many events at once, and an answer needs only its key's.
        if not self.is_lazy or self.timeline.may_have_had(key, self.caught_up_at):
            self.catch_up(as_of)
        return self.answerer.answer(key, as_of, None, self.no_limit)

    @cython.cfunc
    def catch_up(self, as_of: i64) -> None:
        admission, bounds = self.timeline.admission, Bounds.at(as_of)
        self.caught_up_at = self.timeline.admitted
        for index in range(len(admission.intakes)):
            if admission.intakes[index].first_due == FOREVER:
                continue
            if admission.scatter is None:
                admission.sets[index].absorb(admission.intakes[index].take(FOREVER))
            else:
                self.task.open_to_questions()
        for windows in self.sets:
            windows.advance(bounds, FOREVER)


@cython.cclass
class AskingAsLive(Asking):
    """The events come as they arrived. So the windows follow their watermark, as a worker's would,
    and a label peeks at them, as a query would."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.answerer = Answerer(self.task.plan)

    @cython.cfunc
    def answer(self, key: Word, as_of: i64) -> i64:
        task = self.task
        task.follow(Bounds.at(self.timeline.watermark))
        task.open_to_questions()
        task.rows(FOREVER)
        return self.answerer.answer(key, as_of, task.windowing, self.no_limit)
