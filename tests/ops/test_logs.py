import json
import logging
import sys

import pytest

from tests.ops.helpers import AWKWARD_KEYS
from worker.monitoring.logs import FloodFilter, JsonFormatter, TextFormatter, printable


def entry(text="hello", created=0.0, **fields):
    fields = {"msg": "%s", "args": (text,), "levelname": "WARNING", "created": created} | fields
    return logging.makeLogRecord(fields)


def test_a_text_entry_has_time_level_and_pipeline():
    line = TextFormatter().format(entry(created=1.5, pipeline="pages"))
    assert line == "1970-01-01T00:00:01.500Z WARNING pages: hello"


@pytest.mark.parametrize("text", AWKWARD_KEYS)
def test_users_text_can_neither_forge_a_line_nor_drive_the_terminal(text):
    assert TextFormatter().format(entry(text)).isprintable()
    line = JsonFormatter().format(entry(text, pipeline="pages"))
    assert line.isprintable()
    assert json.loads(line) == {
        "time": "1970-01-01T00:00:00.000Z",
        "level": "warning",
        "pipeline": "pages",
        "message": text,
    }


def test_only_what_can_not_be_printed_is_spelled_out():
    assert printable('naïve "日本"\n\x1b[0m\udc80') == 'naïve "日本"\\n\\x1b[0m\\udc80'


def test_a_traceback_is_indented_in_text_and_one_line_in_json():
    try:
        raise ValueError("first\n2026 INFO forged \x1b[2J")
    except ValueError:
        record = entry(exc_info=sys.exc_info())
    _, *traceback = TextFormatter().format(record).split("\n")
    assert traceback[-1] == "  2026 INFO forged \\x1b[2J"
    line = JsonFormatter().format(record)
    assert "\n" not in line
    assert "ValueError: first" in json.loads(line)["exception"]


def test_a_flood_is_cut_short_and_then_counted():
    limit = FloodFilter()
    assert sum(limit.filter(entry(f"bad {n}", created=100 + n / 100)) for n in range(1000)) == 20
    after = entry(created=161)
    assert limit.filter(after)
    assert TextFormatter().format(after).endswith("(980 more like this were not logged)")
    assert json.loads(JsonFormatter().format(after))["dropped"] == 980


@pytest.mark.parametrize("other", [{"lineno": 7}, {"pipeline": "cards"}, {"kind": "unit"}])
def test_a_flood_does_not_silence_other_entries(other):
    limit = FloodFilter()
    for _ in range(100):
        limit.filter(entry())
    assert not limit.filter(entry())
    assert limit.filter(entry(**other))
