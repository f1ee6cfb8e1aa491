"""A file has only values, so their fields stand in for a record's key, timestamp and headers."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from worker.base.errors import Rejected
from worker.base.time_bounds import NEVER, YEARS_2000_TO_2100
from worker.base.values import literal
from worker.engine.records import Record, Records
from worker.events.decoder import Headers
from worker.events.time_reader import TimeReader
from worker.events.unlikely_times import mistaken_time
from worker.expressions.facts import HEADERS, RECORD_KEY, TIMESTAMP
from worker.expressions.operators import text_of
from worker.pipeline.model import Pipeline, Time
from worker.replaying.formats.roles import roles_in
from worker.replaying.formats.source import RecordSource
from worker.replaying.formats.text import Notify

_NO_TIMESTAMP = "Such records have no timestamp."

_Decode = Callable[[bytes], tuple[Any, ...]]


class TimestampReader:
    """Reads what stands in for a record's timestamp: as the pipeline's times, or as any other."""

    def __init__(self, time: Time) -> None:
        self._time = time
        self._own, self._usual = (
            TimeReader(time),
            TimeReader(replace(time, unit="auto", format=None)),
        )
        self.scanner = self._own.scanner
        self.previous = NEVER  # the last timestamp in the file

    def read(self, value: Any) -> int:
        try:
            time = self._own.read(value, self.previous)
        except Rejected:
            time = self._usual.read(value, self.previous)
        else:
            if time not in YEARS_2000_TO_2100:
                self._check_count(value)
        self.previous = time
        return time

    def _check_count(self, value: Any) -> None:
        """Refuses a spreadsheet's serial date and the like, as `millis` does."""
        problem, is_unusable = mistaken_time(self._time, value, "TIME") or ("", False)
        if is_unusable:
            raise Rejected("bad_time", f"in {literal(self._time.field or '')}, {problem}.")


class StandIns:
    def __init__(
        self, pipeline: Pipeline, key_field: str | None, time_field: str | None, note: Notify
    ) -> None:
        facts = pipeline.facts()
        if RECORD_KEY not in facts and key_field is not None:
            note("--key-field has no effect, as the pipeline does not read $key.")
            key_field = None
        for fact, field, option in (RECORD_KEY, key_field, "key"), (TIMESTAMP, time_field, "time"):
            if fact in facts and field is None:
                note(f"{fact} is null in a file, unless --{option}-field names a stand-in.")
        if pipeline.time.field in (None, time_field) and TIMESTAMP not in facts:
            # An event's time and its record's timestamp are then one and the same.
            pipeline = replace(pipeline, time=replace(pipeline.time, field=time_field))
            time_field = None
        self.pipeline, self._key_field, self._time_field = pipeline, key_field, time_field
        self.required = [field for field in (time_field, key_field) if field]
        self._header_fields = sorted(fact for fact in facts if fact.startswith(HEADERS))
        self._times = TimestampReader(replace(pipeline.time, field=time_field))
        self._note, self._has_noted_time = note, False

    def record_maker(self, source: RecordSource) -> Callable[[Sequence[int], list[bytes]], Records]:
        """What it gives takes lines' numbers and their values. A record's offset is its line."""
        time_field, headers = self._time_field, self._header_fields
        self._times.previous = NEVER
        if not (self.required or headers):
            return Records.of_values
        own = {"identifiers": [self._key_field or "", *headers], "times": [time_field or ""]}
        roles = replace(roles_in(self.pipeline), **own)  # type: ignore[arg-type]
        key, time, header = (
            source.decoder(roles, fields).decode if any(fields) else None
            for fields in ([self._key_field or ""], [time_field or ""], headers)
        )

        def make(lines: Sequence[int], values: list[bytes]) -> Records:
            def each(read: Callable[[tuple[Any, ...]], Any], decode: _Decode | None) -> list[Any]:
                if decode is None:
                    return [None] * len(values)
                return [_read(read, decode, value) for value in values]

            keys, times = each(_key, key), each(self._time, time)
            return Records(map(Record, values, keys, times, lines, each(self._headers, header)))

        return make

    def _time(self, found: tuple[Any, ...]) -> int | None:
        try:
            return None if found[0] is None else self._times.read(found[0])
        except Rejected as problem:
            if not self._has_noted_time:
                self._note(f"--time-field: {problem.detail.rstrip('.')}. {_NO_TIMESTAMP}")
            self._has_noted_time = True
            return None

    def _headers(self, found: tuple[Any, ...]) -> Headers:
        headers = {}
        for field, value in zip(self._header_fields, found, strict=True):
            if field != HEADERS:
                headers[field.removeprefix(f"{HEADERS}.")] = value
            elif type(value) is dict:
                headers |= value
        return [(name, _key((value,))) for name, value in headers.items() if value is not None]


def _read(read: Callable[[tuple[Any, ...]], Any], decode: _Decode, value: bytes) -> Any:
    """The engine gives the reason why a record can't be read."""
    try:
        return read(decode(value)) if value else None
    except Rejected:
        return None


def _key(found: tuple[Any, ...]) -> bytes | None:
    text = text_of(found[0])
    return None if text is None else text.encode()
