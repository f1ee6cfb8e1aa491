"""Where a replay's rows, dead letters and progress go."""

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import msgspec

from worker.engine.messages import DeadLetter, Row
from worker.errors import ConfigError, TwostackError
from worker.events.decoder import MAX_RECORD_BYTES
from worker.files.stream import InputStream

_KEPT_OF_A_LONG_RECORD = 2**20


def write_rows(rows: list[Row]) -> None:
    lines = b"\n".join([row for _, row in rows]) + b"\n"
    try:
        sys.stdout.buffer.write(_harmless(lines) if sys.stdout.isatty() else lines)
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        # Python would try again at exit, and print a second message.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise TwostackError(f"Can't write the rows: {error.strerror}.") from None


@contextmanager
def dead_letter_file(
    path: str | None, inputs: list[os.stat_result]
) -> Iterator[Callable[[list[DeadLetter]], None]]:
    """Gives the function that writes dead letters, or that drops them if there is no `path`."""
    if path is None:
        yield lambda letters: None
        return
    if path == "-":
        raise ConfigError("--dead-letters needs a file's name, as the rows take standard output.")
    if os.path.isfile(path) and any(os.path.samestat(os.stat(path), each) for each in inputs):
        raise ConfigError(f"{path}: --dead-letters would overwrite an input. Name another file.")
    try:
        file = open(path, "wb")  # noqa: SIM115
    except OSError as error:
        raise ConfigError(f"{path}: can't write dead letters: {error.strerror}.") from None
    encode = msgspec.json.Encoder().encode_lines

    def write(letters: list[DeadLetter]) -> None:
        lines = encode(map(_entry, letters))
        try:
            file.write(_harmless(lines) if file.isatty() else lines)
            file.flush()
        except OSError as error:
            raise TwostackError(f"{path}: can't write dead letters: {error.strerror}.") from None

    try:
        yield write
    finally:
        with suppress(OSError):  # every write was flushed, and a failure reported
            file.close()


@contextmanager
def progress_bar(stream: InputStream) -> Iterator[Callable[[], None]]:
    """Gives the function that moves the bar. Rows on the terminal are progress enough."""
    if not sys.stderr.isatty() or sys.stdout.isatty():
        yield lambda: None
        return
    from rich import progress
    from rich.console import Console

    columns = progress.BarColumn(), progress.DownloadColumn(), progress.TimeRemainingColumn()
    bar = progress.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    )
    with bar:
        task = bar.add_task("", total=stream.size)
        yield lambda: bar.update(task, completed=stream.position)


def _entry(letter: DeadLetter) -> dict[str, object]:
    value = letter.value or b""
    entry: dict[str, object] = {
        "reason": letter.reason,
        "detail": letter.detail,
        "line": letter.offset,
    }
    if letter.elements:
        entry["elements"] = letter.elements
    if len(value) > MAX_RECORD_BYTES:
        value, entry["truncated"] = value[:_KEPT_OF_A_LONG_RECORD], True
    entry["record"] = value.decode(errors="backslashreplace")
    return entry


def _harmless(lines: bytes) -> bytes:
    """The same JSON, with escapes for what a terminal would act on and JSON lets through."""
    safe = (c if c.isprintable() or c == "\n" else json.dumps(c)[1:-1] for c in lines.decode())
    return "".join(safe).encode()
