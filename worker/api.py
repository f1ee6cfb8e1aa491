"""Runs a pipeline over events in memory, so that it can be tested with no broker."""

import json
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from typing import Any
from uuid import UUID

from worker.errors import ConfigError
from worker.files.replayer import Replayer
from worker.pipeline.load import load_pipeline, parse_pipeline
from worker.pipeline.model import RECORD_KEY, Pipeline

Event = Mapping[str, Any]

_EVENTS_AT_ONCE = 1_000


@dataclass(frozen=True)
class Result:
    rows: list[dict[str, Any]] = field(default_factory=list)
    # Each has the reason, the detail, the event's index from 0, and the event.
    dead_letters: list[dict[str, Any]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def replay(
    pipeline: str | os.PathLike[str] | Mapping[str, Any],
    events: Iterable[Event],
    *,
    key_field: str | None = None,
    time_field: str | None = None,
    clock: Callable[[], float] = time.time,
) -> Result:
    """What `twostack replay` gives for these events, in this order.

    `pipeline` is a file's path, or the same settings as a dict. `key_field` and `time_field` stand
    in for a record's key and timestamp. `clock` gives the wall clock, in seconds since the epoch.
    """
    loaded = parse_pipeline(pipeline) if isinstance(pipeline, Mapping) else load_pipeline(pipeline)
    _check_stand_ins(loaded, key_field, time_field)
    given, result = list(events), Result()
    replayer = Replayer(
        loaded,
        _json_lines(given),
        "events.jsonl",
        key_field=key_field,
        time_field=time_field,
        note=result.warnings.append,
        clock=clock,
    )
    for rows, letters, counts in replayer.steps():
        result.rows.extend(json.loads(row) for _, row in rows)
        result.warnings.extend(counts.warnings)
        result.dead_letters.extend(
            {
                "reason": letter.reason,
                "detail": letter.detail,
                "index": letter.offset - 1,
                "event": given[letter.offset - 1],
            }
            for letter in letters
        )
    return result


def _check_stand_ins(pipeline: Pipeline, key_field: str | None, time_field: str | None) -> None:
    if RECORD_KEY in pipeline.key and key_field is None:
        raise ConfigError(f"The pipeline's key is {RECORD_KEY}: name its stand-in with key_field.")
    if pipeline.time.field is None and time_field is None:
        raise ConfigError("The pipeline has no time.field: name its stand-in with time_field.")


def _json_lines(events: list[Event]) -> Iterator[bytes]:
    for index, event in enumerate(events):
        if not isinstance(event, Mapping):
            raise TypeError(f"event {index} is a {type(event).__name__}, and must be a dict")
    for start in range(0, len(events) or 1, _EVENTS_AT_ONCE):
        batch = events[start : start + _EVENTS_AT_ONCE]
        yield "".join(json.dumps(event, default=_as_json) + "\n" for event in batch).encode()


def _as_json(value: object) -> object:
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Decimal | UUID):
        return str(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"an event holds a {type(value).__name__}, which JSON can't")
