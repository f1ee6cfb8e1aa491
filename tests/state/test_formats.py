"""State and shuffle records of every released format open, and the work goes on from them."""

import pytest

from tests.state import sample
from tests.state.common import NOW, drain, records, restored, shipped
from tests.support.oracle import assert_rows, recompute, recompute_regrouped
from worker.engine.tasks import Local, Receiver, Sender

formats = pytest.mark.parametrize(("version", "dedupe"), sample.FIXTURES)
REST = records(sample.EVENTS[sample.HALF :], sample.HALF)


@formats
def test_one_partition(version, dedupe):
    stored = sample.read_fixture(version, dedupe)["local"]
    task = restored(Local(sample.plan(False, dedupe), "in", 0, NOW), stored["state"])
    assert (task.offset, task.rows_due) == (sample.HALF, True)
    task.feed(REST, NOW)
    task.finish()
    assert_rows(
        stored["rows"] + drain(task), recompute(sample.pipeline(False, dedupe), sample.EVENTS)
    )


@formats
def test_regrouped(version, dedupe):
    stored, plan = sample.read_fixture(version, dedupe)["regrouped"], sample.plan(True, dedupe)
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
    assert_rows(
        rows, recompute_regrouped(sample.pipeline(True, dedupe), {("in", 0): sample.EVENTS})
    )
