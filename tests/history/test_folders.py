"""Folders, globs, Hive's columns, and files that stand for topics."""

import pandas
import pytest

import worker
from tests.history.jobs import CARDS, START, replay, write_lines

SHOPS = CARDS | {"sink": {"topic": "out", "include": ["shop", "day"]}}
ADS = CARDS | {
    "source": {"topic": ["views", "clicks"]},
    "aggregates": {"clicks": {"op": "count", "where": '$topic == "clicks"'}, "n": {"op": "count"}},
}


@pytest.fixture
def lake(tmp_path):
    """Hive's folders, around files of three kinds, with all that Spark leaves beside them."""
    lake = tmp_path / "lake"
    places = ["day=1/shop=a%2Fb", "day=2/shop=007", "day=3/shop=__HIVE_DEFAULT_PARTITION__"]
    for place in (*places, "_temporary/0", ".hidden"):
        (lake / place).mkdir(parents=True)
    events = [{"card": "a", "ts": START + n, "amount": 10**n} for n in range(3)]
    pandas.DataFrame(events[:1]).to_parquet(lake / places[0] / "part-0.snappy.parquet")
    pandas.DataFrame(events[1:2]).to_csv(lake / places[1] / "part-0.csv", index=False)
    write_lines(lake / places[2] / "part-0.json", [events[2] | {"day": "own"}])
    for litter in "_SUCCESS", "_temporary/0/part.json", ".hidden/x.json", "day=1/.part-0.crc":
        write_lines(lake / litter, events)
    return lake


@pytest.mark.parametrize("path", ["", "/", "/*", "/**", "/day=*/*/part-*", "/**/part*"])
def test_a_folder_or_a_glob_is_its_files(tmp_path, lake, path):
    rows, said = replay(tmp_path, f"{lake}{path}", pipeline=SHOPS)
    found = [(row["day"], row["shop"], row["total"]) for row in rows]
    assert found == [(1, "a/b", 1), (2, "007", 11), ("own", None, 111)]
    assert said.startswith("Read 3 records")
    assert worker.replay(SHOPS, f"{lake}{path}").rows == rows


def test_what_holds_no_usable_files_is_refused(tmp_path, lake):
    assert "found no files" in replay(tmp_path, lake / "*.orc", status=2)[1]
    assert "No such file" in replay(tmp_path, lake / "none", status=2)[1]
    (lake / "_delta_log").mkdir()
    for path in lake, lake / "**" / "*.parquet":
        assert "Delta's format" in replay(tmp_path, path, status=2)[1]


@pytest.mark.parametrize("order", ["--sort", "--no-sort"])
def test_each_file_stands_for_its_topic(tmp_path, order):
    own = {"views": [0, 90_000, 100_000], "clicks": [1, 95_000]}
    events = {x: [{"card": "a", "ts": START + ms} for ms in times] for x, times in own.items()}
    files = [f"--topic={x}={write_lines(tmp_path / x, lines)}" for x, lines in events.items()]
    rows, _ = replay(tmp_path, *files, order, pipeline=ADS)
    assert [(row["clicks"], row["n"]) for row in rows] == [(0, 1), (1, 2), (0, 1), (1, 2), (1, 3)]
    assert worker.replay(ADS, events).rows == rows
    assert "--topic NAME=FILE" in replay(tmp_path, tmp_path / "views", pipeline=ADS, status=2)[1]
    wrong = f"--topic=view={tmp_path / 'views'}"
    assert 'Did you mean "views"' in replay(tmp_path, wrong, pipeline=ADS, status=2)[1]
