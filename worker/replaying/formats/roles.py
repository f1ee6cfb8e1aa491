"""What a pipeline does with each column, which decides how its cells are read."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from worker.pipeline.model import Pipeline, Time

_OPS_ON_TEXT = ("distinct", "top_k")
_OPS_ON_ANYTHING = ("count", "first", "last", "arg_min", "arg_max", "last_k")


@dataclass(frozen=True)
class Roles:
    identifiers: Collection[str] = ()  # compared as text, where 1.10 is not 1.1
    times: Collection[str] = ()
    time: Time = field(default_factory=Time)
    as_avro: bool = False  # typed times are read as they are from the pipeline's topic


def roles_in(pipeline: Pipeline) -> Roles:
    aggregates, dedupe = pipeline.aggregates.values(), pipeline.source.dedupe
    texts: list[str | None] = [
        *pipeline.key,
        *(name for key in pipeline.other_keys for name in key),
        *(each.fields[0] for each in aggregates if each.op in _OPS_ON_TEXT),
    ]
    texts += dedupe.by if dedupe else ()
    texts += [name for each in pipeline.conditions().values() for name in each.read_as_text()]
    numeric = [each for each in aggregates if each.op not in _OPS_ON_TEXT + _OPS_ON_ANYTHING]
    numbers: list[str | None] = [name for each in numeric for name in each.fields]
    numbers += [pipeline.time.field, *(each.by for each in aggregates)]
    identifiers = _columns(pipeline, texts, as_text=True) - _columns(pipeline, numbers)
    times = _columns(pipeline, [pipeline.time.field, pipeline.time.arrival])
    return Roles(identifiers, times, pipeline.time, pipeline.source.format in ("avro", "protobuf"))


def _columns(pipeline: Pipeline, names: Iterable[str | None], as_text: bool = False) -> set[str]:
    """Those whose cells reach these names unchanged or, if `as_text`, reach any text function."""
    found = {name for name in names if name is not None}
    for name, expression in reversed(list(pipeline.fields.items())):
        if name in found:
            found = found - {name} | set(expression.passed_on())
        found.update(expression.read_as_text() if as_text else ())
    return found
