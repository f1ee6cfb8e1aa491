"""Reads a dump by `kcat -J`: a line for each record, with its place, timestamp, key and headers."""

import json
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from worker.engine.messages import Place
from worker.engine.records import Record
from worker.events.decoder import header_name
from worker.replaying.formats.stream import InputStream, UnsuitedFile
from worker.replaying.formats.text import Notify, lines_in

_HOW = "Dump a topic with: kcat -b BROKER -C -t TOPIC -e -J"


def kcat_records(
    stream: InputStream, topics: Sequence[str], note: Notify
) -> Iterator[tuple[Place, list[int], list[Record]]]:
    """Runs of one partition's records, with their lines."""
    for numbers, lines in lines_in(stream.chunks()):
        # kcat's own remarks start with a per cent sign, and get in with 2>&1.
        pairs = zip(numbers, lines, strict=True)
        found = [(n, *_read(n, line)) for n, line in pairs if line.strip() and line[:1] != b"%"]
        for (topic, partition), run in groupby(found, key=lambda each: each[1]):
            if topic not in topics:
                note(f"The dump has the topic {topic}, which is read as {topics[0]}.")
            own, _, records = map(list, zip(*run, strict=True))
            yield (topic if topic in topics else topics[0], partition), own, records


def _read(number: int, line: bytes) -> tuple[Place, Record]:
    try:
        # kcat copies a payload's bytes, whether or not they are UTF-8.
        entry = json.loads(line.decode("utf-8-sig", "surrogateescape"))
        topic, partition, offset = entry["topic"], entry["partition"], entry["offset"]
        timestamp = None if entry.get("tstype") == "unknown" else entry.get("ts")
        numbers = [(partition, 1 << 20), (offset, 1 << 40), (max(timestamp or 0, 0), 1 << 62)]
        if type(topic) is not str or not all(type(x) is int and 0 <= x < end for x, end in numbers):
            raise ValueError
        value, key, headers = (
            _bytes(entry["payload"]),
            _bytes(entry.get("key")),
            entry.get("headers"),
        )
        stamped = timestamp if timestamp is not None and timestamp >= 0 else None
        return (topic, partition), Record(value, key, stamped, offset, _headers(headers or []))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise UnsuitedFile(f"line {number} is no whole record of a kcat dump. {_HOW}") from None


def _headers(found: Any) -> list[tuple[str, bytes | None]]:
    """A flat list of names and values or, from some builds, an object."""
    pairs = found.items() if type(found) is dict else zip(found[::2], found[1::2], strict=True)
    return [(header_name(_bytes(str(name)) or b""), _bytes(value)) for name, value in pairs]


def _bytes(value: Any) -> bytes | None:
    """With `-s avro`, kcat gives JSON in place of text."""
    text = value if value is None or type(value) is str else json.dumps(value)
    return None if text is None else text.encode(errors="surrogateescape")
