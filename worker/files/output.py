"""Where a replay's rows, dead letters and progress go."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import msgspec

from worker.engine.messages import DeadLetter
from worker.errors import ConfigError, TwostackError
from worker.events.decoder import MAX_RECORD_BYTES
from worker.files.text import Notify
from worker.monitoring.logs import printable

PROGRESS_SECONDS = 15
_KEPT_OF_A_LONG_RECORD = 2**20


def write_rows(rows: list[bytes]) -> None:
    lines = b"\n".join(rows) + b"\n"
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
    check_not_input("--dead-letters", path, inputs)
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
def progress_display(
    shows_rows: bool, tell: Notify
) -> Iterator[Callable[[str, float | None], None]]:
    """Gives the function that hears what is being done. Rows on a terminal are progress enough."""
    if shows_rows or not sys.stderr.isatty():
        yield _ProgressLines(tell if not shows_rows else lambda _: None)
        return
    from rich import progress
    from rich.console import Console

    name = progress.TextColumn("{task.description}", markup=False)
    columns = (
        name,
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
    )
    bar = progress.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    )
    with bar:
        task = bar.add_task("", total=None)
        yield lambda doing, share: bar.update(
            task, description=printable(doing), completed=share, total=None if share is None else 1
        )


class _ProgressLines:
    def __init__(self, tell: Notify) -> None:
        self._tell, self._told_at = tell, time.monotonic()

    def __call__(self, doing: str, share: float | None) -> None:
        if time.monotonic() - self._told_at >= PROGRESS_SECONDS:
            self._told_at = time.monotonic()
            self._tell(
                f"Working on {doing or 'the input'}{'' if share is None else f': {share:.0%}'}"
            )


def check_not_input(option: str, path: str, inputs: list[os.stat_result]) -> None:
    if os.path.isfile(path) and any(os.path.samestat(os.stat(path), each) for each in inputs):
        raise ConfigError(f"{path}: {option} would overwrite an input. Name another file.")


def _entry(letter: DeadLetter) -> dict[str, object]:
    value = letter.value or b""
    entry: dict[str, object] = {
        "reason": letter.reason,
        "detail": letter.detail,
        "line": letter.offset,
    }
    if letter.topic:
        entry["file"] = letter.topic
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
