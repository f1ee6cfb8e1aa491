"""Turns what Avro and Protobuf hold into JSON values."""

from typing import Any

from worker.errors import Rejected
from worker.events.decoder import MAX_DEPTH, key_text, too_deep
from worker.pipeline.model import Time

AS_THEY_ARE = frozenset({str, int, float, bool, type(None)})
# With these, a decimal stays below the longest integer that the engine takes.
_MOST_DECIMAL_BYTES = 1024
_MOST_SCALE = 1000


class Instant(int):
    """Epoch milliseconds, from a type that says so."""

    __slots__ = ()


def plain(value: Any, depth: int = 1) -> Any:
    if type(value) in AS_THEY_ARE:
        return value
    if isinstance(value, Instant):
        return int(value)
    if isinstance(value, bytes):
        return key_text(value)
    if depth > MAX_DEPTH:
        raise too_deep()
    if isinstance(value, dict):
        return {name: plain(inner, depth + 1) for name, inner in value.items()}
    return [plain(inner, depth + 1) for inner in value]


def in_unit(instant: Instant, time: Time) -> int | float:
    """The number that `time.unit` reads as `instant`, so that the type overrules the setting."""
    ms = int(instant)
    if time.unit == "ms" or (time.unit == "auto" and 10**11 <= abs(ms) < 10**14):
        return ms
    if time.unit == "s" or (time.unit == "auto" and abs(ms) < 10**11):
        return ms / 1000
    return ms * (1000 if time.unit == "us" else 10**6)


def decimal_number(unscaled: bytes, scale: int) -> int | float | str:
    """An exact integer if the decimal is whole, else the nearest float."""
    if len(unscaled) > _MOST_DECIMAL_BYTES or abs(scale) > _MOST_SCALE:
        return key_text(unscaled)
    number: int = int.from_bytes(unscaled, signed=True) * 10 ** max(-scale, 0)
    divisor: int = 10 ** max(scale, 0)
    if number % divisor == 0 or abs(number) >> 1000 > divisor:
        return number // divisor
    return number / divisor


def misfit(kind: str, problem: object) -> Rejected:
    return Rejected("undecodable", f"the record does not fit its {kind} schema: {problem}")
