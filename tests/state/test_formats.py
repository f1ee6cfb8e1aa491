"""State and shuffle records of every released format open, and the work goes on from them."""

import json
from functools import partial

import pytest

from tests.state import quiet_sample, sample
from tests.state.common import NOW, Log, drain, records, restored, shipped
from tests.support.oracle import Late, assert_rows, recompute, recompute_regrouped
from worker.engine.entry import Local, Receiver, Sender
from worker.state.log.head import decode_head, encode_head

formats = pytest.mark.parametrize(("version", "variant"), sample.FIXTURES)
REST = records(sample.EVENTS[sample.HALF :], sample.HALF)


def expected_of(version, outcome):
    """Each half of the events is judged by the rules of the worker that read it."""
    first, rest = sample.EVENTS[: sample.HALF], sample.EVENTS[sample.HALF :]
    if version > 2:
        return outcome(sample.EVENTS)
    expected = outcome([Late("reject"), *first, Late("keep"), *rest])
    # `at_once` moved old events forward, as it now does under `clamp` alone.
    others = {"at_once": outcome([Late("clamp"), *first, Late("keep"), *rest])}
    if version == 1:  # every event behind the watermark was left out of sessions
        (partition,) = expected.partitions.values()
        pairs = zip(first, partition.watermarks[1:], strict=False)
        others["session"] = outcome([each for each, mark in pairs if each["ts"] >= mark] + rest)
    for window, own in others.items():
        expected.series |= {name: rows for name, rows in own.series.items() if name[0] == window}
    return expected


@formats
def test_one_partition(version, variant):
    stored = sample.read_fixture(version, variant)["local"]
    task = restored(Local(sample.plan(False, variant), "in", 0, NOW), stored["state"])
    assert task.offset == sample.HALF
    assert task.rows_due or variant != "plain"
    task.feed(REST, NOW)
    task.finish()
    outcome = partial(recompute, sample.pipeline(False, variant))
    assert_rows(stored["rows"] + drain(task), expected_of(version, outcome))


@formats
def test_regrouped(version, variant):
    stored, plan = sample.read_fixture(version, variant)["regrouped"], sample.plan(True, variant)
    sender = restored(Sender(plan, "in", 0, NOW), stored["state"])
    sender.feed(REST, NOW)
    sender.finish()
    for target, value in shipped(sender, sender.checkpoint(), sample.TARGETS):
        stored["shuffle"][target].append(value)
    rows = stored["rows"]
    for target, sent in enumerate(stored["shuffle"]):
        receiver = restored(Receiver(plan, "sample.shuffle", target, NOW), stored["state"])
        receiver.feed(records(sent, 0)[receiver.offset :], NOW)
        rows += drain(receiver)

    def outcome(events):
        return recompute_regrouped(sample.pipeline(True, variant), {("in", 0): events})

    assert_rows(rows, expected_of(version, outcome))


def test_a_revision_that_format_2_had_in_hand_is_finished_even_after_a_restart():
    log, plan = (
        Log(sample.read_fixture(2, "revise")["local"]["state"]),
        sample.plan(False, "revise"),
    )

    def revised():
        rows = map(json.loads, drain(restored(Local(plan, "in", 0, NOW), log)))
        return {(row["window"], row.get("k"), row["window_end"]) for row in rows if row["revised"]}

    others, head = revised(), decode_head(log[b"head/in/0"])
    progress = next(x.progress for x in head.windows.values() if x.outline.name == "hopping")
    passed = progress[0]
    progress[3:] = "key 2", passed - 1000
    log[b"head/in/0"] = b"\2" + encode_head(head)[1:]
    owed = {("hopping", "key 2", passed - 1000), ("hopping", "key 2", passed)}
    assert revised() - others == owed
    log.commit(restored(Local(plan, "in", 0, NOW), log))
    assert revised() - others == owed


@pytest.mark.parametrize(("version", "variant"), sample.QUIET_FIXTURES)
def test_rows_that_the_clock_wrote(version, variant):
    world = quiet_sample.resumed(variant, sample.read_fixture(version, variant))
    world.run(20_000)
    assert world.sources[0].task.watermark == world.sent[-1]["ts"] - 5000, "the leap was kept"
    quiet_sample.ship(world, range(52, 90))
    if variant == "quiet-session":  # the clock has closed each key's first
        world.finish()
        assert sorted(row["n"] for _, row in world.rows) == [7, 8, 29, 31]
    else:
        world.assert_exact()
