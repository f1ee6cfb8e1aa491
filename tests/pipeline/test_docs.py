"""The manual's examples, the reference and the JSON Schema stay true to the code.

A `yaml` block with a `name` is a whole pipeline. Any other is a fragment, laid over a small valid
pipeline. A block that opens as `yaml title="..."` is something else, and is skipped.
"""

import doctest
import os
import re
import subprocess
import sys
import textwrap

import pytest
import yaml
from jsonschema import Draft7Validator

import worker
from tests.pipeline import reference
from tests.pipeline.reference import ROOT
from tests.pipeline.samples import pipeline_text
from worker.kafka.client.properties import check_property
from worker.pipeline.checks.schema import json_schema
from worker.pipeline.load import load_pipeline, parse_pipeline

RECIPES = ROOT / "config" / "pipelines"
PYTHON_PAGE = ROOT / "docs" / "python.md"
VALIDATOR = Draft7Validator(json_schema())
BASE = pipeline_text(
    source="{topic: example-in}",
    sink="{topic: example-out}",
    windows="{w: {size: 1d, every: event}}",
    schema_registry="{url: 'http://registry'}",
)


def blocks(page, language):
    text = page.read_text("utf-8")
    for block in re.finditer(rf"^ *```{language}\n(.*?)^ *```", text, re.DOTALL | re.MULTILINE):
        yield f"{page.name}:{text.count(chr(10), 0, block.start()) + 1}", textwrap.dedent(block[1])


def examples():
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))):
        for place, text in blocks(page, "ya?ml"):
            yield pytest.param(text, id=place)


def completed(fragment):
    whole = yaml.safe_load(BASE)
    if "rollup" in fragment or {"top", "emit"} & set(fragment.get("sink", ())):
        whole["windows"] = {"w": {"size": "1m"}}
    for name, section in fragment.items():
        whole[name] = whole[name] | section if name in ("source", "sink") else section
    return whole


@pytest.mark.parametrize("text", list(examples()))
def test_an_example_in_the_manual_is_valid(text, monkeypatch):
    for name in re.findall(r"\$\{(\w+)\}", text):
        monkeypatch.setenv(name, "https://example" if "URL" in name else "example")
    data = yaml.safe_load(text)
    whole = "name" in data
    pipeline = parse_pipeline(text if whole else completed(data), folder=RECIPES)
    assert not any(check_property(*item) for item in pipeline.kafka.items())
    VALIDATOR.validate(data if whole else completed(data))


@pytest.mark.parametrize(
    "path",
    sorted([*RECIPES.glob("*.yaml"), *ROOT.glob("tests/**/cases/*/pipeline.yaml")]),
    ids=lambda path: f"{path.parent.name}/{path.name}",
)
def test_a_shipped_pipeline_loads_and_fits_the_json_schema(path):
    assert load_pipeline(path).windows
    VALIDATOR.validate(yaml.safe_load(path.read_text("utf-8")))


@pytest.mark.parametrize(
    "sections",
    [
        {"name": None},
        {"name": "a b"},
        {"typo": "1"},
        {"commit_every": "5"},
        {"source": "{topic: in, format: xml}"},
        {"kafka": "{transactional.id: t}"},
        {"windows": "{}"},
        {"windows": "{w: {size: soon}}"},
        {"aggregates": "{a: {op: avg, field: x}}"},
        {"aggregates": "{a: {op: sum}}"},
        {"aggregates": "{a: {op: sum, field: x, k: 3}}"},
        {"aggregates": "{a: {op: quantile, field: x, q: 99}}"},
    ],
    ids=str,
)
def test_the_json_schema_refuses_what_the_loader_does(sections):
    text = pipeline_text(**sections)
    assert not VALIDATOR.is_valid(yaml.safe_load(text))
    with pytest.raises(worker.ConfigError):
        parse_pipeline(text)


def test_the_json_schema_takes_a_variable_for_any_value():
    aggregates = "{a: {op: distinct, field: x, precision: '${P}', exact: '${E}', over: '${O}'}}"
    VALIDATOR.validate(yaml.safe_load(pipeline_text(name="${N}", aggregates=aggregates)))


def test_the_generated_files_are_current():
    stale = "Run python -m tests.pipeline.reference"
    printed = subprocess.check_output([sys.executable, "-m", "worker", "schema"], text=True)
    Draft7Validator.check_schema(json_schema())
    assert reference.SCHEMA_FILE.read_text("utf-8") == printed, stale
    assert reference.REFERENCE.read_text("utf-8") == reference.reference_text(), stale


def test_the_python_page_names_the_whole_public_api():
    text = PYTHON_PAGE.read_text("utf-8")
    assert [name for name in worker.__all__ if not re.search(rf"`{name}\b", text)] == []


def test_the_python_page_s_sessions_give_what_they_show():
    sessions = "\n".join(text for _, text in blocks(PYTHON_PAGE, "pycon"))
    test = doctest.DocTestParser().get_doctest(sessions, {}, "python.md", None, 0)
    failed, attempted = doctest.DocTestRunner().run(test)
    assert attempted and not failed


def test_the_python_page_s_test_passes(tmp_path):
    ((_, pipeline),) = blocks(PYTHON_PAGE, "yaml")
    ((_, test),) = blocks(PYTHON_PAGE, "python")
    (tmp_path / "pages.yaml").write_text(pipeline)
    (tmp_path / "test_pages.py").write_text(test)
    environment = os.environ | {"PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    environment.pop("PYTEST_ADDOPTS", None)
    command = [sys.executable, "-m", "pytest", "-q"]
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
