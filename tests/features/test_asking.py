"""An event is answered with the row that `--at` would give it, from the owner of each key."""

import json
import random

import pytest

from tests.engine.checks import UNITS, seeded, showing
from tests.engine.harness import Regrouped
from tests.features.test_enrich import enriched
from tests.features.test_several_keys import SIMPLE, events_of, in_a_file, payments
from tests.history.jobs import replay, write_lines
from tests.serving.desks import ShuffleServers, answer_to, post
from tests.support.oracle import Event
from tests.support.oracle.compare import differences
from tests.support.seeds import seeds
from worker.windows import key_in_order

SCORED = SIMPLE | {
    "fields": {"shop": "lower(SHOP)"},
    "derive": {"share": "amount / shop_n"},
    "enrich": enriched()["enrich"],
    "sink": {"topic": "out", "include": ["amount"]},
    "serve": True,
}


def settled(pipeline, events):
    group = Regrouped(pipeline, {("in", 0): events}, targets=3)
    group.senders["in", 0].advance(len(events))
    group.settle()
    return ShuffleServers(group)


def ask(servers, *events, number=0):
    return answer_to(post(servers.ports[number], events=events, name=servers.name))


@pytest.fixture(scope="module")
def servers():
    values = [each | {"SHOP": each["shop"].upper()} for each in payments(random.Random(1), 100)]
    with settled(SCORED, events_of(values)) as found:
        found.values = values
        yield found


def test_answers_are_the_training_rows_of_those_events(tmp_path, monkeypatch):
    for seed in seeds(12):
        with seeded(seed, "asked events") as rng:
            monkeypatch.setattr(key_in_order, "BUSY_ITEMS", rng.choice([1, 512]))
            unit = rng.choice(UNITS)
            pipeline, values = in_a_file(rng, unit)
            pipeline["serve"], grace = True, int(pipeline["time"]["grace"][:-2])
            values.sort(key=lambda value: value["ts"])
            window, newest = pipeline["windows"]["w0"], values[-1]["ts"]
            back = 0 if "max_events" in window or "panes" in window else grace
            times = sorted(newest + rng.randint(1 - back, 9 * unit) for _ in range(10))
            usable = [each for each in values if each["k"] is not None]
            labels = [json.loads(json.dumps(rng.choice(usable))) | {"ts": time} for time in times]
            labels = [x | {"j": None, "v": 1} for x in labels]  # which may be NaN, and so no JSON
            files = [
                write_lines(tmp_path / f"{n}.jsonl", x) for n, x in enumerate((values, labels))
            ]
            events = [Event(value, now=newest + 10**6) for value in values]
            with showing(pipeline), settled(pipeline, events) as servers:
                wanted, _ = replay(tmp_path, files[0], "--at", files[1], pipeline=pipeline)
                status, answer = ask(servers, *labels, number=rng.randrange(3))
                assert status == 200, answer
                for row, trained in zip(answer["rows"], wanted, strict=True):
                    names = [*pipeline["aggregates"], *pipeline.get("derive", ()), "as_of"]
                    own, other = ({name: x[name] for name in names} for x in (row, trained))
                    assert not differences(own, other), (own, other)


def count(servers, since, **same):
    return sum(x["ts"] > since and same.items() <= x.items() for x in servers.values)


@pytest.mark.parametrize("time", [{}, {"ts": None}, {"ts": 20}], ids=str)
def test_with_no_time_or_too_old_a_one_it_is_as_of_the_key(servers, time):
    _, answer = ask(servers, {"card": "a", "SHOP": "X", "amount": 30} | time)
    n, shop_n = count(servers, 195, card="a"), count(servers, 395, shop="x")
    (row,) = answer["rows"]
    assert list(row.values())[3:] == [495, 30, n, shop_n, 30 / shop_n, n / 2, 495]


def test_an_event_that_lacks_a_key_has_null_there_and_so_has_a_key_by_itself(servers):
    _, by_event = ask(servers, {"card": "a"}, {"card": "nobody", "shop": "nowhere"})
    _, by_key = answer_to(post(servers.ports[1], ["a"], name=servers.name))
    assert by_event["rows"][0] == by_key["rows"][0]
    assert [(row["n"] > 0, row["shop_n"]) for row in by_event["rows"]] == [(True, None), (False, 0)]


@pytest.mark.parametrize(
    ("event", "says"),
    [
        ({"shop": "x"}, "events[1]: card is missing"),
        ({"card": "a", "ts": "soon"}, "soon"),
        ([1], "events[1]: Expected `object`"),
        ({"card": "a", "$timestamp": 10**30}, "epoch milliseconds"),
    ],
)
def test_an_event_that_can_t_be_read_is_named(servers, event, says):
    status, answer = ask(servers, {"card": "a"}, event)
    assert status == 400
    assert says in answer["error"]


def test_a_failing_function_is_a_500_and_the_next_question_is_answered():
    pipeline = SIMPLE | {"enrich": enriched("fails")["enrich"], "serve": True}
    values = [{"card": "a", "ts": 1}, {"card": "a", "ts": 2}, {"card": "b", "ts": 3}]
    with settled(pipeline | {"time": SIMPLE["time"] | {"grace": "1m"}}, events_of(values)) as own:
        assert ask(own, {"card": "a"})[1]["rows"][0]["half"] == 1
    values.append({"card": "a", "ts": 3})
    with settled(pipeline | {"time": SIMPLE["time"] | {"grace": "1m"}}, events_of(values)) as own:
        status, answer = ask(own, {"card": "a"})
        assert (status, "raised ZeroDivisionError" in answer["error"]) == (500, True)
        assert {answer_to(post(port, ["a"], name=own.name))[0] for port in own.ports} == {500}
        assert ask(own, {"card": "b"})[1]["rows"][0]["half"] == 0.5
