"""Every zone's rules come from the tzdata package, whatever the host has."""

import zoneinfo
from datetime import datetime, timedelta
from pathlib import Path

import pytest
import tzdata

from tests.pipeline.samples import problem
from tests.shaping.jobs import T, column, command, run

HOUR = 3_600_000


@pytest.fixture
def host_zones(tmp_path):
    """A host whose Paris is on Tokyo's clock, and which has a zone of its own."""
    tokyo = Path(tzdata.__path__[0], "zoneinfo/Asia/Tokyo").read_bytes()
    (tmp_path / "zones/Europe").mkdir(parents=True)
    for name in ("Europe/Paris", "Europe/Atlantis"):
        (tmp_path / "zones" / name).write_bytes(tokyo)
    return tmp_path / "zones"


def test_windows_times_and_functions_ignore_the_hosts_rules(tmp_path, host_zones, monkeypatch):
    monkeypatch.setenv("PYTHONTZPATH", str(host_zones))
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    event = {"ts": "2026-03-04 11:00:00", "k": "a", "at": "4 Mar 2026 11:00 CET"}
    fields = {
        "time": "$time",
        "number": "ts + 0",
        "abbreviated": "millis(at)",
        "hour": 'hour($time, "Europe/Paris")',
        "own": "coalesce(hour($time, zone), -1)",
    }
    result = command(
        tmp_path,
        [event | {"zone": "Europe/Atlantis"}],
        time={"zone": "Europe/Paris"},
        windows={"w": {"size": "1d", "zone": "Europe/Paris"}},
        fields=fields,
        aggregates={name: {"op": "last", "field": name} for name in fields},
    )
    assert column(result, "window_start", *fields) == [(T - 11 * HOUR, T, T, T, 11, -1)]


def test_a_program_that_imports_the_worker_keeps_its_own_zones(host_zones):
    before = zoneinfo.TZPATH
    zoneinfo.reset_tzpath([host_zones])
    zoneinfo.ZoneInfo.clear_cache()
    try:
        result = run([{}], windows={"w": {"size": "1d", "zone": "Europe/Paris"}})
        assert column(result, "window_start") == [T - 11 * HOUR]
        own = zoneinfo.ZoneInfo("Europe/Paris")
        assert own.utcoffset(datetime(2026, 3, 4)) == timedelta(hours=9)
        assert "not a known time zone" in problem(time="{zone: Europe/Atlantis}")
    finally:
        zoneinfo.reset_tzpath(before)
        zoneinfo.ZoneInfo.clear_cache()
