"""The single values of a pipeline file, each read from text with a message for the usual slips."""

import math
import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from decimal import Decimal

from worker.base import usercode
from worker.base.hints import nearest, quoted, suggest
from worker.base.zones import checked_zone
from worker.expressions import Expression
from worker.pipeline.checks.kinds import JsonSchema, Scalar
from worker.pipeline.checks.names import advice_for, as_expression
from worker.pipeline.durations import parse_duration, parse_span
from worker.pipeline.model import RECORD_KEY, WHOLE_VALUE

NEVER = "never"
INTERNAL_TOPICS = (".state", ".shuffle", ".dead-letters")

_MAX_TOPIC = 249
_MAX_PATTERN = 200
_TOPIC_CHARACTERS = "A-Za-z0-9._-"
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:_[0-9]+)*(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?")
_PERCENTILE = re.compile(r"[pP]?([0-9]{1,9}(?:\.[0-9]{1,9})?) ?(?:%|th)?")


def choice(*words: str, synonyms: Mapping[str, str] | None = None) -> Scalar:
    def parse(text: str) -> str:
        if text not in words:
            raise ValueError(f"unknown {quoted(text)}. {suggest(text, words, synonyms)}")
        return text

    return Scalar(f"{', '.join(words[:-1])} or {words[-1]}", parse, {"enum": list(words)})


def _boolean(text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise ValueError(f"{quoted(text)} is neither true nor false.")
    return _BOOLEANS[text.lower()]


def any_number(text: str) -> float:
    if not _NUMBER.fullmatch(text) or not math.isfinite(float(text)):
        raise ValueError(f"{quoted(text)} is not a number.")
    return int(text) if text.lstrip("+-").isdigit() else float(text)


def number(whole: bool, minimum: float | None = None, maximum: float | None = None) -> Scalar:
    low = -math.inf if minimum is None else minimum
    high = math.inf if maximum is None else maximum
    label = "a whole number" if whole else "a number"
    if minimum is not None:
        label += f" of at least {minimum}" if maximum is None else f" from {minimum} to {maximum}"

    def parse(text: str) -> float:
        value = float(text) if _NUMBER.fullmatch(text) else math.nan
        if low <= value <= high and abs(value) < 2**53 and (not whole or value % 1 == 0):
            return int(value) if whole else value
        fraction = percentile(text) if not whole else None
        fix = f" Write {fraction}." if fraction and low <= float(fraction) <= high else ""
        raise ValueError(f"{quoted(text)} is not {label}.{fix}")

    bounds = {"minimum": minimum, "maximum": maximum}
    shape: JsonSchema = {name: bound for name, bound in bounds.items() if bound is not None}
    return Scalar(label, parse, {"type": "integer" if whole else "number", **shape})


def percentile(text: str) -> str | None:
    """The fraction that 99, p99, 99% or p999 stands for."""
    match = _PERCENTILE.fullmatch(text)
    if match is None:
        return None
    percent = Decimal(match[1])
    if percent > 100:
        return f"0.{match[1]}" if re.fullmatch("99[0-9]+", match[1]) else None
    return f"{percent / 100:f}"


def _span(text: str, parse: Callable[[str], int] = parse_duration) -> int:
    if (ms := parse(text)) == 0:
        raise ValueError(f"{quoted(text)} is too short. It must be at least 1ms.")
    return ms


def _window_span(text: str) -> int:
    return _span(text, parse_span)


def _span_or(span: Callable[[str], int], word: str, *synonyms: str) -> Scalar:
    def parse(text: str) -> int | str:
        if text == word:
            return word
        if text.lower() in synonyms or nearest(text, [word]):
            raise ValueError(f"unknown {quoted(text)}. Did you mean {quoted(word)}?")
        return span(text)

    return Scalar(f"a duration or {word}", parse, {"anyOf": [_DURATION, {"const": word}]})


def _every(text: str) -> int | str | tuple[int]:
    """So many events are given as a tuple."""
    if counted := re.fullmatch(r"(\S+?) *events?", text.strip()):
        return (COUNT.parse(counted[1]),) if counted[1][0].isdigit() else _STEP.parse(text)
    return _STEP.parse(text)  # type: ignore[no-any-return]


def _offset(text: str) -> int:
    sign = -1 if text.startswith("-") else 1
    return sign * parse_duration(text[1:] if text.startswith(("+", "-")) else text)


def _topic_name(label: str, longest: int) -> Scalar:
    def parse(text: str) -> str:
        if not text.strip("."):
            raise ValueError(f"{quoted(text)} is not {label}. Write one such as page-views.")
        if len(text) > longest:
            raise ValueError(f"{quoted(text)} is longer than {longest} characters.")
        if text.startswith("^") or "*" in text:
            raise ValueError(f"{quoted(text)} is a pattern. Write each topic's full name.")
        legal = re.sub(f"[^{_TOPIC_CHARACTERS}]+", "-", text).strip("-")
        if re.search(f"[^{_TOPIC_CHARACTERS}]", text):
            fix = f" Try {quoted(legal)}." if legal else ""
            rule = "Kafka allows only a-z, A-Z, digits, dots, _ and - in a topic's name."
            raise ValueError(f"{quoted(text)} can't be used: {rule}{fix}")
        return text

    pattern = f"^[{_TOPIC_CHARACTERS}]{{1,{longest}}}$"
    return Scalar(label, parse, {"type": ["string", "number", "boolean"], "pattern": pattern})


def _text(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty.")
    return text


def _field(text: str) -> str:
    if text.startswith("$."):
        path = text[2:]
        fix = (
            advice_for(path, "computed")
            if "[" in path and as_expression(path)
            else f"Write {quoted(path)}."
        )
        raise ValueError(f"{quoted(text)} is JSONPath. {fix}")
    if text != RECORD_KEY and text.lower() == RECORD_KEY:
        raise ValueError(f"unknown {quoted(text)}. Did you mean {RECORD_KEY}?")
    return _text(text)


def _array_path(text: str) -> str:
    bare = re.sub(r"^\$?\.|\[\*?\]", "", text)
    if bare != text:
        raise ValueError(f"{quoted(text)} marks its arrays. Write {quoted(bare or WHOLE_VALUE)}.")
    return _text(text)


def _function(text: str) -> str:
    if not re.fullmatch(usercode.REFERENCE, text):
        fix = "Write module:function, for a function in module.py beside this file."
        raise ValueError(f"{quoted(text)} names no function. {fix}")
    return text


def _condition(text: str) -> Expression:
    condition = Expression(text)
    for lone in condition.lone_texts():
        fix = 'Remove its quotes, or write field("a-b") for a field, or x in ["a", "b"].'
        raise ValueError(f"the text {quoted(lone)} is compared with no field. {fix}")
    return condition


def _strptime(text: str) -> str:
    example = 'Write one such as "%d/%m/%Y %H:%M:%S".'
    sample = datetime(2026, 11, 23, 14, 5, 6, tzinfo=UTC)
    try:
        usable = "%" in text and len(text) <= _MAX_PATTERN
        parsed = datetime.strptime(sample.strftime(text), text) if usable else None
    except (ValueError, re.error):
        parsed = None
    if parsed is None:
        raise ValueError(f"{quoted(text)} is not a strptime pattern. {example}")
    if parsed.date() != sample.date():
        raise ValueError(f"{quoted(text)} does not give the year, month and day. {example}")
    if "%I" in text and parsed.hour != sample.hour:
        raise ValueError(f"{quoted(text)} has a 12-hour clock with no AM or PM. Add %p, or use %H.")
    return text


_DURATION: JsonSchema = {"$ref": "#/definitions/duration"}
DEFINITIONS = {
    "variable": {"type": "string", "pattern": r"\$\{"},
    "duration": {
        "anyOf": [
            {"type": "string", "pattern": r"^[+-]?([0-9.]+ *[A-Za-z]+,? *)+$"},
            {"enum": [0, "0"]},
        ]
    },
}

TEXT = Scalar("text", _text)
BOOLEAN = Scalar("true or false", _boolean, {"type": "boolean"})
COUNT = number(whole=True, minimum=1)
DURATION = Scalar("a duration", parse_duration, _DURATION)
SPAN = Scalar("a duration", _span, _DURATION)
WINDOW_SPAN = Scalar("a duration, or months", _window_span, _DURATION)
OFFSET = Scalar("a duration, which may be negative", _offset, _DURATION)
IDLE = _span_or(_span, NEVER, "none", "off", "no", "false", "inf", "infinite", "forever", "0", "-1")
_STEP = _span_or(_window_span, "event", "record", "message", "row", "per event", "each")
EVERY = Scalar("a duration, event, or N events", _every, _STEP.shape)
NAME = _topic_name("a name", _MAX_TOPIC - max(map(len, INTERNAL_TOPICS)))
TOPIC = _topic_name("a topic", _MAX_TOPIC)
FIELD = Scalar("a field", _field)
ARRAY_PATH = Scalar(f"a field, or {WHOLE_VALUE}", _array_path)
FUNCTION = Scalar("module:function", _function)
COLUMN = Scalar("a column", _text)
ZONE = Scalar("a time zone", checked_zone)
STRPTIME = Scalar("a strptime pattern", _strptime)
EXPRESSION = Scalar("an expression", Expression)
CONDITION = Scalar("an expression", _condition)
