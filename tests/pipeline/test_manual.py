"""The manual's links lead somewhere, and its worked examples give what they show."""

import json
import re
import subprocess
import sys

import pytest
import yaml

from tests.pipeline.reference import ROOT
from tests.pipeline.samples import pipeline_text
from tests.pipeline.test_docs import blocks
from tests.support.workers import twostack
from worker import replay
from worker.pipeline.load import parse_pipeline

README = ROOT / "README.md"
DOCS = ROOT / "docs"
PAGES = [README, ROOT / "CHANGELOG.md", ROOT / "benchmarks/README.md", *sorted(DOCS.rglob("*.md"))]


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)


def links(page):
    return re.findall(r"\]\((?!https?:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def first(page, language):
    return next(blocks(page, language))[1]


def pipeline_with(fragment):
    whole = yaml.safe_load(pipeline_text(windows="{w: {size: 1m}}", time="{field: ts}"))
    for name, section in yaml.safe_load(fragment).items():
        whole[name] = whole[name] | section if name in ("source", "sink") else section
    return whole


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_links_to_every_page():
    assert {str(page.relative_to(ROOT)) for page in PAGES[1:]} <= set(links(README))


def test_the_readme_s_event_gives_the_row_that_it_shows(tmp_path):
    (tmp_path / "pages.yaml").write_text(first(README, "yaml"))
    (event,) = re.findall(r"^echo '(.+)' \|$", README.read_text("utf-8"), re.MULTILINE)
    command = [sys.executable, "-m", "worker", "replay", tmp_path / "pages.yaml", "-"]
    rows = subprocess.check_output(command, input=event, text=True, cwd=ROOT).splitlines()
    assert json.loads(rows[0]) == pytest.approx(json.loads(first(README, "json")), abs=1e-9)


@pytest.mark.parametrize("name", ["1-first-pipeline.md", "3-features-and-history.md"])
def test_the_guide_s_commands_print_what_it_shows(tmp_path, name):
    page = DOCS / "guide" / name
    files = re.findall(r'^```\w+ title="(.+?)"\n(.*?)^```', page.read_text("utf-8"), re.S | re.M)
    for file, text in files:
        (tmp_path / file).write_text(text)
    command, shown = first(page, "console").split("\n", 1)
    result = twostack(*command.split()[2:], folder=tmp_path)
    assert result.stdout == shown, result.stderr


def translations():
    text = (DOCS / "coming-from.md").read_text("utf-8")
    return re.findall(r"^\| [^|]+ \| `([^`]+)` \|[^|]*\|$", text, re.MULTILINE)


@pytest.mark.parametrize("fragment", translations())
def test_another_system_s_term_is_translated_to_valid_yaml(fragment):
    parse_pipeline(pipeline_with(fragment))


def test_the_two_spellings_of_a_record_give_one_row():
    page = DOCS / "input.md"
    tidy, untidy = map(json.loads, first(page, "json").splitlines())
    pipeline = pipeline_with(first(page, "yaml"))
    (row,) = replay(pipeline, [tidy]).rows
    assert replay(pipeline, [untidy]).rows == [row]


def test_the_aggregate_of_your_own_obeys_the_laws_and_works(tmp_path):
    page, path = DOCS / "aggregates.md", tmp_path / "prices.yaml"
    (tmp_path / "spread.py").write_text(first(page, "python"))
    path.write_text(yaml.safe_dump(pipeline_with(first(page, 'yaml title="in the pipeline"'))))
    subprocess.run([sys.executable, "-m", "worker", "validate", path], check=True, cwd=ROOT)
    events = [{"k": "a", "ts": 1_700_000_000, "price": price} for price in (5, 9, 2)]
    assert [row["spread"] for row in replay(path, events).rows] == [7]
