"""A small pipeline, and `twostack replay` on files in a folder."""

import json

import yaml
from typer.testing import CliRunner

from worker.cli.main import build_app

START = 1_767_225_600_000
CARDS = {
    "name": "cards",
    "source": {"topic": "payments"},
    "key": "card",
    "time": {"field": "ts", "grace": "0s"},
    "windows": {"1m": {"size": "1m", "every": "event"}},
    "aggregates": {"n": {"op": "count"}, "total": {"op": "sum", "field": "amount"}},
    "sink": {"topic": "out"},
}


def write_lines(path, values):
    path.write_text("".join(f"{json.dumps(value)}\n" for value in values))
    return path


def replay(folder, *arguments, pipeline=CARDS, status=0):
    """The rows, and what it said."""
    file = folder / "pipeline.yaml"
    file.write_text(yaml.safe_dump(pipeline, sort_keys=False))
    done = CliRunner().invoke(
        build_app(), ["replay", *map(str, (file, *arguments))], catch_exceptions=False
    )
    assert done.exit_code == status, done.stderr
    return [json.loads(line) for line in done.stdout.split("\n") if line], done.stderr
