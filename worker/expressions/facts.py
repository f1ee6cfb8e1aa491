"""The names that start with `$`, and stand for facts of the record."""

import msgspec

RECORD_KEY = "$key"
WHOLE_VALUE = "$value"
HEADERS = "$headers"
EVENT_TIME = "$time"
TIMESTAMP = "$timestamp"
FACTS = (RECORD_KEY, WHOLE_VALUE, "$topic", "$partition", "$offset", TIMESTAMP, HEADERS, EVENT_TIME)


class GivenFacts(msgspec.Struct, rename={"key": RECORD_KEY, "time": TIMESTAMP}):
    """The members that stand in for facts, in an event that came in no record."""

    key: str | int | None = None
    time: int | None = None


def header_in(name: str) -> str | None:
    """The header that `$headers.NAME` stands for."""
    return name.removeprefix(f"{HEADERS}.") if name.startswith(f"{HEADERS}.") else None


def leaf_named(name: str) -> tuple[str, str]:
    """What `key`, `field` and `by` read. Events may have `$` names too, and they keep the rest."""
    return ("fact" if name == RECORD_KEY or header_in(name) else "field", name)
