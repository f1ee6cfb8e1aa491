"""Time zones, by their names.

The rules are those of the tzdata package. `ZoneInfo(name)` would prefer the host's files, and so
workers on two hosts could put one event in different windows.
"""

from datetime import UTC, tzinfo
from functools import cache
from importlib.resources import files
from zoneinfo import ZoneInfo

from worker.base.hints import nearest, quoted


@cache
def known_zones() -> frozenset[str]:
    return frozenset((files("tzdata") / "zones").read_text("utf-8").split())


@cache
def zone_named(name: str) -> tzinfo:
    """The name must be a known one."""
    if name == "UTC":
        return UTC
    with (files("tzdata") / "zoneinfo" / name).open("rb") as rules:
        return ZoneInfo.from_file(rules, key=name)


def checked_zone(name: str) -> str:
    """Raises ValueError, with the name that was probably meant."""
    if name in known_zones():
        return name
    zones = sorted(known_zones())
    cities = {zone.rpartition("/")[2].lower().replace("_", " "): zone for zone in zones}
    match = nearest(name, zones, {**cities, "utc": "UTC", "z": "UTC"})
    fix = f"Did you mean {quoted(match)}?" if match else "Write one such as Europe/Paris."
    raise ValueError(f"{quoted(name)} is not a known time zone. {fix}")
