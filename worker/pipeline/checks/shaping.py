"""Rules for `fields`, `tables`, `transform` and `explode`, and for what reads them.

These run on the values that were read, where None stands for one already reported as wrong.
"""

from collections.abc import Iterator
from pathlib import Path

from worker.base import usercode
from worker.base.errors import ConfigError
from worker.base.hints import quoted, suggest
from worker.expressions import Expression
from worker.expressions.facts import EVENT_TIME, RECORD_KEY, leaf_named
from worker.pipeline.checks.references import Values
from worker.pipeline.model import computed_prefix
from worker.pipeline.yaml.nodes import Location, Problems


def check_shaping(values: Values, folder: Path | None, problems: Problems) -> None:
    source, fields = values["source"] or {}, values.get("fields", {})
    if transform := source.get("transform"):
        _check_function(transform, ("source", "transform"), folder, problems)
    if function := (values.get("enrich") or {}).get("function"):
        _check_function(function, ("enrich", "function"), folder, problems)
    for name, table in (values.get("tables") or {}).items():
        if table is not None:
            _check_table(table, ("tables", name), values, folder, problems)
    for name in fields or ():
        if name.startswith("$"):
            problems.add(("fields", name), "names that start with $ are the record's. Rename it.")
    for at, expression in (*_of_events(values), *_of_rows(values)):
        _check_lookups(expression, at, values.get("tables", {}), problems)
    for at, expression in _of_rows(values):
        for fact in expression.facts:
            fix = "Keep it with an aggregate such as last, of a field that fields computes from it."
            if fact == RECORD_KEY:
                fix = f"With key: {RECORD_KEY}, it is the column key."
            problems.add(at, f"this reads a row, and {fact} belongs to a record. {fix}")
    if fields is not None:
        _check_time(values, problems)
        if source.get("format") == "text" and "transform" not in source:
            _check_text(values, problems)


def _check_function(reference: str, at: Location, folder: Path | None, problems: Problems) -> None:
    try:
        if not callable(usercode.find(reference, folder)):
            problems.add(at, f"{quoted(reference)} is not a function.")
    except ConfigError as error:
        problems.add(at, str(error))


def _check_table(
    table: Values, at: Location, values: Values, folder: Path | None, problems: Problems
) -> None:
    if ("topic" in table) == ("file" in table):
        problems.add(at, "takes either a topic or a file, as in {file: plans.csv, key: id}.")
    elif "topic" in table:
        if "value" in table and table.get("format") == "text":
            problems.add((*at, "value"), "names a field, and plain text has none. Remove it.")
        if table.get("format") in ("avro", "protobuf") and "schema_registry" not in values:
            fix = "Add schema_registry: {url: ...}."
            problems.add((*at, "format"), f"{table['format']} needs a Schema Registry. {fix}")
    else:
        if "key" not in table:
            problems.add((*at, "key"), "is missing. It takes the column that lookup searches.")
        if "format" in table:
            problems.add((*at, "format"), "is for a topic. A file's content tells. Remove it.")
        if "value" in table:
            problems.add((*at, "value"), "is for a topic. A file's row is the entry. Remove it.")
        if table["file"] and not (folder or Path()).joinpath(table["file"]).is_file():
            where = f"in {folder}" if folder else "in the working directory"
            problems.add((*at, "file"), f"there is no file {quoted(table['file'])} {where}.")


def _check_lookups(
    expression: Expression, at: Location, tables: Values | None, problems: Problems
) -> None:
    for name in expression.tables:
        if tables is not None and name not in tables:
            fix = suggest(name, tables) if tables else "Add it under tables."
            problems.add(at, f"{quoted(name)} is not a table. {fix}")


def _check_time(values: Values, problems: Problems) -> None:
    timed: dict[str, bool] = {}
    for name, expression in values.get("fields", {}).items():
        read = [computed_prefix(path, timed) for path in expression.fields] if expression else []
        is_direct = expression is not None and EVENT_TIME in expression.facts
        timed[name] = is_direct or any(timed[each] for each in read if each)
    field = (values.get("time") or {}).get("field")
    if field and (name := computed_prefix(field, timed)) and timed[name]:
        problem = f"{quoted(name)} is computed from {EVENT_TIME}, which is read from this field."
        problems.add(("time", "field"), f"{problem} For the record's own time, use $timestamp.")


def _check_text(values: Values, problems: Problems) -> None:
    def check(name: str, at: Location, known: list[str]) -> None:
        if computed_prefix(name, known) is None:
            fix = suggest(name, known) if known else "Cut it out of $value under fields."
            fix = "Move it above this one." if computed_prefix(name, fields) else fix
            problems.add(at, f"a text record has no field {quoted(name)}. {fix}")

    fields = list(values.get("fields", {}))
    if values["source"].get("explode"):
        fix = "Use format: json, or a transform that returns a list."
        problems.add(("source", "explode"), f"a text record holds no array. {fix}")
    for at, expression in _of_events(values):
        for name in expression.fields:
            check(name, at, fields[: fields.index(str(at[1]))] if at[0] == "fields" else fields)
    for at, named in _names(values):
        if named and leaf_named(named)[0] == "field":
            check(named, at, fields)


def _names(values: Values) -> Iterator[tuple[Location, str | None]]:
    yield from ((("key",), name) for name in values["key"] or ())
    yield ("time", "field"), (values.get("time") or {}).get("field")
    for name in (values["source"].get("dedupe") or {}).get("by") or ():
        yield ("source", "dedupe", "by"), name
    for name, aggregate in (values["aggregates"] or {}).items():
        for setting in ("field", "by", "key"):
            named = (aggregate or {}).get(setting)
            for each in named if isinstance(named, tuple) else [named]:
                yield ("aggregates", name, setting), each
    yield from ((("sink", "include"), name) for name in (values["sink"] or {}).get("include") or ())


def _of_events(values: Values) -> list[tuple[Location, Expression]]:
    found: dict[Location, Expression | None] = {
        ("source", "where"): (values["source"] or {}).get("where")
    }
    found |= {("fields", name): each for name, each in (values.get("fields") or {}).items()}
    for name, aggregate in (values["aggregates"] or {}).items():
        found["aggregates", name, "where"] = (aggregate or {}).get("where")
    return [(at, expression) for at, expression in found.items() if expression]


def _of_rows(values: Values) -> list[tuple[Location, Expression]]:
    found: dict[Location, Expression | None] = {
        ("sink", "when"): (values["sink"] or {}).get("when")
    }
    found |= {("derive", name): each for name, each in (values.get("derive") or {}).items()}
    return [(at, expression) for at, expression in found.items() if expression]
