"""A small valid pipeline to vary, and the problems that a variant draws."""

import pytest
from hypothesis import settings

from worker.base.errors import ConfigError
from worker.pipeline.load import parse_pipeline

seeded = settings(max_examples=200, derandomize=True, deadline=None, database=None)

SECTIONS = {
    "name": "p",
    "source": "{topic: in}",
    "key": "k",
    "windows": "{w: {size: 1m, every: 10s}}",
    "aggregates": "{n: {op: count}}",
    "sink": "{topic: out}",
}


def pipeline_text(**sections):
    """The given sections come first, so the first of them starts on line 1."""
    merged = sections | {name: text for name, text in SECTIONS.items() if name not in sections}
    return "".join(f"{name}: {text}\n" for name, text in merged.items() if text is not None)


def loaded(**sections):
    return parse_pipeline(pipeline_text(**sections))


def problems_in(source):
    with pytest.raises(ConfigError) as caught:
        parse_pipeline(source)
    return str(caught.value).split("\n")


def problem(**sections):
    (only,) = problems_in(pipeline_text(**sections))
    return only
