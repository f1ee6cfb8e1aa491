"""What a pipeline makes of a few real records, in words for `validate --connect`."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from worker.base.errors import Pending, TwostackError
from worker.base.hints import WHAT_A_REBUILD_LOSES, many
from worker.base.values import shown
from worker.engine.advice.missed_rows import cure
from worker.engine.messages import Counts, DeadLetter, Place
from worker.engine.plan.plan import Plan
from worker.engine.records import Record
from worker.engine.tasks.source_task import Local
from worker.pipeline.model import Pipeline

Sample = Mapping[Place, Sequence[Record]]

# Closing a long window of short steps makes a great many rows, and the first few tell enough.
_STEPS, _ROWS_A_STEP = 10, 100
_ROW_WIDTH = 400
# For a slow Schema Registry. One that is down, or a schema that can't be used, is told at once.
_WAITS, _WAIT_SECONDS = 300, 0.1


def try_sample(
    pipeline: Pipeline, sample: Sample, now: int, tables: Mapping[str, dict[str, Any]] | None = None
) -> Iterator[str]:
    """Findings, a line each. Raises TwostackError if all the records are dead letters."""
    # Without `when`, there is a row to show even for an alert that does not fire.
    sink = replace(pipeline.sink, when=None, emit="all", key=None)
    # Patience would hold the watermark back over all of so short a sample, and hide its disorder.
    timing = replace(pipeline.time, patience=0)
    plan = Plan(replace(pipeline, sink=sink, time=timing), tables=tables)
    plan.advice.take()  # what the file alone shows has been said
    counts, row = Counts(), None
    homes: dict[str, list[Place]] = {}
    letters: dict[str, DeadLetter] = {}
    tasks = [Local(plan, *place, now, durable=False) for place in sample]
    for task, (place, records) in zip(tasks, sample.items(), strict=True):
        task.source.trace = partial(_note_home, homes, place)
        _feed(task, list(records), now)
    for task in tasks:
        task.finish()
        rows = [value for _ in range(_STEPS) for _, value in task.rows(_ROWS_A_STEP)]
        row = row or next(iter(rows), None)
        counts.add(task.take_counts())
        for letter in task.take_dead_letters():
            letters.setdefault(letter.reason, letter)

    dead = counts.dead_letters.total()
    counted = counts.admitted - counts.duplicates
    events = " events" * pipeline.source.is_reshaped
    tried = many(counts.records, "record")
    yield f"tried the newest {tried}: {counted:,}{events} counted in a window"
    yield from _losses(pipeline, counts, letters)
    yield from (f"warning: {warning}" for warning in counts.warnings)
    split = next((key for key, places in homes.items() if len(places) > 1), None)
    if split is not None and not pipeline.regroups:
        yield f"warning: {split_key_warning(split, *homes[split][:2])}"
    if row:
        text = row.decode()
        yield f"a row from part of them: {text[:_ROW_WIDTH]}{'...' * (len(text) > _ROW_WIDTH)}"
    if dead and not counted:
        raise TwostackError("The pipeline can use none of the newest records.")


def first_time(plan: Plan, place: Place, records: Sequence[Record], now: int) -> int | None:
    """That of the first of them that gives an event."""
    task, times = Local(plan, *place, now, durable=False), []
    task.source.trace = lambda key, record, time, *_: times.append(time)
    _feed(task, list(records), now)
    return next(iter(times), None)


def _feed(task: Local, records: list[Record], now: int) -> None:
    for _ in range(_WAITS):
        try:
            return task.feed(records, now)
        except Pending:
            records = [record for record in records if record.offset >= task.offset]
            time.sleep(_WAIT_SECONDS)
    return task.feed(records, now)


def _losses(pipeline: Pipeline, counts: Counts, letters: Mapping[str, DeadLetter]) -> Iterator[str]:
    if counts.skipped:
        yield f"tombstones or blank: {counts.skipped:,}"
    yield from (f"{why}: {count:,}" for why, count in counts.dropped(pipeline).items() if count)
    yield from (f"{what}: {count:,}" for what, count in counts.early_in_words().items())
    for reason, number in counts.dead_letters.most_common():
        first = letters[reason]
        yield (
            f"warning: dead letters ({reason}): {number:,}, like offset {first.offset} "
            f"of {first.topic} partition {first.partition}: {first.detail}"
        )
    if counts.late.total() or counts.stragglers.total():
        fate = "are late for a window" if counts.late.total() else "miss some of their rows"
        yield f"warning: some {fate}. {cure(pipeline, counts)}"


def split_key_warning(key: str, one: Place, other: Place) -> str:
    """A pipeline that does not regroup counts on each key having one partition."""
    return (
        f"the key {shown(key)} is in {one[0]} partition {one[1]} and in {other[0]} partition"
        f" {other[1]}, and each writes its own rows for it,"
        " from part of its events. To regroup, remove any source.partitioned_by_key, and run"
        f" `twostack rebuild` if the pipeline is deployed. {WHAT_A_REBUILD_LOSES}"
    )


def _note_home(homes: dict[str, list[Place]], place: Place, key: str, *_: Any) -> None:
    if place not in homes.setdefault(key, []):
        homes[key].append(place)
