"""Labels are read as events, and come back as they came."""

import datetime

import pandas
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import worker
from tests.history.jobs import CARDS, START, replay, write_lines

PAID = [{"card": 7, "ts": START, "amount": 10}]


@pytest.fixture
def events(tmp_path):
    return write_lines(tmp_path / "events.jsonl", PAID)


@pytest.mark.parametrize(
    ("cells", "values", "kind"),
    [
        (["1", "NA", "-3"], [1, None, -3], "int64"),
        (["0.25", "1e-05", ""], [0.25, 1e-5, None], "double"),
        (["1.1", "1.10", "NA"], ["1.1", "1.10", "NA"], "string"),
        (["7", "007", ""], ["7", "007", None], "string"),
        (["1", "+1", "1e3"], ["1", "+1", "1e3"], "string"),
        (["True", "FALSE", ""], [True, False, None], "bool"),
        (["NA", "NA", ""], ["NA", "NA", None], "string"),
    ],
)
def test_a_column_of_csv_is_numeric_only_if_it_prints_back(tmp_path, events, cells, values, kind):
    lines = ["card,ts,x", *(f"7,2026-01-01T00:00:0{n}+00:00,{x}" for n, x in enumerate(cells))]
    (labels := tmp_path / "labels.csv").write_text("\n".join(lines))
    rows, _ = replay(tmp_path, events, "--at", labels)
    assert [(row["card"], row["x"]) for row in rows] == [(7, each) for each in values]
    for name in "out.csv", "out.parquet":
        replay(tmp_path, events, "--at", labels, "--output", tmp_path / name)
    for own, line in zip(lines, (tmp_path / "out.csv").read_text().splitlines(), strict=True):
        assert line.startswith(f"{own},")
    column = pq.read_table(tmp_path / "out.parquet")["x"]
    assert (column.to_pylist(), str(column.type)) == (values, kind)


def test_one_run_s_output_serves_as_the_next_one_s_labels(tmp_path, events):
    moment = datetime.datetime(2026, 1, 1, 0, 0, 1, tzinfo=datetime.UTC)
    own = {"card": pa.array([7], pa.int32()), "ts": [moment], "n": [{"a": 0.5, "A": b"\xff"}]}
    pq.write_table(labels := pa.table(own), file := tmp_path / "0.parquet")
    for run in 1, 2:
        replay(tmp_path, events, "--at", file, "--output", file := tmp_path / f"{run}.parquet")
    found = pq.read_table(file)
    assert found.select(["card", "ts", "label_n"]).rename_columns(list(own)).equals(labels)
    assert (found["label_label_n"][0].as_py(), found["n"][0].as_py()) == (1, 1)
    assert {"label_window_end", "label_as_of", "label_total"} < set(found.column_names)


def test_a_computed_column_is_the_served_one_and_the_label_keeps_its_own():
    pipeline = CARDS | {
        "fields": {"amount": "amount / 100", "fee": "amount * 2"},
        "derive": {"share": "fee / total"},
        "sink": {"topic": "out", "include": ["amount", "fee"]},
    }
    label = {"card": 7, "ts": START + 1, "amount": 50}
    (row,) = worker.replay(pipeline, PAID, at=[label]).rows
    assert (row["label_amount"], row["amount"], row["fee"], row["share"]) == (50, 0.5, 1, 10)
    with pytest.warns(UserWarning, match='"amount" is in none'):
        worker.replay(pipeline, PAID, at=[{"card": 7, "ts": START + 1}])


@pytest.mark.parametrize("time", [{"format": "%d/%m/%Y"}, {"format": "%Y-%d-%m"}, {"unit": "ns"}])
def test_iso_8601_and_typed_times_are_read_whatever_the_format(time):
    pipeline = CARDS | {"time": {"field": "ts"} | time}
    paid = [{"card": 7, "ts": "2026-01-02T00:00:00Z"}]
    for asked in "2026-01-02T00:00:01Z", pandas.Timestamp("2026-01-02 00:00:01"):
        labels = pandas.DataFrame({"card": [7], "asked": [asked]}, index=[5])
        found = worker.replay(pipeline, paid, at=labels, label_time="asked").to_pandas()
        assert found[["card", "asked"]].equals(labels.reset_index(drop=True))
        assert (found.n[0], found.as_of[0]) == (1, START + 86_400_999)


def test_labels_in_files_of_several_kinds_are_one_table(tmp_path, events):
    (folder := tmp_path / "labels" / "split=test").mkdir(parents=True)
    (folder / "a.csv").write_text(f"card,ts,y\n7,{START + 1},1\n")
    pq.write_table(pa.table({"card": [7], "ts": [START + 2], "z": [0.5]}), folder / "b.parquet")
    rows, _ = replay(tmp_path, events, "--at", folder.parent)
    found = [[row[name] for name in ("card", "y", "z", "split")] for row in rows]
    assert found == [[7, 1, None, "test"], [7, None, 0.5, "test"]]


def test_no_labels_give_their_columns_all_the_same():
    labels = pa.table({"card": pa.array([], pa.int16()), "ts": pa.array([], pa.date32())})
    assert pa.table(worker.replay(CARDS, PAID, at=labels)).select([0, 1]).equals(labels)


@pytest.mark.parametrize("option", [["--inclusive"], ["--label-time=x"], ["--arrival-field=x"]])
def test_an_option_about_labels_needs_them(tmp_path, events, option):
    assert "Name them with --at" in replay(tmp_path, events, *option, status=2)[1]
