"""The docs show the recorded results, and targets are judged as stated."""

import pytest

from benchmarks import page, tables
from benchmarks.results import Engine, Results, Throughput


def speeds(steady=True, **rates):
    return {
        f"{system}/hop": Throughput([rate / 2, rate, rate * 5], rate, steady, 1, 1, rows_checked=1)
        for system, rate in rates.items()
    }


def verdict(results, subject):
    [line] = [line for line in tables.verdicts(results).splitlines() if f"| {subject}" in line]
    return [cell.strip() for cell in line.split("|")[3:5]]


@pytest.mark.parametrize("path", page.PAGES, ids=lambda path: path.name)
def test_generated_blocks_are_current(path):
    text = path.read_text()
    assert text == page.filled(text, page.recorded()), "run: make bench ARGS=--page"


@pytest.mark.parametrize(("rate", "shown"), [(72, ["72%", "met"]), (71, ["71%", "**missed**"])])
def test_a_target_is_judged_on_the_median_span(rate, shown):
    results = Results(throughput=speeds(twostack=rate, floor=100))
    assert verdict(results, "hop: speed against the floor") == shown


def test_the_faster_python_peer_is_the_one_to_beat():
    results = Results(throughput=speeds(twostack=100) | speeds(steady=False, quix=1, bytewax=4))
    assert verdict(results, "hop: speed against the faster") == ["25.0x†", "**missed**"]


def test_a_peer_that_failed_gives_no_win():
    results = Results(throughput=speeds(twostack=100, quix=1), failed={"bytewax/hop": "exited"})
    assert verdict(results, "hop: speed against the faster") == ["", "not measured"]


def test_three_windows_are_judged_without_the_drift_that_the_floor_shows():
    def found(rate, state=0):
        return Throughput([rate], rate, True, 1, state, rows_checked=1)

    one = {"twostack/hop": found(60, state=2), "floor/hop": found(100)}
    three = {"twostack/three-windows": found(25, state=6), "floor/three-windows": found(50)}
    results, subject = Results(throughput=one | three), "Three windows with one step, against one"
    assert verdict(results, f"{subject}: CPU") == ["1.20x", "met"]
    assert verdict(results, f"{subject}: state") == ["3.00x", "**missed**"]


def test_floats_are_judged_by_their_cost():
    results = Results(engine=Engine(integers=150, floats=100, rows_checked=1))
    assert verdict(results, "The engine on floats") == ["1.50x", "**missed**"]


def test_the_headline_shows_losses():
    results = Results(throughput=speeds(twostack=100, floor=400, flink=200, quix=1, bytewax=2))
    headline = tables.headline(results)
    assert "| hop | 100 | 25% | 0.5x | not measured | 50x |" in headline
    assert "hop: speed against the floor (25%, target at least 72%)" in headline
