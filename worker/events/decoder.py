"""What every input format offers the engine."""

import json
from collections.abc import Sequence
from typing import Any, Protocol

from worker.base.errors import Rejected
from worker.base.values import shown
from worker.events.scanning.scanner import Scanner
from worker.words.array import Words

# A record's headers, in order. A name may come more than once.
Headers = Sequence[tuple[str, bytes | None]] | None
UNREADABLE_NAME = "\ufffd"  # of a header, in place of one that is not UTF-8


class Decoder(Protocol):
    def decode(self, value: bytes) -> tuple[Any, ...]:
        """The wanted fields in order, as JSON values; None where one is missing or null.

        Raises Rejected for a bad record, and Unavailable while its schema can't be had.
        """

    def scanner(self, fields: Words) -> Scanner | None:
        """A faster way to the same values, if the format has one. It writes them into `fields`."""

    def tree(self, value: bytes) -> Any:
        """The record as a JSON value, cut down to the wanted fields, also inside arrays."""

    def key(self, key: bytes) -> str:
        """The text of a record's key. Raises Unavailable while its schema can't be had."""

    def paths(self, value: bytes) -> list[str]:
        """The dotted paths that a record holds; none if it can't be decoded."""


def key_text(key: bytes) -> str:
    try:
        return key.decode()
    except UnicodeDecodeError:
        return "0x" + key.hex()


def header_name(name: bytes) -> str:
    try:
        return name.decode()
    except UnicodeDecodeError:
        return UNREADABLE_NAME


def not_an_object(value: Any) -> Rejected:
    if type(value) is list:
        problem = "an array, not an object. For an event from each element, set"
        return Rejected("undecodable", f"the record is {problem} source.explode: $value")
    if type(value) is str and value.startswith("{"):
        return Rejected(
            "undecodable",
            "the record is a string that holds JSON, not an object. It was encoded twice:"
            " add fields: {event: 'parse_json($value)'}, and read its fields as event.NAME",
        )
    return Rejected("undecodable", f"not a JSON object: {shown(json.dumps(value)[:40])}")
