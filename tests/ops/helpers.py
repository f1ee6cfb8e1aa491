"""What the tests of monitoring and deployment share."""

import os
import shutil
import subprocess
import sys
import uuid
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import pexpect
import pyte
import yaml
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.needs import missing, program
from worker.pipeline.load import parse_pipeline

ROOT = Path(__file__).parents[2]
TWOSTACK = [sys.executable, "-m", "worker"]

AWKWARD_KEYS = [
    'say "hi"',
    "two\nlines",
    "back\\slash",
    "[bold red]markup[/]",
    "[/unopened]",
    "\x1b[2J\x1b]0;title\x07",
    "\x9b31m\u202eevil\u2028",
    ":smile: 100%s {x}",
    "naïve 日本",
]

PAGES = {
    "name": "pages",
    "source": {"topic": "views", "partitioned_by_key": True},
    "key": "page",
    "time": {"field": "ts"},
    "windows": {"1m": {"size": "1m", "every": "10s"}},
    "aggregates": {"views": {"op": "count"}, "slowest": {"op": "max", "field": "ms"}},
    "sink": {"topic": "stats"},
}


def pages(**changes):
    return parse_pipeline(PAGES | changes)


def pages_file(folder, **changes):
    """The same pipeline as a file, under a fresh name."""
    pipeline = PAGES | {"name": f"pages-{uuid.uuid4().hex[:8]}"} | changes
    path = folder / f"{pipeline['name']}.yaml"
    path.write_text(yaml.safe_dump(pipeline, sort_keys=False))
    return str(path)


class Clock:
    def __init__(self, now=1_800_000_000.0):
        self.now = now

    def __call__(self):
        return self.now


def scrape(metrics, name, *labels):
    """A metric's samples as Prometheus would read them, by the values of `labels`."""
    families = text_string_to_metric_families(generate_latest(metrics.registry).decode())
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    found = {tuple(sample.labels[label] for label in labels): sample.value for sample in samples}
    assert len(found) == len(samples), "two series have the same labels"
    return found


def get(url):
    """The status and body of a page on loopback, whatever proxy the environment names."""
    try:
        with build_opener(ProxyHandler({})).open(url, timeout=10) as response:
            return response.status, response.read().decode()
    except HTTPError as error:
        with error:
            return error.code, error.read().decode()


def run(*command, **options):
    """Run a program that must succeed, and give its stdout."""
    options = {"cwd": ROOT, "capture_output": True, "text": True, "timeout": 120} | options
    done = subprocess.run(list(map(str, command)), **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def promtool():
    return program("promtool", "It comes with Prometheus: apt-get install prometheus.")


def compose():
    """The command of Docker Compose, on its own or as a plug-in. `config` needs no engine."""
    if path := shutil.which("docker-compose"):
        return [path]
    plug_in = ["docker", "compose"]
    if (
        shutil.which("docker")
        and subprocess.run([*plug_in, "version"], capture_output=True).returncode == 0
    ):
        return plug_in
    missing("Docker Compose is not installed. conda-forge has it as docker-compose.")


def in_terminal(command, until, *, size=(24, 100)):
    """Run a command in a pseudo-terminal until `until(screen's lines)`, then press Ctrl-C.

    Gives the lines at that moment, all that it wrote, and its exit status.
    """
    screen = pyte.Screen(size[1], size[0])
    stream = pyte.ByteStream(screen)
    environment = os.environ | {"TERM": "xterm-256color", "PYTHONIOENCODING": "utf-8"}
    for name in ("COLUMNS", "LINES", "NO_COLOR"):
        environment.pop(name, None)
    child = pexpect.spawn(command[0], command[1:], cwd=ROOT, env=environment, dimensions=size)
    written = b""
    try:
        while not until(screen.display):
            chunk = child.read_nonblocking(1 << 16, timeout=60)
            written += chunk
            stream.feed(chunk)
        lines = [line.rstrip() for line in screen.display]
        child.sendintr()
        child.expect(pexpect.EOF, timeout=60)
        return lines, written + child.before, child.wait()
    except pexpect.ExceptionPexpect:
        raise AssertionError("\n".join(["the screen showed:", *screen.display])) from None
    finally:
        child.close(force=True)
