"""Every zone's rules come from the tzdata package, whatever the host has."""

import json
import zoneinfo
from datetime import datetime, timedelta
from pathlib import Path

import pytest
import tzdata

from tests.engine.harness import Source, plan_of
from tests.pipeline.samples import problem
from tests.shaping.jobs import T, column, command, job, run
from tests.support.oracle import Event
from worker.base.zones import zone_named
from worker.engine.entry import Local
from worker.engine.plan import stores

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


MIDNIGHT = 1_798_614_000_000  # in Phoenix, on 30 December 2026
WINDOWS = {
    "tumbling": ({"size": "1d"}, 1),
    "hopping": ({"size": "3d", "every": "1d"}, 3),
    "short steps": ({"size": "12h", "every": "6h"}, 2),
    "cumulative": ({"size": "1w", "every": "1d", "cumulative": True}, None),
}


@pytest.mark.parametrize("kind", WINDOWS)
@pytest.mark.parametrize("old_rules", ["America/Los_Angeles", "America/Chicago"])
@pytest.mark.parametrize("stop", [3, 12, 24, 25, 26, 49])
def test_panes_stored_under_other_rules_keep_their_rows(kind, old_rules, stop, monkeypatch):
    """Those rules put midnight an hour later, or an hour earlier."""
    window, rows_of_an_event = WINDOWS[kind]
    pipeline = job(windows={"w": window | {"zone": "America/Phoenix"}})
    events = [Event({"ts": MIDNIGHT + hour * HOUR + 1000, "k": "a"}) for hour in range(2, 100)]
    events.append(Event({"ts": MIDNIGHT + 400 * HOUR, "k": "last"}))
    now = MIDNIGHT + 400 * HOUR
    with monkeypatch.context() as old:
        old.setattr(stores, "zone_named", lambda name: zone_named(old_rules))
        source = Source(Local, plan_of(pipeline), ("in", 0))
        source.feed(events[: stop - 2], now)
        source.drain()
    source.restart(plan_of(pipeline))
    source.feed(events[stop - 2 : stop + 20], now)
    source.drain()
    source.restart()
    source.feed(events[stop + 20 :], now)
    source.drain()
    rows = [json.loads(row) for _, row in source.rows]
    # An end counts as one under both rules.
    counts = {round((row["window_end"] - MIDNIGHT) / (6 * HOUR)): row["n"] for row in rows}
    assert len(counts) == len(rows)
    if rows_of_an_event:
        assert sum(counts.values()) == 98 * rows_of_an_event
    else:
        assert max(counts.values()) == 98
