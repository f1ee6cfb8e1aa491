"""How far a window's stored progress says that it has come. A later position is greater."""

from typing import Any, NamedTuple

import msgspec

from worker.state.log.numbers import Time


class StepPosition(NamedTuple):
    passed: int  # every key has been through this end
    has_begun_next: bool
    last_key: str  # if so, the keys up to this one have been through the next


class EventPosition(NamedTuple):
    """The stamp of the last event taken."""

    turn: Time  # or its number, if the window is `at_once`
    origin: Time
    arrival: Time


def step_position(progress: list[Any]) -> StepPosition:
    passed, last_key = msgspec.convert(progress[:2], tuple[int, str | None])
    return StepPosition(passed, last_key is not None, last_key or "")


def event_position(progress: list[Any]) -> EventPosition:
    return msgspec.convert(progress[1], EventPosition)
