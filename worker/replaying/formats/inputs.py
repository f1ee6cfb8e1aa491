"""Opens a file of records, whichever kind it is."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from worker.replaying.formats.parquet import MAGIC, parquet_file
from worker.replaying.formats.reading import EventFile, RecordKind, RecordSource
from worker.replaying.formats.stream import opened
from worker.replaying.formats.text import Notify


@contextmanager
def open_records(
    path: str,
    note: Notify,
    fields: Sequence[str],
    kind: RecordKind = "objects",
    if_held_open: Callable[[], None] | None = None,
) -> Iterator[RecordSource]:
    """A FileError that is raised meanwhile gets the file's name."""
    if _is_parquet(path):
        with parquet_file(path, kind) as source:
            yield source
    else:
        with opened(path, if_held_open) as stream:
            yield EventFile(stream.chunks(), path, note, fields, kind, stream.progress)


def _is_parquet(path: str) -> bool:
    if path != "-" and os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            return file.read(len(MAGIC)) == MAGIC and (
                path.endswith(".parquet") or file.read(1) == b"\x15"
            )
    return False
