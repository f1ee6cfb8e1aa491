"""The whole worker from end to end, with no broker but the embedded one."""

import json
import re
import signal
import subprocess

import yaml

from tests.ops.helpers import ROOT, TWOSTACK, get, in_terminal
from tests.support.oracle import assert_rows, recompute
from tests.support.workers import twostack
from worker.demo.page_views import page_views

PIPELINE = yaml.safe_load((ROOT / "worker/demo/pipeline.yaml").read_text())
SECONDS_CHECKED = 13  # enough for events to leave the shorter window


def test_the_rows_equal_recomputation_of_the_traffic():
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "cwd": ROOT}
    with subprocess.Popen([*TWOSTACK, "demo"], **options) as demo:
        try:
            rows, reached = [], {}
            for line in demo.stdout:
                rows.append(row := json.loads(line))
                reached[row["page"], row["window"]] = row["window_end"] // 1000
                start = min(each["window_end"] for each in rows) // 1000 - 1
                if len(reached) == 7 * 2 and min(reached.values()) > start + SECONDS_CHECKED:
                    break
            introduction = "".join(demo.stderr.readline() for _ in range(4))
            assert "The embedded broker is for trying only" in introduction
            metrics = get(re.search(r"http://127\.0\.0\.1:\d+/metrics", introduction)[0])[1]
            demo.send_signal(signal.SIGTERM)
            _, log = demo.communicate(timeout=60)
        finally:
            demo.kill()
    assert (demo.returncode, log) == (0, "")
    assert 'twostack_aggregate{column="p99_ms",key="/cart",pipeline="demo",window="1m"}' in metrics

    end = start + SECONDS_CHECKED
    events = [event for second in range(start, end) for event in page_views(second)]
    # This one takes the watermark past the end, so that exactly the rows up to there are due.
    events.append(events[-1] | {"ts": end * 1000 + 500})
    checked = [row for row in rows if row["window_end"] <= end * 1000]
    assert len(checked) > SECONDS_CHECKED * 10
    assert_rows(checked, recompute(PIPELINE, events, finish=False))


def test_a_terminal_of_80_by_24_shows_the_whole_table_until_ctrl_c():
    def complete(lines):
        return sum(bool(re.search(r" (10s|1m) +\d\d:\d\d:\d\d", line)) for line in lines) == 14

    lines, written, status = in_terminal([*TWOSTACK, "demo"], complete, size=(24, 80))
    screen = "\n".join(lines)
    assert "for trying only" in screen
    assert re.search(r"page +window +to \(UTC\) +views +visitors +p50_ms +p99_ms +errors", screen)
    assert re.search(r"/checkout +10s", screen)
    assert status == 0
    assert b"Traceback" not in written
    assert written.rfind(b"\x1b[?25h") > written.rfind(b"\x1b[?25l"), "the cursor stays hidden"


def test_it_stops_by_itself_after_the_given_seconds():
    done = twostack("demo", "--seconds", "0.5")
    assert done.returncode == 0
    assert done.stderr.strip().splitlines()[-1].startswith("Metrics: ")
