"""The worked examples in `tests/*/cases`, through the command.

In each folder, `twostack replay pipeline.yaml` gives the rows of `rows.jsonl`, in any order and
perhaps with more columns. Its other arguments are in `arguments`, or else are the `events.*` file.
If there is a file `says`, stderr holds that text.
"""

import json
import shlex
from pathlib import Path

import pytest

from tests.support.workers import twostack

CASES = sorted(path.parent for path in Path(__file__).parent.glob("*/cases/*/pipeline.yaml"))


def text_of(path):
    return path.read_text("utf-8").strip() if path.exists() else ""


def in_one_order(rows):
    """To JSON, 15.0 is 15."""
    plain = (json.loads(json.dumps(row), parse_float=_number) for row in rows)
    return sorted(json.dumps(row, sort_keys=True) for row in plain)


def _number(text):
    return int(text[:-2]) if text.endswith(".0") else float(text)


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.parents[1].name}/{case.name}")
def test_gives_the_rows_of_a_worked_example(case):
    arguments = shlex.split(text_of(case / "arguments")) or case.glob("events.*")
    result = twostack("replay", "pipeline.yaml", *arguments, folder=case)
    assert result.returncode == 0, result.stderr
    says = text_of(case / "says")
    assert says in result.stderr
    assert says or result.stderr.startswith("Read "), "a warning comes first"
    wanted = [json.loads(line) for line in text_of(case / "rows.jsonl").splitlines()]
    columns = {name for row in wanted for name in row}
    rows = map(json.loads, result.stdout.splitlines())
    found = [{name: row[name] for name in columns & row.keys()} for row in rows]
    assert in_one_order(found) == in_one_order(wanted)
