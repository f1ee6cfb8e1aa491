"""Names that were probably meant as expressions. A field may be called anything, so they load."""

import re
from collections.abc import Iterator

from worker.base.hints import computed_as, quoted
from worker.expressions import Expression
from worker.pipeline.model import Pipeline

# Far likelier to be a name, like user-agent, than a subtraction.
_HYPHENED = re.compile(r"[\w.$@]+(?:-[\w.$@]+)*")
_LONGEST = 1000


def as_expression(name: str) -> Expression | None:
    """What the name would compute, if it were an expression that does more than read a field."""
    try:
        expression = Expression(name) if len(name) <= _LONGEST else None
    except ValueError:
        return None
    computes = expression and expression.leaves and expression.tree != ("field", name)
    return expression if computes else None


def advice_for(name: str, stem: str) -> str:
    """`stem` is a name for the computed field."""
    return f"To compute it, {computed_as(stem, name)} and write {stem} in its place."


def name_warnings(pipeline: Pipeline) -> Iterator[str]:
    for place, name, number in _misread(pipeline):
        stem = re.sub(r"\W+", "_", place.removeprefix("aggregates.").removeprefix("source."))
        problem = f"{quoted(name)} is read as a field's name, and not as an expression."
        stem = f"computed_{stem}_{number + 1}" if number else f"computed_{stem}"
        yield f"{place}: {problem} {advice_for(name, stem)}"


def misread_names(pipeline: Pipeline) -> set[str]:
    """Those that `name_warnings` speaks of."""
    return {name for _, each, _ in _misread(pipeline) for name in (each, *each.split(", "))}


def _misread(pipeline: Pipeline) -> Iterator[tuple[str, str, int]]:
    """Each one's place in the file, its text, and its position there."""
    for place, names in pipeline.names().items():
        for number, name in enumerate(rejoined(names)):
            is_name = name in pipeline.fields or _HYPHENED.fullmatch(name)
            if not is_name and as_expression(name):
                yield place, name, number


def rejoined(names: tuple[str, ...]) -> Iterator[str]:
    """In a YAML list, coalesce(a, b) falls into two names."""
    begun = ""
    for name in names:
        begun = f"{begun}, {name}" if begun else name
        if begun.count("(") <= begun.count(")"):
            yield begun
            begun = ""
