"""The docs show the recorded results, and targets are judged as stated."""

import pytest

from benchmarks import page, tables
from benchmarks.results import Results, Throughput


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


@pytest.mark.parametrize(("rate", "shown"), [(65, ["65%", "met"]), (64, ["64%", "**missed**"])])
def test_a_target_is_judged_on_the_median_span(rate, shown):
    results = Results(throughput=speeds(twostack=rate, floor=100))
    assert verdict(results, "hop: speed against the floor") == shown


def test_the_faster_python_peer_is_the_one_to_beat():
    results = Results(throughput=speeds(twostack=100) | speeds(steady=False, quix=1, bytewax=4))
    assert verdict(results, "hop: speed against the faster") == ["25.0x†", "**missed**"]


def test_a_peer_that_failed_gives_no_win():
    results = Results(throughput=speeds(twostack=100, quix=1), failed={"bytewax/hop": "exited"})
    assert verdict(results, "hop: speed against the faster") == ["", "not measured"]


def test_the_headline_shows_losses():
    results = Results(throughput=speeds(twostack=100, floor=400, flink=200, quix=1, bytewax=2))
    headline = tables.headline(results)
    assert "| hop | 100 | 25% | 0.5x | not measured | 50x |" in headline
    assert "hop: speed against the floor (25%, target at least 65%)" in headline
