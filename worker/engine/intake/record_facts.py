"""Reads the facts of a record that a pipeline's expressions name."""

from collections.abc import Callable
from functools import partial
from typing import Any

from worker.engine.messages import Place
from worker.engine.records import Record
from worker.events.decoder import key_text
from worker.expressions.facts import HEADERS, RECORD_KEY, TIMESTAMP, header_in

FactReader = Callable[[Record], Any]


def fact_reader(name: str, place: Place, record_key: FactReader) -> FactReader:
    if (header := header_in(name)) is not None:
        return partial(_header, header)
    readers: dict[str, FactReader] = {
        RECORD_KEY: record_key,
        "$topic": lambda record: place[0],
        "$partition": lambda record: place[1],
        "$offset": lambda record: record.offset,
        TIMESTAMP: Record.timestamp,
        HEADERS: all_headers,
    }
    return readers[name]


def all_headers(record: Record) -> dict[str, str | None]:
    """Of those with one name, the last counts."""
    headers = record.headers() or ()
    return {name: None if value is None else key_text(value) for name, value in headers}


def _header(wanted: str, record: Record) -> str | None:
    for name, value in reversed(record.headers() or ()):
        if name == wanted:
            return None if value is None else key_text(value)
    return None
