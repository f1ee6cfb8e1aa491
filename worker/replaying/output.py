"""Where a replay's rows, dead letters and progress go."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

import msgspec

from worker.base.errors import ConfigError, TwostackError
from worker.engine.messages import DeadLetter
from worker.events.limits import MAX_RECORD_BYTES
from worker.monitoring.logs import printable
from worker.replaying.formats.text import Notify

if TYPE_CHECKING:
    from rich.progress import Progress

PROGRESS_SECONDS = 15
_KEPT_OF_A_LONG_RECORD = 2**20


def write_rows(lines: bytes) -> None:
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


class ProgressDisplay:
    """A bar on a terminal, and elsewhere a line now and then. Once closed, it shows nothing."""

    def __init__(self, tell: Notify) -> None:
        self._tell, self._told_at, self._is_closed = tell, time.monotonic(), False
        self._bar = _new_bar() if sys.stderr.isatty() else None

    def show(self, doing: str, share: float | None) -> None:
        if self._is_closed:
            return
        if bar := self._bar:
            total = None if share is None else 1
            bar.update(bar.task_ids[0], description=printable(doing), completed=share, total=total)
            bar.start()
        elif time.monotonic() - self._told_at >= PROGRESS_SECONDS:
            self._told_at = time.monotonic()
            self._tell(
                f"Working on {doing or 'the input'}{'' if share is None else f': {share:.0%}'}"
            )

    def close(self) -> None:
        if self._bar and self._bar.live.is_started:
            self._bar.stop()
        self._is_closed = True


def _new_bar() -> "Progress":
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
    bar.add_task("", total=None)
    return bar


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
    if letter.timestamp is not None:
        entry["timestamp"] = letter.timestamp
    if letter.headers:
        entry["headers"] = [[name, _text(data)] for name, data in letter.headers]
    entry["record"] = _text(value)
    return entry


def _text(data: bytes | None) -> str | None:
    return None if data is None else data.decode(errors="backslashreplace")


def _harmless(lines: bytes) -> bytes:
    """The same JSON, with escapes for what a terminal would act on and JSON lets through."""
    safe = (c if c.isprintable() or c == "\n" else json.dumps(c)[1:-1] for c in lines.decode())
    return "".join(safe).encode()
