"""Answers equal recomputation from the events taken so far, and asking changes no row."""

import itertools
import json
import math
import random

import pytest

from tests.engine.checks import FRESH_SKETCHES, UNITS, seeded, showing
from tests.engine.harness import Regrouped, local, plan_of
from tests.engine.random_events import random_steps, scatter, with_pauses
from tests.engine.random_features import FEATURES, featured_pipeline
from tests.engine.test_resizing import HOP, file
from tests.support.oracle import Event, assert_rows, recompute
from tests.support.oracle.answers import Asked
from tests.support.oracle.compare import differences
from tests.support.oracle.series import record_key
from tests.support.seeds import seeds
from worker.engine.answers import Answerer
from worker.engine.intake.asked_keys import KeyParser
from worker.pipeline.load import parse_pipeline
from worker.sliding import memos
from worker.windows import key_in_order, peek
from worker.windows.per_event import deferring


@pytest.fixture
def make_busy(monkeypatch):
    """For most seeds, a few events take the paths of a busy key."""

    def make(rng):
        monkeypatch.setattr(key_in_order, "BUSY_ITEMS", rng.choice([1, 1, 1, 512]))
        monkeypatch.setattr(peek, "MOST_LENT", rng.choice([-1, 4096]))
        monkeypatch.setattr(memos, "LEAF_BITS", rng.choice([0, 1]))
        monkeypatch.setattr(deferring, "FEW_WAITING", rng.choice([2, 4096]))
        monkeypatch.setattr(deferring, "SLICE_EVENTS", 2)

    return make


def ask(answerer, tasks, keys):
    parser = KeyParser(tasks[0].plan.pipeline)
    asked = [parser.parse(record_key(key)) for key in keys]
    answers = []
    for patience in itertools.count():  # the first tries are cut short
        if len(answers) == len(asked):
            return answers
        spent = itertools.chain([0] * patience, itertools.repeat(9)).__next__
        views = [task.open_to_questions() for task in tasks]
        answers += answerer.ask(views, asked[len(answers) :], 0, spent)


def check(asked, key, answer):
    _, as_of, rows = answer
    assert as_of == asked.as_of(key)
    for found, wanted in zip(map(json.loads, rows), asked.rows(key, as_of), strict=True):
        assert not differences(found, wanted), f"found {found}\nwanted {wanted}"


@pytest.mark.parametrize("feature", [each for each in FEATURES if each not in ("top", "rollup")])
def test_one_partition(feature, make_busy):
    for seed in seeds(10):
        with seeded(seed, f"asked {feature}") as rng:
            make_busy(random.Random(seed))
            unit = rng.choice(UNITS)
            pipeline = featured_pipeline(rng, feature, unit, regroups=False) | {"serve": True}
            exact = pipeline["sink"].get("emit") == "changes"
            if "rollup" in pipeline or "top" in pipeline["sink"]:
                continue
            with showing(pipeline):
                steps = random_steps(rng, unit, 100, exact=exact)
                if seed % 2 and not any(
                    x.every for x in plan_of(pipeline).pipeline.windows.values()
                ):
                    steps = with_pauses(rng, steps, unit)
                runner = local(pipeline, steps)
                answerer = Answerer(runner.plan)
                while runner.pending:
                    runner.advance(rng.randint(1, 8))
                    if rng.random() < 0.3:
                        asked = Asked(pipeline, {("", 0): runner.history}, FRESH_SKETCHES)
                        keys = asked.keys()[:4] if asked.watermark > -math.inf else []
                        keys += [tuple("nobody" for _ in key) for key in keys[:1]]
                        for key, answer in zip(
                            keys, ask(answerer, [runner.task], keys), strict=True
                        ):
                            check(asked, key, answer)
                    runner.fidget(rng, 0.05)
                runner.task.finish()
                runner.drain()
                assert_rows(runner.rows, recompute(pipeline, runner.history, ops=FRESH_SKETCHES))


