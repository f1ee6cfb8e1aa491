"""Turns what Avro and Protobuf hold into JSON values."""

from typing import Any

from worker.base.errors import Rejected
from worker.base.values import scaled_number, splits
from worker.events.decoder import key_text
from worker.events.limits import MAX_DEPTH, too_deep
from worker.pipeline.model import Time

AS_THEY_ARE = frozenset({str, int, float, bool, type(None)})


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


def as_json(time: Time, path: str, value: Any) -> Any:
    return in_unit(value, time) if type(value) is Instant and path == time.field else plain(value)


def in_unit(instant: Instant, time: Time) -> int | float:
    """The number that `time.unit` reads as `instant`, so that the type overrules the setting."""
    ms = int(instant)
    if time.unit == "ms" or (time.unit == "auto" and 10**11 <= abs(ms) < 10**14):
        return ms
    if time.unit == "s" or (time.unit == "auto" and abs(ms) < 10**11):
        return ms / 1000
    return ms * (1000 if time.unit == "us" else 10**6)


def with_time_in_unit(value: Any, path: str, time: Time) -> Any:
    """Applies `in_unit` at a path, however it is spelled, and in every array along it."""
    if type(value) is list:
        return [with_time_in_unit(element, path, time) for element in value]
    if type(value) is Instant and not path:
        return in_unit(value, time)
    if type(value) is dict and path:
        for name, rest in ((path, ""), *splits(path)):
            if name in value:
                value = value | {name: with_time_in_unit(value[name], rest, time)}
    return value


def decimal_number(unscaled: bytes, scale: int) -> int | float | str:
    number = scaled_number(unscaled, scale)
    return key_text(unscaled) if number is None else number


def misfit(kind: str, problem: object) -> Rejected:
    return Rejected("undecodable", f"the record does not fit its {kind} schema: {problem}")
