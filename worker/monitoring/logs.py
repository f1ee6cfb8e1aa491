"""Logging to stderr: one line an entry, as text or JSON, and never a flood."""

import json
import logging
import sys
import traceback
from collections import Counter
from collections.abc import Hashable
from datetime import UTC, datetime
from enum import StrEnum
from typing import TextIO

from worker.base.privacy import hidden, is_hiding
from worker.base.values import shown

Log = logging.Logger | logging.LoggerAdapter[logging.Logger]

_BURST = 20
_BURST_SECONDS = 60


class LogFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


def set_up_logging(log_format: str = LogFormat.TEXT) -> None:
    """Send the worker's log, and libraries' warnings, to stderr."""
    handler = _StderrHandler()
    handler.setFormatter(JsonFormatter() if log_format == LogFormat.JSON else TextFormatter())
    handler.addFilter(FloodFilter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in ("twostack", "worker"):
        logging.getLogger(name).setLevel(logging.INFO)


def printable(text: str) -> str:
    """Spell out line breaks, escape codes and whatever else a terminal would act on.

    It also hides the values that are marked to be.
    """
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in hidden(text))


class _StderrHandler(logging.StreamHandler[TextIO]):
    """Follows `sys.stderr`, which a live table or a progress bar replaces to keep its place."""

    def emit(self, record: logging.LogRecord) -> None:
        self.stream = sys.stderr
        super().emit(record)


class FloodFilter(logging.Filter):
    """Passes a burst of entries a minute from each logging call, for each pipeline.

    The next one to pass says how many were dropped. An entry's `kind` gives it its own allowance.
    """

    def __init__(self) -> None:
        super().__init__()
        self._since = 0.0
        self._passed: Counter[Hashable] = Counter()
        self._dropped: Counter[Hashable] = Counter()

    def filter(self, record: logging.LogRecord) -> bool:
        if abs(record.created - self._since) >= _BURST_SECONDS:
            self._since = record.created
            self._passed.clear()
        extra = vars(record)
        origin = (record.pathname, record.lineno, extra.get("pipeline"), extra.get("kind"))
        if self._passed[origin] >= _BURST:
            self._dropped[origin] += 1
            return False
        self._passed[origin] += 1
        record.dropped = self._dropped.pop(origin, 0)
        return True


class TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        text = record.getMessage()
        if pipeline := getattr(record, "pipeline", None):
            text = f"{pipeline}: {text}"
        if process := _process(record):
            text = f"[{process}] {text}"
        if dropped := getattr(record, "dropped", 0):
            text += f" ({dropped:,} more like this were not logged)"
        lines = [f"{_time(record)} {record.levelname:<7} {text}"]
        if record.exc_info:
            lines += [f"  {line}" for line in _trace(record).split("\n")]
        return "\n".join(map(printable, lines))


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": _time(record),
            "level": record.levelname.lower(),
            "process": _process(record),
            "pipeline": getattr(record, "pipeline", None),
            "message": hidden(record.getMessage()),
            "dropped": getattr(record, "dropped", 0) or None,
            "exception": hidden(_trace(record)) or None,
        }
        # Escaped to ASCII, so that it is safe on a terminal too.
        return json.dumps({name: value for name, value in entry.items() if value is not None})


def _process(record: logging.LogRecord) -> int | None:
    """Under --processes, a worker's name is its number."""
    name = record.processName or ""
    return int(name) if name.isdecimal() else None


def _trace(record: logging.LogRecord) -> str:
    """An unforeseen error may quote a record, so its message is hidden as a value is."""
    error = record.exc_info[1] if record.exc_info else None
    if error is None:
        return ""
    if not is_hiding():
        return "".join(traceback.format_exception(error)).rstrip()
    frames = "".join(traceback.format_tb(error.__traceback__))
    return f"Traceback (most recent call last):\n{frames}{shown(error)}"


def _time(record: logging.LogRecord) -> str:
    moment = datetime.fromtimestamp(record.created, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
