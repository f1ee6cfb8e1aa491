"""Runs a pipeline over events in memory or in files, with no broker."""

import json
import os
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from worker.base.errors import ConfigError
from worker.base.hints import quoted, suggest
from worker.base.values import as_text
from worker.engine.messages import DeadLetter
from worker.events.shaping.transform import as_json
from worker.memory.limit import parse_size
from worker.pipeline.load import load_pipeline, parse_pipeline
from worker.pipeline.model import WHOLE_VALUE, Pipeline
from worker.replaying.formats.inputs import Input, inputs_at
from worker.replaying.history import History, NothingUsable
from worker.replaying.options import ReplayOptions
from worker.replaying.report import Losses
from worker.replaying.result import Result
from worker.replaying.tables import Entries, TableFiles

PipelineFile = str | os.PathLike[str] | Mapping[str, Any]
Tables = Mapping[str, Mapping[Any, Any]]


def replay(
    pipeline: PipelineFile,
    events: Any,
    *,
    at: Any = None,
    sort: bool | None = None,
    label_time: str | None = None,
    arrival_field: str | None = None,
    inclusive: bool = False,
    key_field: str | None = None,
    time_field: str | None = None,
    tables: Tables | None = None,
    max_memory: str | None = None,
    state_dir: str | os.PathLike[str] | None = None,
    clock: Callable[[], float] = time.time,
) -> Result:
    """What `twostack replay` gives, with the options of these names.

    `pipeline` is a file's path, or the same settings as a dict. `events` and `at` are each a table
    with `__arrow_c_stream__`, such as a DataFrame; paths; or an iterable of dicts. `events` may
    also be a dict of those, by topic. Only an iterable of dicts is taken in order, unless `sort`
    says otherwise. `clock` gives the wall clock, in seconds since the epoch. Without `max_memory`,
    all state stays in memory.
    """
    loaded = pipeline_of(pipeline)
    by_topic = events if isinstance(events, Mapping) else {None: events}
    given = [
        x for topic, own in by_topic.items() for x in _inputs(loaded, own, topic or "events", topic)
    ]
    labels = [] if at is None else _inputs(loaded, at, "at")
    is_by_hand = not labels and all(type(each.table) is list for each in given)
    options = ReplayOptions(
        *(given, labels, key_field, time_field, label_time, arrival_field, inclusive),
        sort=not is_by_hand if sort is None else sort,
        packs_rows=True,
        max_memory=parse_size(max_memory) if max_memory else None,
        state_dir=Path(state_dir) if state_dir else None,
        from_python=True,
    )
    options.check(loaded)
    notes: list[str] = []
    history = History(
        loaded, options, entries_of(loaded, tables, notes.append), notes.append, clock
    )
    pieces, losses = [], Losses()
    dead_letters: list[Any] = []
    try:
        for is_label, step in history.steps():
            pieces.append(step.rows)
            notes += step.counts.warnings
            losses.add(is_label, step.counts, step.letters)
            dead_letters += (
                _entry(x, labels if is_label else given, is_label) for x in step.letters
            )
    except NothingUsable as error:
        if not is_by_hand:
            raise NothingUsable("\n".join([str(error), *losses.lines()])) from None
    result = Result(history.sheet(), pieces, dead_letters, list(dict.fromkeys(notes)))
    if not is_by_hand and (lines := [*losses.lines(), *result.warnings]):
        warnings.warn("\n".join(lines), stacklevel=2)  # since a table shows neither
    return result


def pipeline_of(pipeline: PipelineFile) -> Pipeline:
    return parse_pipeline(pipeline) if isinstance(pipeline, Mapping) else load_pipeline(pipeline)


def entries_of(
    pipeline: Pipeline, tables: Tables | None, note: Callable[[str], None]
) -> dict[str, Entries]:
    tables = tables or {}
    for name in tables.keys() - pipeline.tables.keys():
        fix = suggest(name, pipeline.tables) if pipeline.tables else "Leave out tables."
        raise ConfigError(f"The pipeline has no table {quoted(name)}. {fix}")
    for name, table in pipeline.tables.items():
        if table.topic and name not in tables:
            fix = f"give its entries with tables={{{quoted(name)}: {{...}}}}"
            raise ConfigError(f"The table {quoted(name)} is a topic: {fix}.")
    return TableFiles(pipeline, note).own(but=tables) | {
        name: json.loads(json.dumps({as_text(k): v for k, v in own.items()}, default=as_json))
        for name, own in tables.items()
    }


def _inputs(pipeline: Pipeline, given: Any, name: str, topic: str | None = None) -> list[Input]:
    if hasattr(given, "__arrow_c_stream__"):
        return [Input(name, topic, given)]
    if isinstance(given, str | os.PathLike):
        return inputs_at(os.fspath(given), topic)
    if hasattr(given, "columns"):  # going through it would give the names of those
        raise TypeError(
            f"{name} is a {type(given).__name__} with no __arrow_c_stream__. Collect it into a"
            " table, upgrade its library, or use replay_on_spark."
        )
    listed = list(given)
    # Where an event may be a text, only a Path is a path.
    source = pipeline.source
    takes_texts = source.format == "text" or source.is_reshaped or WHOLE_VALUE in pipeline.facts()
    kinds = os.PathLike if takes_texts else str | os.PathLike
    if listed and all(isinstance(each, kinds) and not _is_json(each) for each in listed):
        return [each for path in listed for each in inputs_at(os.fspath(path), topic)]
    return [Input(name, topic, listed)]


def _is_json(text: Any) -> bool:
    return isinstance(text, str) and text.startswith("{")


def _entry(letter: DeadLetter, inputs: Sequence[Input], is_label: bool) -> dict[str, Any]:
    source = next((each for each in inputs if each.name == letter.topic), inputs[0])
    event: Any = (letter.value or b"").decode(errors="backslashreplace")
    if type(source.table) is list:
        event = source.table[letter.offset - 1]
    elif source.table is not None:
        event = json.loads(event)
    extras = {
        "elements": list(letter.elements),
        "file": source.name if source.table is None else None,
        "topic": source.topic,
        "is_label": is_label,
    }
    own = {"reason": letter.reason, "detail": letter.detail, "index": letter.offset - 1}
    return own | {"event": event} | {name: value for name, value in extras.items() if value}
