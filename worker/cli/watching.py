"""Following a pipeline's sink: a live table on a terminal, and JSON Lines anywhere else."""

import dataclasses
import logging
import math
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from typing import Any

import msgspec
from rich.console import Console
from rich.live import Live

from worker.base.errors import Rejected, TwostackError, Unavailable
from worker.cli.dead_letters import decode_letter, show_letters
from worker.cli.live_table import DecodedRow, RowTable
from worker.events.formats import make_decoder
from worker.kafka.client.clients import Clients
from worker.kafka.client.cluster import Cluster
from worker.kafka.client.recent_records import Message, RecentReader
from worker.kafka.client.topics import TopicNames
from worker.pipeline.model import Pipeline, avro_name

_log = logging.getLogger("twostack")

_RECENT_ROWS = 1000
_READ_SECONDS = 0.1
_REDRAW_SECONDS = 0.5
_RETRY_SECONDS = 1.0


def watch(
    pipeline: Pipeline, stop: threading.Event, seconds: float | None, dead_letters: bool = False
) -> None:
    """Show the sink's recent rows and then its new ones, until `stop` or for `seconds`."""
    topic = TopicNames(pipeline).dead_letters if dead_letters else pipeline.sink.topic
    cluster = Cluster(Clients(pipeline))
    cluster.clients.errors.needs = "To watch the rows, this login needs Read on that topic."
    with cluster.attempt(f"read {topic}"):
        found = cluster.topics([topic])
        if not found:
            role = "dead-letter" if dead_letters else "sink"
            raise TwostackError(
                f'The {role} topic "{topic}" does not exist. `twostack run` creates it.'
            )
        with closing(RecentReader(cluster, found, _RECENT_ROWS)) as reader:
            deadline = time.monotonic() + (math.inf if seconds is None else seconds)
            decode = decode_letter if dead_letters else _row_decoder(pipeline)
            batches = _batches(reader, decode, stop, deadline)
            if not sys.stdout.isatty():
                _write_lines(batches)
            elif dead_letters:
                show_letters(batches, topic)
            else:
                _draw(pipeline, batches)


def _batches(
    reader: RecentReader,
    decode: Callable[[Message], DecodedRow],
    stop: threading.Event,
    deadline: float,
) -> Iterator[list[DecodedRow]]:
    unread: deque[Message] = deque()
    while not stop.is_set() and time.monotonic() < deadline:
        if not unread:
            unread += reader.read(_READ_SECONDS)
        rows = []
        while unread:
            record = unread[0]
            try:
                rows.append(decode(record))
            except Rejected as error:
                where = (record.offset(), record.partition())
                _log.warning("offset %s of partition %s holds no row: %s", *where, error)
            except Unavailable as error:
                _log.warning("%s Retrying.", error)
                stop.wait(_RETRY_SECONDS)
                break
            unread.popleft()
        yield rows


def _row_decoder(pipeline: Pipeline) -> Callable[[Message], DecodedRow]:
    if pipeline.sink.format == "json":
        return _json_row
    columns = pipeline.columns
    source = dataclasses.replace(pipeline.source, format="avro", topics=(pipeline.sink.topic,))
    fields = [avro_name(column) for column in columns]
    decoder = make_decoder(dataclasses.replace(pipeline, source=source), fields)
    return lambda record: dict(zip(columns, decoder.decode(record.value() or b""), strict=True))


def _json_row(record: Message) -> DecodedRow:
    try:
        return msgspec.json.decode(record.value() or b"", type=dict[str, Any])
    except (ValueError, RecursionError) as error:
        raise Rejected("undecodable", str(error)) from None


def _write_lines(batches: Iterable[list[DecodedRow]]) -> None:
    encoder = msgspec.json.Encoder()
    for rows in batches:
        sys.stdout.buffer.write(encoder.encode_lines(rows))
        sys.stdout.buffer.flush()


def _draw(pipeline: Pipeline, batches: Iterable[list[DecodedRow]]) -> None:
    table = RowTable(pipeline)
    drawn_at, changed = -math.inf, True
    with Live(table, console=Console(), auto_refresh=False) as live:
        for rows in batches:
            for row in rows:
                table.add(row)
            changed = changed or bool(rows)
            if changed and time.monotonic() - drawn_at >= _REDRAW_SECONDS:
                live.refresh()
                drawn_at, changed = time.monotonic(), False
