"""What a column's type is, as far as its values don't say."""

from typing import Any

from worker.aggregates.registry import OPS
from worker.engine.plan.plan import Plan
from worker.pipeline.model import AS_OF, REVISED, Aggregate, key_column

_KEEP_INTEGERS = ("sum", "min", "max", "increase", "largest_k")

# A value that the type must hold, or None; and one whose type it has if there are no others.
Example = tuple[Any, Any]


def examples_in(plan: Plan) -> dict[str, Example]:
    """For the columns that are not just text."""
    pipeline = plan.pipeline

    def sample(name: str | None) -> Any:
        return None if name is None else plan.advice.sample(plan.shape.origin(name))

    found: dict[str, Example] = dict.fromkeys(("window_start", "window_end", AS_OF), (None, 0))
    found |= {"rank": (None, 0), REVISED: (None, False)}
    found |= {key_column(name): (None, _or_text(sample(name))) for name in pipeline.sink.include}
    found |= dict.fromkeys(pipeline.computed, (None, 0.0))
    for name, aggregate in pipeline.aggregates.items():
        if aggregate.op in OPS:
            found[name] = _example(aggregate, sample(next(iter(aggregate.fields), None)))
    return found


def _example(aggregate: Aggregate, sample: Any) -> Example:
    is_weighed = aggregate.options.get("half_life")
    keeps_integers = aggregate.op in _KEEP_INTEGERS and type(sample) is not float and not is_weighed
    always = None if keeps_integers else 0.0
    number = 0 if keeps_integers and type(sample) is int else 0.0
    examples: dict[str, Example] = {
        "integer": (None, 0),
        "number": (always, number),
        "numbers": ([always], [number]),
        "counts": (None, [0]),
        "top_k": (None, [{"value": "", "count": 0}]),
        "any": (None, _or_text(sample)),
        "values": (None, [_or_text(sample)]),
    }
    return examples[OPS[aggregate.op].result_with(aggregate.options)]


def _or_text(sample: Any) -> Any:
    return "" if sample is None else sample
