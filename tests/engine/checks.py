"""What the property tests share: their seeds, and their comparisons with the oracle."""

import contextlib
import functools
import random
from collections import Counter

import pytest
import yaml

from tests.engine import harness
from tests.support.crowding import crowded
from tests.support.oracle.aggregates import OPS
from tests.support.oracle.rows import Expected
from worker import Distinct, Quantile
from worker.engine.tasks import checkpointer, in_parts, source_task
from worker.state import overflow
from worker.state.log import frames
from worker.state.log.log import StateLog
from worker.windows import view
from worker.windows.per_event import deferring
from worker.words import repeats

UNITS = (1, 10, 1000)


@contextlib.contextmanager
def seeded(seed, salt=""):
    """A generator for the seed. A failure inside says how to run that seed alone."""
    with pytest.MonkeyPatch.context() as patch:
        if seed % 3:
            _shrink_storage(random.Random(seed), patch)
        if seed % 4 == 1:
            crowd_out(random.Random(seed), patch)
        try:
            yield random.Random(f"{salt}{seed}")
        except Exception as error:
            error.add_note(f"To repeat it: TWOSTACK_SEEDS={seed}")
            raise


def crowd_out(rng, patch):
    """Almost every key of the plans that the harness makes is then on disk."""
    patch.setattr(harness, "new_overflow", lambda: crowded(rng))
    patch.setattr(overflow, "CREDIT_BYTES", rng.choice((0, 100)))
    patch.setattr(in_parts, "BUNDLE_BYTES", rng.choice((0, 1000)))
    patch.setattr(in_parts, "PARTS", rng.choice((2, in_parts.PARTS)))


def _shrink_storage(rng, patch):
    """Small state then does what only large state would: cache, snapshot slowly, split records."""
    patch.setattr(view, "FEW_PANES", rng.choice((0, 2)))
    patch.setattr(view, "FEW_EVENTS", rng.choice((0, 2)))
    patch.setattr(deferring, "FEW_WAITING", 0)
    patch.setattr(deferring, "SLICE_EVENTS", 2)
    patch.setattr(repeats, "MOST_TEXTS", 3)
    patch.setattr(source_task, "OPEN_PANES", rng.choice((2, source_task.OPEN_PANES)))
    patch.setattr(frames, "CHUNK_BYTES", rng.choice((100, 500, frames.CHUNK_BYTES)))
    patch.setattr(checkpointer, "SLICE_BYTES", rng.choice((1, 1, 500)))
    patch.setattr(checkpointer, "SEGMENT_BYTES", rng.choice((1, 300, checkpointer.SEGMENT_BYTES)))
    patch.setattr(StateLog, "is_bloated", lambda *_: rng.random() < 0.3)


@contextlib.contextmanager
def showing(pipeline):
    try:
        yield
    except Exception as error:
        error.add_note(yaml.safe_dump(pipeline, default_flow_style=None, sort_keys=False))
        raise


def _fold(monoid, values):
    partial = functools.reduce(monoid.combine, map(monoid.unit, values), monoid.empty())
    return monoid.finalize(partial)


def _distinct(values, spec):
    if spec.get("exact"):
        return len(set(values))
    return _fold(Distinct(precision=spec.get("precision", 12)), set(values))


def _quantile(values, spec):
    if spec.get("exact"):
        return OPS["quantile"](values, spec)
    return _fold(Quantile(q=spec["q"], accuracy=spec.get("accuracy", 0.01)), values)


# A sketch's error would hide one value too many or too few. It depends only on the values, so a
# sliding sketch must give exactly what a fresh one gives.
FRESH_SKETCHES = {"distinct": _distinct, "quantile": _quantile}


def assert_accounted_for(runners, expected: Expected, owners=(), receivers=()):
    """Dead letters and counts agree with the oracle's. Any `owners` judge all that is late.

    The `receivers` judge some of it: what a source brings that has been quiet.
    """
    if expected.is_open:
        return
    for runner, partition in zip(runners, expected.partitions.values(), strict=True):
        runner.collect()
        counts = runner.counts
        letters = [dead for dead in partition.dead_letters if not (owners and dead[1] == "late")]
        assert [(dead.offset, dead.reason) for dead in runner.dead_letters] == letters
        assert +counts.dead_letters == Counter(reason for _, reason in letters)
        assert counts.records == sum(hasattr(step, "value") for step in runner.history)
        assert (counts.skipped, counts.filtered) == (partition.skipped, partition.filtered)
    counts = [each.counts for each in (*runners, *receivers)]
    unusable = sum((each.unusable for each in counts), Counter())
    # The oracle counts for aggregates. An expression's counts go by its place, which has a dot.
    unusable = Counter({name: count for name, count in unusable.items() if "." not in name})
    assert not expected.count("unusable") - unusable
    # A restart may forget a lost step, or count it again.
    assert (unusable - expected.count("unusable")).keys() <= expected.lost_steps.keys()
    if owners and any(partition.undecided for partition in expected.partitions.values()):
        return
    assert not any(owner.dead_letters for owner in owners)
    late = expected.count("late") + expected.count("clamped") + expected.late_at_once
    stragglers = expected.count("stragglers") + expected.overtaken
    for name, window in partition.windows.items():
        is_known = all(rows is not None for (of, _), rows in expected.series.items() if of == name)
        if is_known or not window.at_once:
            assert sum(each.late[name] for each in counts) == late[name]
        if is_known and not window.stepped:
            assert sum(each.stragglers[name] for each in counts) == stragglers[name]
