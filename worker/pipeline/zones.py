"""Time zones, by their names."""

import zoneinfo
from datetime import UTC, tzinfo
from functools import cache

from worker.pipeline.hints import nearest, quoted


@cache
def known_zones() -> frozenset[str]:
    return frozenset(zoneinfo.available_timezones())


def zone_named(name: str) -> tzinfo:
    return UTC if name == "UTC" else zoneinfo.ZoneInfo(name)


def checked_zone(name: str) -> str:
    """Raises ValueError, with the name that was probably meant."""
    try:
        zone_named(name)
    except (KeyError, ValueError, OSError):
        zones = sorted(known_zones())
    else:
        return name
    cities = {zone.rpartition("/")[2].lower().replace("_", " "): zone for zone in zones}
    match = nearest(name, zones, {**cities, "utc": "UTC", "z": "UTC"})
    fix = f"Did you mean {quoted(match)}?" if match else "Write one such as Europe/Paris."
    raise ValueError(f"{quoted(name)} is not a known time zone. {fix}")
