"""Runs a pipeline over events in memory, so that it can be tested with no broker."""

import json
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

from worker.base.errors import ConfigError
from worker.base.hints import quoted, suggest
from worker.base.values import as_text
from worker.events.decoder import Decoder
from worker.events.shaping.transform import as_json
from worker.pipeline.load import load_pipeline, parse_pipeline
from worker.pipeline.model import RECORD_KEY, Pipeline
from worker.replaying.feeding import from_files
from worker.replaying.formats.csv_roles import Roles
from worker.replaying.formats.reading import RecordKind, line_decoder
from worker.replaying.formats.text import NumberedRecords
from worker.replaying.replayer import Replayer, plan_for
from worker.replaying.stand_ins import StandIns
from worker.replaying.tables import Entries, TableFiles

_EVENTS_AT_ONCE = 1_000


@dataclass(frozen=True)
class Result:
    rows: list[dict[str, Any]] = field(default_factory=list)
    # Each has the reason, the detail, the event's index from 0, and the event.
    dead_letters: list[dict[str, Any]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def replay(
    pipeline: str | os.PathLike[str] | Mapping[str, Any],
    events: Iterable[Any],
    *,
    key_field: str | None = None,
    time_field: str | None = None,
    tables: Mapping[str, Mapping[Any, Any]] | None = None,
    clock: Callable[[], float] = time.time,
) -> Result:
    """What `twostack replay --no-sort` gives for these events, in this order.

    `pipeline` is a file's path, or the same settings as a dict. `key_field` and `time_field` stand
    in for a record's key and timestamp, and `tables` for the entries of lookup tables.
    `clock` gives the wall clock, in seconds since the epoch.
    """
    loaded = parse_pipeline(pipeline) if isinstance(pipeline, Mapping) else load_pipeline(pipeline)
    _check_stand_ins(loaded, key_field, time_field)
    given, result = list(events), Result()
    entries = TableFiles(loaded, result.warnings.append).own(but=tables or ())
    entries |= _given_tables(loaded, tables or {})
    stand_ins = StandIns(loaded, key_field, time_field, result.warnings.append)
    chunks = from_files(
        stand_ins, [("", lambda _, kind: nullcontext(_GivenEvents(given, kind)))], entries
    )
    replayer = Replayer(plan_for(stand_ins.pipeline, entries), clock)
    for rows, letters, counts, *_ in replayer.steps(chunks):
        result.rows.extend(map(json.loads, rows))
        result.warnings.extend(counts.warnings)
        result.dead_letters.extend(
            {
                "reason": letter.reason,
                "detail": letter.detail,
                "index": letter.offset - 1,
                "event": given[letter.offset - 1],
                **({"elements": list(letter.elements)} if letter.elements else {}),
            }
            for letter in letters
        )
    return result


def _check_stand_ins(pipeline: Pipeline, key_field: str | None, time_field: str | None) -> None:
    if RECORD_KEY in pipeline.key and key_field is None:
        raise ConfigError(f"The pipeline's key is {RECORD_KEY}: name its stand-in with key_field.")
    if pipeline.time.field is None and time_field is None:
        raise ConfigError("The pipeline has no time.field: name its stand-in with time_field.")


def _given_tables(
    pipeline: Pipeline, tables: Mapping[str, Mapping[Any, Any]]
) -> dict[str, Entries]:
    for name in tables.keys() - pipeline.tables.keys():
        fix = suggest(name, pipeline.tables) if pipeline.tables else "Leave out tables."
        raise ConfigError(f"The pipeline has no table {quoted(name)}. {fix}")
    for name, table in pipeline.tables.items():
        if table.topic and name not in tables:
            fix = f"give its entries with tables={{{quoted(name)}: {{...}}}}"
            raise ConfigError(f"The table {quoted(name)} is a topic: {fix}.")
    return {
        name: json.loads(json.dumps({as_text(k): v for k, v in own.items()}, default=as_json))
        for name, own in tables.items()
    }


class _GivenEvents:
    """Events in memory, as the records of a file."""

    def __init__(self, events: list[Any], kind: RecordKind) -> None:
        self._events, self._kind = events, kind
        wanted, name = {"objects": (Mapping, "a dict"), "text": (str, "a str")}.get(
            kind, (object, "")
        )
        for index, event in enumerate(events):
            if event is not None and not isinstance(event, wanted):
                raise TypeError(f"event {index} is a {type(event).__name__}, and must be {name}")

    def progress(self) -> float | None:
        return None

    def require(self, fields: Sequence[str]) -> None:
        """An event that lacks one becomes a dead letter."""

    def decoder(self, roles: Roles, fields: Sequence[str]) -> Decoder:
        return line_decoder(self._kind, fields)

    def batches(self) -> Iterator[NumberedRecords]:
        for start in range(0, len(self._events), _EVENTS_AT_ONCE):
            batch = self._events[start : start + _EVENTS_AT_ONCE]
            yield range(start + 1, start + 1 + len(batch)), list(map(self._encode, batch))

    def _encode(self, event: Any) -> bytes:
        if event is None:
            return b""
        text: str = event if self._kind == "text" else json.dumps(event, default=as_json)
        return text.encode(errors="backslashreplace")
