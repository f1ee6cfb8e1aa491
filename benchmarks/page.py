"""Fills the marked blocks of the docs from the recorded results."""

import re
from collections.abc import Callable

from benchmarks import chart, comparison, tables
from benchmarks.process import ROOT
from benchmarks.results import Results

RECORD = ROOT / "benchmarks" / "results.json"
PAGES = (ROOT / "docs" / "performance.md", ROOT / "README.md", RECORD.with_name("README.md"))
CHART = ROOT / "docs" / "images" / "window-length.png"
BLOCK = re.compile(r"(<!-- bench:(\w+) -->\n).*?(<!-- /bench -->)", re.DOTALL)


def filled(text: str, results: Results) -> str:
    """A block is named after the function of `comparison` or `tables` that writes it."""

    def block(match: re.Match[str]) -> str:
        write: Callable[[Results], str] = (vars(tables) | vars(comparison))[match[2]]
        return f"{match[1]}\n{write(results)}\n\n{match[3]}"

    return BLOCK.sub(block, text)


def recorded() -> Results:
    return Results.read(RECORD) if RECORD.exists() else Results()


def redraw() -> None:
    results = recorded()
    for page in PAGES:
        page.write_text(filled(page.read_text(), results))
    chart.draw(results, CHART)
