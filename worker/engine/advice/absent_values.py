"""Words for a value that no event has had: why that may be, and what to write instead."""

import json
import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from typing import Any

from worker.base.hints import computed_as, in_yaml, listed, many, nearest, quoted, spelled
from worker.base.privacy import marked
from worker.base.values import shown
from worker.events.paths import ARRAY, JSON_TEXT, joined
from worker.events.shaping.shape import Origin
from worker.expressions.binding import Search
from worker.expressions.facts import header_in
from worker.pipeline.checks.names import advice_for, as_expression
from worker.pipeline.model import Pipeline, computed_prefix

_BASE64 = re.compile(r"(?![a-z]+$|[A-Z][a-z]+$)(?:[\w+/]{4}){0,10}[\w+/]{2}[\w+/=]{2}", re.ASCII)
_DATE = re.compile(r"\d{4}-\d\d-\d\d|.*\b[A-Za-z]{3}.*\b\d{4}\b.*")
_DATA_AS_NAME = re.compile(r"\d{4}|[^\w.$-]|(?:^|\.)\d")
_LONGEST_PATH = 200


class SeenPaths:
    """The paths that a sample of records held, as they are after `explode`."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self._paths = pipeline, set[str]()

    def add(self, paths: list[str]) -> None:
        self._paths.update(self._exploded(path[:_LONGEST_PATH]) for path in paths[:1000])

    def __contains__(self, path: str) -> bool:
        return path in self._paths

    def why_unseen(self, path: str) -> str:
        """Sentences to follow the warning, or nothing."""
        return f" {next(self._fixes(path))}".rstrip()

    def nearest(self, path: str, outer: str = "") -> str:
        """A sentence to follow a warning, or nothing. `outer` is left out of the answer."""
        if not (match := self._match(path, outer)):
            return ""
        # A record may use data as names, such as card numbers or addresses.
        name = marked(quoted(match), match) if _DATA_AS_NAME.search(match) else quoted(match)
        return f" The nearest one that appears is {name}."

    def _match(self, path: str, outer: str = "") -> str | None:
        inside = (each.removeprefix(outer) for each in self._paths if each.startswith(outer))
        bare = sorted({each.replace(ARRAY, "").removesuffix(JSON_TEXT) for each in inside})
        deeper = [each for each in bare if each.endswith(f".{path}")]
        return next(iter(get_close_matches(path, deeper or bare, n=1, cutoff=0)), None)

    def _exploded(self, path: str) -> str:
        array = self._pipeline.source.array_path
        if array is None:
            return path
        outer, *inner = path.removeprefix(f"{ARRAY}.").split(ARRAY)
        for part in inner:
            outer += part if f"{array}.".startswith(f"{outer}.") else ARRAY + part
        return outer

    def _fixes(self, path: str) -> Iterator[str]:
        pipeline = self._pipeline
        readers = [each.text for each in pipeline.expressions().values() if path in each.fields]
        for seen in sorted(self._paths):
            if ARRAY in seen and seen.replace(ARRAY, "") == path:
                array = seen.rpartition(ARRAY)[0].replace(ARRAY, "")
                fix = f"For an event from each element, set source.explode: {array}."
                outer, *inner = seen.split(ARRAY)
                # After a bracket, an expression can follow only plain names.
                if all(spelled(part[1:]) == part[1:] for part in inner):
                    first = "[0]".join([spelled(outer), *inner])
                    fix += f" For the first element's, {computed_as(path, first)}."
                yield f"It is inside an array. {fix}"
            elif seen.endswith(JSON_TEXT) and path.startswith(f"{seen.removesuffix(JSON_TEXT)}."):
                outer = seen.removesuffix(JSON_TEXT)
                fix = computed_as(outer, f"parse_json({spelled(outer)})")
                yield f"{outer} is text that holds JSON: {fix} at the top."
            elif path in re.split(r"[^\w.]+", seen) and any(seen in text for text in readers):
                yield f"To read {quoted(seen)} in an expression, write {spelled(seen)}."
        for name, expression in pipeline.fields.items():
            if path in expression.fields and computed_prefix(path, pipeline.fields) not in (
                None,
                name,
            ):
                yield f"It is computed below fields.{name}, which reads it: move it above."
        if as_expression(path):
            yield advice_for(path, "computed")
        match, advice = self._match(path) or "", self.nearest(path)
        if readers and match and spelled(match) != match and nearest(path, [match]):
            advice += f" In an expression, write {spelled(match)}."
        elif path in readers:  # YAML has taken any quotes off
            advice += f" If the text itself is meant, write {in_yaml(json.dumps(path))}."
        yield advice.strip()


def unseen_fact(name: str, records: int, seen: SeenPaths) -> str:
    if (header := header_in(name)) is None:
        return f"{name} is null in all of the first {many(records, 'record')}."
    warning = f"the header {quoted(header)} is in none of the first {records:,} records."
    return warning + seen.nearest(header, name.removesuffix(header))


def fruitless(origin: Origin, search: Search, tables: Mapping[str, Any], seen: SeenPaths) -> str:
    """For a call that has found nothing."""
    tree, argument = search.tree, search.argument.first
    what = f"{tree[0]} gave null"
    if tree[0] == "member":
        what = f"nothing was at .{tree[2][1]}"
    warning = f"{origin.name}: {what} for all of the first {many(search.result.misses, 'event')}."
    if argument is None:
        return f"{warning} What it was given was null."
    if tree[0] == "lookup":
        table = tables[tree[1][1]]
        keys = f"has keys like {shown(next(iter(table)))}" if table else "is empty"
        warning += f" It looked for {shown(argument)}, and the table {keys}."
        if next(iter(table), "").startswith("{") and not str(argument).startswith("{"):
            warning += " To search by a field of a topic's keys, name it in the table's key."
        return warning
    if origin.member and (outer := origin.needs[0].path) is not None:
        if joined(outer, origin.member) in seen:
            return ""  # it is there, and only null so far
        return warning + seen.nearest(origin.member, outer and f"{outer}.")
    return f"{warning} It looked in {shown(argument, 200)}."


def always_null(origin: Origin, events: int, inputs: Mapping[str, Any]) -> str:
    warning = f"{origin.name} is null for all of the first {many(events, 'event')}."
    if not inputs:
        return warning
    read = listed(f"{name} = {shown(value)}" for name, value in inputs.items())
    fixes = (number_hint(name, value) for name, value in inputs.items())
    return f"{warning} It read values like {read}.{next(filter(None, fixes), '')}"


def number_hint(name: str, value: Any) -> str:
    """A sentence to follow a warning, if there is a way to make a number of the value."""
    field = spelled(name)
    if type(value) is dict and value.keys() >= {"scale", "value"}:
        fix = computed_as(name, f"decimal({field}.value, {field}.scale)")
        return f" If it is a Kafka Connect decimal, {fix}."
    if type(value) is list:
        return f" For an event from each element, set source.explode: {name}."
    if type(value) is str and len(value) < 100:
        if _BASE64.fullmatch(value):
            fix = computed_as(name, f"decimal({field}, 2)")
            return f" If it is a Kafka Connect decimal, {fix}, with its schema's scale for the 2."
        if _DATE.fullmatch(value):
            return f" If it is a time, {computed_as(name, f'millis({field})')}."
    return ""