@pytest.mark.parametrize("feature", ["rollup", "top", "lists"])
def test_regrouped(feature, make_busy):
    """The sources are at different times, so many of a key's events are still waiting."""
    for seed in seeds(8):
        with seeded(seed, f"asked regrouped {feature}") as rng:
            make_busy(random.Random(seed))
            unit = rng.choice(UNITS)
            pipeline = featured_pipeline(rng, feature, unit, regroups=True) | {"serve": True}
            pipeline["time"] |= {"grace": f"{9 * unit}ms", "late": "reject", "idle": "never"}
            steps = scatter(rng, random_steps(rng, unit, 80, exact=True, disorder=3))
            if any(each.get("at_once") for each in pipeline["windows"].values()):
                continue
            with showing(pipeline):
                group = Regrouped(pipeline, steps, targets=1)
                answerer = Answerer(group.receivers[0].task.plan)
                for _ in range(rng.randrange(20, 60)):
                    if group.busy:
                        group.step(rng, 5, 0.05)
                    if rng.random() < 0.2:  # which leaves memos for the answers below
                        some = Asked(pipeline, group.histories, FRESH_SKETCHES).keys()[:6]
                        ask(answerer, [group.receivers[0].task], some)
                group.settle()
                task = group.receivers[0].task
                watermark = -math.inf if task.watermark is None else task.watermark
                asked = Asked(pipeline, group.histories, FRESH_SKETCHES, watermark)
                keys = asked.keys()[:6] if task.watermark is not None else []
                paths = [pipeline["key"]] if pipeline["key"] == "k" else pipeline["key"]
                for kept, key in zip(pipeline.get("rollup", ()), keys[:], strict=False):
                    keys.append(
                        tuple(x if of in kept else None for of, x in zip(paths, key, strict=True))
                    )
                for key, answer in zip(keys, ask(answerer, [task], keys), strict=True):
                    check(asked, key, answer)


@pytest.mark.parametrize("feature", ["per-event", "lists", "readings", "revise"])
def test_asking_changes_no_bit_of_any_row(feature, make_busy):
    """Floats are rounded by how they are grouped, so the rows' queues must stay as they are."""
    for seed in seeds(4):
        rows = []
        for is_asked in (True, False):
            with seeded(seed, f"twins {feature}") as rng:
                make_busy(rng)
                unit = rng.choice(UNITS)
                pipeline = featured_pipeline(rng, feature, unit, regroups=False) | {"serve": True}
                if "rollup" in pipeline or "top" in pipeline["sink"]:
                    break
                runner = local(pipeline, random_steps(rng, unit, 150))
                answerer = Answerer(runner.plan)
                while runner.pending:
                    runner.advance(rng.randint(1, 8))
                    runner.commit()
                    if is_asked:
                        keys = Asked(pipeline, {("", 0): runner.history}, FRESH_SKETCHES).keys()
                        ask(answerer, [runner.task], keys[:2])
                    runner.fidget(rng, 0)
                rows.append(runner.rows)
        assert rows[:1] == rows[1:]


def test_an_incomplete_window_answers_with_nulls_and_not_with_too_little():
    runner = local(file(HOP))
    runner.feed([Event({"ts": t, "k": "a"}) for t in range(0, 60_000, 1000)], 10**6)
    runner.drain()
    runner.restart(plan_of(file(HOP | {"size": "50s"})))
    [(_, _, [row])] = ask(Answerer(runner.plan), [runner.task], [("a",)])
    assert json.loads(row)["n"] is None


@pytest.mark.parametrize(
    ("key", "given", "text"),
    [
        ("k", 42, "42"),
        ("k", "[1]", "[1]"),
        ([], "", ""),
        (["a", "b"], '[ "é", 7 ]', '["é","7"]'),
        (["a", "b"], ["x", True], '["x","true"]'),
        (["a", "b"], "x", None),
        (["a", "b"], ["x", None], None),
        ("k", None, None),
        ("k", {"a": 1}, None),
        ("k", "x" * 5000, None),
        ([], "x", None),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_key_is_spelled_as_a_rows_record_key(key, given, text):
    parser = KeyParser(parse_pipeline(file(HOP) | {"key": key}))
    if text is None:
        with pytest.raises(ValueError, match="key"):
            parser.parse(given)
    else:
        assert parser.parse(given).text == text
