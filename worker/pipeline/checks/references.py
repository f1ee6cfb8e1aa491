"""Rules that join the sections of a pipeline: names of columns and topics, and the registry.

These run on the values that were read, where None stands for one already reported as wrong.
"""

from typing import Any

from worker.aggregates.registry import OPS
from worker.base.hints import computed_as, quoted, spelled, suggest
from worker.expressions import Expression
from worker.pipeline.checks.scalars import INTERNAL_TOPICS
from worker.pipeline.model import AS_OF, REVISED, WINDOW_COLUMNS, avro_name, key_column, mark_column
from worker.pipeline.yaml.nodes import Location, Problems

Values = dict[str, Any]


def check_references(values: Values, problems: Problems) -> None:
    _check_topics(values, problems)
    _check_registry(values, problems)
    columns = _columns(values, problems)
    if values.get("serve") and AS_OF in columns:
        problems.add(
            ("serve",), f"answers have a column {quoted(AS_OF)}. Rename the pipeline's own."
        )
    if _get(values, "sink", "format") == "avro":
        _check_avro_names(columns, problems)
    # Without these, any name might be a column.
    sections = [values.get(name, {}) for name in ("key", "aggregates", "derive", "enrich")]
    if None not in sections and sections[-1].get("columns", ()) is not None:
        _check_uses(values, columns, problems)
        for name in _get(values, "export", "columns") or ():
            _check_number(values, name, ("export", "columns"), "a metric holds", problems)
        if by := (_get(values, "sink", "top") or {}).get("by"):
            _check_number(values, by, ("sink", "top", "by"), "rows are ranked by", problems)


def _get(values: Values, section: str, key: str) -> Any:
    return (values.get(section) or {}).get(key)


def _check_topics(values: Values, problems: Problems) -> None:
    sources, sink = _get(values, "source", "topic") or (), _get(values, "sink", "topic")
    if sink in sources:
        problems.add(
            ("sink", "topic"),
            f"{quoted(sink)} is also a source, so rows would come back as events. "
            "Write to another topic.",
        )
    for topic in (f"{values['name']}{suffix}" for suffix in INTERNAL_TOPICS):
        for section, topics in {"source": sources, "sink": (sink,)}.items():
            if topic in topics:
                message = f"{quoted(topic)} is one of this pipeline's internal topics."
                problems.add((section, "topic"), f"{message} Use another topic, or another name.")


def _check_registry(values: Values, problems: Problems) -> None:
    for section in ("source", "sink"):
        encoding = _get(values, section, "format")
        if encoding in ("avro", "protobuf") and "schema_registry" not in values:
            fix = "Add schema_registry: {url: ...}."
            problems.add((section, "format"), f"{encoding} needs a Schema Registry. {fix}")


def _columns(values: Values, problems: Problems) -> list[str]:
    """A row's columns in order, reporting those that clash."""
    owners = dict.fromkeys(WINDOW_COLUMNS, "a column of every row")
    for name in map(key_column, values["key"] or ()):
        if name in owners:
            fix = f"Give it another name: {computed_as(f'{name}_name', name)}, and key by that."
            problems.add(("key",), f"{quoted(name)} is already {owners[name]}. {fix}")
        owners[name] = "a column of the key"
    for name in map(key_column, _get(values, "sink", "include") or ()):
        if name in owners:
            problems.add(
                ("sink", "include"), f"{quoted(name)} is already {owners[name]}. Remove it."
            )
        owners.setdefault(name, "a column from sink.include")
    if (mark := _mark(values) or _revision_mark(values)) in owners:
        problem = f"this pipeline's rows get a column {quoted(mark or '')} of their own."
        at = ("key",) if owners[mark] == "a column of the key" else ("sink", "include")
        problems.add(at, f"{problem} Give the field another name, under fields.")
    if mark:
        owners[mark] = "the last column of this pipeline's rows"
    for section, role in {"aggregates": "an aggregate", "derive": "a derived column"}.items():
        for name in values.get(section) or ():
            if name in owners:
                problems.add(
                    (section, name), f"{quoted(name)} is already {owners[name]}. Rename it."
                )
            owners.setdefault(name, role)
    for name in _enriched(values):
        if name in owners:
            problem = f"{quoted(name)} is already {owners[name]}."
            problems.add(("enrich", "columns"), f"{problem} Rename it.")
        owners.setdefault(name, "a column from enrich")
    return [name for name in owners if name != mark or _mark(values)]


def _enriched(values: Values) -> tuple[str, ...]:
    return _get(values, "enrich", "columns") or ()


def _revision_mark(values: Values) -> str | None:
    """Only a row that is written again has it."""
    sink, windows = values["sink"] or {}, (values.get("windows") or {}).values()
    is_stepped = any(
        each and "gap" not in each and not isinstance(each.get("every"), str | tuple)
        for each in windows
    )
    is_plain = sink.get("emit", "all") == "all" and sink.get("on_empty", "nothing") == "nothing"
    return REVISED if is_stepped and is_plain else None


def _mark(values: Values) -> str | None:
    sink = values["sink"] or {}
    return mark_column(sink.get("emit"), "top" in sink, bool(_get(values, "time", "revise")))


def _check_avro_names(columns: list[str], problems: Problems) -> None:
    taken: dict[str, str] = {}
    for column in columns:
        if (other := taken.setdefault(avro_name(column), column)) != column:
            clash = f"{quoted(other)} and {quoted(column)} would both be {avro_name(column)}"
            problems.add(("sink", "format"), f"in Avro, the columns {clash}. Rename one.")


def _check_uses(values: Values, columns: list[str], problems: Problems) -> None:
    def check(names: tuple[str, ...], at: Location, later: list[str]) -> None:
        for name in names:
            if name in later:
                problems.add(at, f"{quoted(name)} is not computed yet. Use only columns above.")
            elif name not in known:
                problems.add(at, f"{quoted(name)} is not a column. {_fix(name, at, columns)}")

    known = set(columns)
    derive: dict[str, Expression | None] = values.get("derive") or {}
    last = list(filter(None, [_mark(values)]))
    pending = [name for name in derive if name not in values["aggregates"]]
    pending += [*_enriched(values), *last]
    for name, expression in derive.items():
        check(expression.fields if expression else (), ("derive", name), pending)
        pending = [other for other in pending if other != name]
    if when := _get(values, "sink", "when"):
        check(when.fields, ("sink", "when"), last)
    check(_get(values, "sink", "key") or (), ("sink", "key"), [])


def _fix(name: str, at: Location, columns: list[str]) -> str:
    if at != ("sink", "key"):
        for column in columns:
            if name in column.replace("-", " ").split() and name != column:
                return f"To use the column {quoted(column)}, write field({quoted(column)})."
    return suggest(name, [column for column in columns if ("derive", column) != at])


def _check_number(values: Values, name: str, at: Location, use: str, problems: Problems) -> None:
    measures = [*(values.get("derive") or {}), *values["aggregates"], *_enriched(values)]
    op = OPS.get((values["aggregates"].get(name) or {}).get("op", ""))
    if name not in measures:
        fix = suggest(name, measures)
        problems.add(at, f"{quoted(name)} is not an aggregate or a derived column. {fix}")
    elif op is not None and op.gives_list:
        first = f"{spelled(name)}[0]{'.count' * (op.result == 'top_k')}"
        fix = f"Name a column that derive takes from it, such as {first}."
        problems.add(at, f"{quoted(name)} is a list, and {use} a number. {fix}")
