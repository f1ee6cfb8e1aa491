"""The worked examples, through the command."""

import json
from pathlib import Path

import pytest

from tests.support.workers import twostack

CASES = sorted((Path(__file__).parent / "cases").iterdir())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_gives_the_rows_of_a_worked_example(case):
    def rows_in(text):
        return sorted(json.dumps(json.loads(line), sort_keys=True) for line in text.splitlines())

    result = twostack("replay", case / "pipeline.yaml", *case.glob("events.*"))
    assert result.returncode == 0
    assert result.stderr.startswith("Read "), "a warning comes first"
    assert rows_in(result.stdout) == rows_in((case / "rows.jsonl").read_text())
