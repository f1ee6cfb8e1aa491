"""The benchmark's row check accepts the engine's rows, and refuses spoilt ones."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import worker
from benchmarks import encode
from benchmarks.check import MissingRows, WrongRows, check_rows
from benchmarks.streams import Events
from benchmarks.systems.base import Job
from benchmarks.systems.twostack import pipeline_file
from benchmarks.workloads import COMPRESSED, DETAILS, FLAT, MAIN, THREE_WINDOWS

OTHERS = (FLAT["late"][0], FLAT["sketches"][0], THREE_WINDOWS, *dict(DETAILS))
WORKLOADS = {workload.name: workload for workload in (*MAIN, *OTHERS) if workload not in COMPRESSED}


class Sample:
    """A thin stream of 8 keys, so that every key is sampled and windows fill quickly."""

    def __init__(self, name, folder: Path):
        workload = WORKLOADS[name]
        rate = 0.01 if name.startswith("fraud") else 16
        stream = replace(workload.stream, keys=8, rate=rate)
        self.workload, self.events = replace(workload, stream=stream), Events(stream, 1600)
        pipeline = pipeline_file(Job("bench", self.workload, "127.0.0.1:1", "in", folder))
        self.rows = []
        for members in [np.arange(1600)] if stream.spread else self.events.members:
            keys = [stream.key_text(key).encode() for key in self.events.key[members]]
            values = encode.values(self.events, members, keys, b"")
            self.rows += worker.replay(pipeline, map(json.loads, values)).rows
        # The end of a replay also closes windows that hold nothing, with the recipe's closing row.
        self.rows = [row for row in self.rows if row.get("requests") != 0]

    def check(self, rows):
        field = self.workload.stream.key_field
        records = [(row[field].encode(), json.dumps(row).encode()) for row in rows]
        return check_rows(self.workload, self.events, records, int(self.events.ts.max()))


@pytest.mark.parametrize("name", sorted(WORKLOADS.keys() - {"long"}))
def test_right_rows_pass_and_each_wrong_column_fails(name, tmp_path):
    sample = Sample(name, tmp_path)
    assert sample.check(sample.rows) == min(400, len(sample.rows)) > 0
    for column in sample.workload.columns:
        wrong = [
            row | {column: "t" if column == "id" else (row[column] or 0) * 2 + 3}
            for row in sample.rows
        ]
        with pytest.raises(WrongRows, match=f"{column} should be"):
            sample.check(wrong)


@pytest.mark.parametrize(
    "spoil",
    [
        pytest.param(lambda rows: [], id="none"),
        pytest.param(lambda rows: rows[:20] + rows[21:], id="one missing"),
        pytest.param(lambda rows: rows[:21] + rows[20:], id="one twice"),
        pytest.param(lambda rows: rows[::-1], id="out of order"),
        pytest.param(lambda rows: [*rows, rows[0] | {"window": "other"}], id="unknown window"),
    ],
)
def test_lost_and_repeated_rows_fail(spoil, tmp_path):
    sample = Sample("hop", tmp_path)
    with pytest.raises(WrongRows):
        sample.check(spoil(sample.rows))


def test_only_rows_that_may_yet_come_are_worth_waiting_for(tmp_path):
    sample = Sample("hop", tmp_path)
    with pytest.raises(MissingRows):
        sample.check(sample.rows[:20])
    with pytest.raises(WrongRows) as raised:
        sample.check(sample.rows[:20] + sample.rows[21:])
    assert not isinstance(raised.value, MissingRows)
