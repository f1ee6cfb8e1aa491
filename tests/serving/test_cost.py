"""What a busy key's answer costs, in combines: not its length, and never much in one turn."""

import json

import pytest

from tests.engine.harness import local
from tests.engine.monoids import Checksum
from tests.engine.test_resizing import file
from tests.support.oracle import Event
from worker.engine.answers import Answerer
from worker.engine.intake.asked_keys import AskedKey

EVENTS = 3000  # a second apart
A_TURN = 200
WINDOWS = {
    "per-event": {"size": "1d", "every": "event"},
    "daba": {"size": "1d", "every": "event", "algorithm": "daba"},
    "sliding": {"size": "2000s", "every": "event"},
    "last-n": {"size": "1d", "every": "event", "max_events": 2000},
    "at-once": {"size": "1d", "every": "event", "at_once": True},
    "panes": {"size": "1d", "every": "event", "panes": 24},
    "hopping": {"size": "1d", "every": "1s"},
    "tumbling": {"size": "1d"},
    "session": {"gap": "1h"},
}


class BusyKey:
    def __init__(self, kind, grace, **more):
        own = {"op": "tests.engine.monoids:Checksum", "field": "i"}
        pipeline = file(WINDOWS[kind], own=own, n={"op": "count"}, **more) | {"serve": True}
        pipeline["time"] |= {"grace": grace}
        self.runner, self.times = local(pipeline), []
        self.most = 2000 if kind in ("sliding", "last-n") else 10**9
        self.answerer = Answerer(self.runner.plan)
        self.add(range(EVENTS))

    def add(self, seconds):
        self.times += seconds
        self.runner.feed([Event({"ts": 1000 * x, "k": "a", "i": x}) for x in seconds], 10**9)
        self.runner.drain()
        self.runner.commit()

    def ask(self):
        """Checks the answer, and gives the combines of each turn."""
        turns, answers = [], []
        while not answers:
            views, Checksum.combines = [self.runner.task.open_to_questions()], 0
            answers = self.answerer.ask(
                views, [AskedKey("a", None)], 0, lambda: Checksum.combines / A_TURN
            )
            turns.append(Checksum.combines)
        self.row, held, total = json.loads(answers[0][2][0]), sorted(self.times)[-self.most :], 0
        for value in held:
            total = (total * 31 + value) % Checksum.PRIME
        assert (self.row["n"], self.row["own"]) == (len(held), total)
        return turns


@pytest.mark.parametrize("kind", [each for each in WINDOWS if each != "tumbling"])
def test_the_first_answer_comes_from_the_queues_of_the_rows(kind):
    assert sum(BusyKey(kind, "5s").ask()) < 30


@pytest.mark.parametrize("state", ["waiting", "restored"])
@pytest.mark.parametrize("kind", WINDOWS)
def test_what_no_queue_has_is_totalled_once_and_in_short_turns(kind, state):
    key = BusyKey(kind, "1h" if state == "waiting" else "5s")
    if state == "restored":
        key.runner.restart()
    turns = key.ask()
    assert max(turns) < 2 * A_TURN
    assert sum(turns) < 1.5 * EVENTS
    assert sum(key.ask()) < 120
    for first in range(EVENTS, EVENTS + 100, 20):
        key.add(range(first, first + 20, 2))
        key.add(range(first + 1, first + 20, 2) if state == "waiting" else range(0))
        if state == "restored" and key.most < EVENTS:
            break
        assert sum(key.ask()) < 200


@pytest.mark.parametrize("grace", ["5s", "1h"])
@pytest.mark.parametrize("kind", ["per-event", "hopping"])
def test_an_exact_count_of_values_is_slid_and_not_added_up_again(kind, grace):
    """Its work shows in how often the time is looked at, which is once for 32 events."""
    key, looks = (
        BusyKey(kind, grace, values={"op": "distinct", "field": "i", "exact": True}),
        [],
    )
    if grace == "1h":
        key.ask()
    key.add(range(EVENTS, EVENTS + 10))
    views = [key.runner.task.open_to_questions()]
    [(_, _, [row])] = key.answerer.ask(
        views, [AskedKey("a", None)], 0, lambda: looks.append(1) or 0
    )
    assert json.loads(row)["values"] == EVENTS + 10
    assert len(looks) < 10
