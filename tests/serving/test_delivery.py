"""A regrouped key's owner answers only once it has all that the sources held when it took over."""

import json
import random

from tests.engine.fleet import Fleet
from tests.engine.harness import Regrouped
from tests.engine.test_resizing import file
from tests.serving.test_answers import ask
from tests.support.oracle import Event
from worker.base.time_bounds import NEVER
from worker.engine.answers import Answerer
from worker.kafka.run.delivery import Delivery

A, B = ("in", 0), ("in", 1)


def test_it_waits_for_the_ends_of_then_and_not_for_later_ones():
    ends, committed, now = {A: 10}, {}, [100]
    delivery = Delivery(lambda _: dict(ends), lambda _: committed, lambda: now[0])

    def check():
        now[0] += 1
        delivery.check([A, B])
        return delivery.whole_as_of

    delivery.wanted_from, committed[A] = 100, 10
    assert check() == NEVER, "one leader has not answered"
    ends[B] = 5
    assert check() == NEVER
    ends[A], committed[B] = 99, 5
    assert (check(), delivery.is_awaited) == (102, False)
    delivery.wanted_from = 103
    assert (check(), delivery.is_awaited) == (102, True)
    committed[A] = 99
    assert check() == 104


def test_at_once_events_that_wait_for_a_backlog_hold_answers_back():
    pipeline = file({"size": "1d", "every": "event", "at_once": True}) | {"serve": True}
    pipeline["source"] = {"topic": "in"}
    pipeline["time"] |= {"patience": "1s"}
    steps = {
        at: [Event({"ts": t + at[1] * 5, "k": "a"}, now=99) for t in range(5)] for at in (A, B)
    }
    group = Regrouped(pipeline, steps, targets=1)
    for sender in group.senders.values():
        sender.task.note_backlog(True)
        sender.advance(5)
    group.settle()
    task = group.receivers[0].task
    assert not task.shows_all_fed()
    for sender in group.senders.values():
        sender.task.note_backlog(False)
    group.settle()
    assert task.shows_all_fed()
    [(_, _, [row])] = ask(Answerer(task.plan), [task], [("a",)])
    assert json.loads(row)["n"] == 10


def test_a_rebuild_exports_none_of_the_rows_that_it_only_goes_over_again():
    """It reads from the middle of those, and `incomplete: write` would show what it has."""
    sink = {"emit": "changes", "incomplete": "write"}
    pipeline = file({"size": "20s", "every": "2s"}, sink) | {"export": {"columns": ["n"]}}
    events = [Event({"ts": t, "k": "a"}, now=10**6) for t in range(0, 100_000, 1000)]
    fleet = Fleet(random.Random(0), pipeline, {A: events}, 0)
    fleet.work(10**3)
    fleet.sources[0].drain()
    fleet.rebuild(pipeline, 0)
    source, exported = fleet.sources[0], set()
    while source.pending:
        source.advance(1)
        source.drain()
        exported |= {values for _, values in source.task.take_exports().values()}
    assert not exported
    source.task.finish()
    source.take(1)
    assert [values for _, values in source.task.take_exports().values()] == [(20,)]
