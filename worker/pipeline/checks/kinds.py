"""The shapes that a pipeline's values take. Each reads a node, and gives its own JSON Schema.

`read` reports what is wrong and gives None, and the rest of the pipeline is still read.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Protocol

from worker.base.hints import nearest, quoted, suggest
from worker.pipeline.checks.names import advice_for, rejoined
from worker.pipeline.yaml import variables
from worker.pipeline.yaml.nodes import Location, Node, Problems

JsonSchema = dict[str, Any]

MAX_ENTRIES = 1_000
_TOO_MANY = f"has more than the limit of {MAX_ENTRIES:,} entries."
# To an editor, a topic called 5 is a number.
ANY_SCALAR: JsonSchema = {"type": ["string", "number", "boolean"]}


class Kind(Protocol):
    @property
    def label(self) -> str: ...

    def read(self, node: Node, at: Location, problems: Problems) -> Any: ...

    def json_schema(self) -> JsonSchema: ...


def misshapen(node: Node, at: Location, problems: Problems, wanted: str) -> None:
    """Never shows the value: it may be a password on a line that slipped."""
    if node.value is None:
        problems.add(at, f"has no value. It takes {wanted}.")
    else:
        found = {str: "a single value", list: "a list", dict: "a mapping"}[type(node.value)]
        problems.add(at, f"takes {wanted}, not {found}.")


@dataclass(frozen=True)
class Scalar:
    label: str
    parse: Callable[[str], Any]  # raises ValueError, with the bad value and the fix
    shape: JsonSchema = field(default_factory=lambda: ANY_SCALAR)

    def read(self, node: Node, at: Location, problems: Problems) -> Any:
        if not isinstance(node.value, str):
            return misshapen(node, at, problems, self.label)
        try:
            text = variables.fill(node.value)
        except ValueError as error:
            return problems.add(at, str(error))
        if re.search(r"[\ud800-\udfff]", text):
            return problems.add(at, "is not valid Unicode text.")
        try:
            return self.parse(text)
        except ValueError as error:
            names = variables.names_in(node.value)
            secret = any(map(variables.sounds_secret, names))
            message = f"takes {self.label}." if secret else str(error)
            origin = f" (The value comes from {', '.join(names)}.)" if names else ""
            return problems.add(at, message + origin)

    def json_schema(self) -> JsonSchema:
        if self.shape is ANY_SCALAR:
            return self.shape
        return {"anyOf": [self.shape, {"$ref": "#/definitions/variable"}]}


@dataclass(frozen=True)
class OneOrMany:
    label: str
    item: Scalar
    may_be_empty: bool = False

    def read(self, node: Node, at: Location, problems: Problems) -> tuple[Any, ...] | None:
        if isinstance(node.value, str):
            if "," in node.value and not variables.names_in(node.value):
                listed = quoted(node.value)[1:-1]
                fix = f"For several, write [{listed if listed == node.value else 'a, b'}]."
                if self.item.label == "a field" and re.search(r"\([^)]*,", node.value):
                    fix = _computing(node.value)
                problems.add(at, f"{quoted(node.value)} holds a comma. {fix}")
                return None
            items = [self.item.read(node, at, problems)]
        elif isinstance(node.value, list):
            if len(node.value) > MAX_ENTRIES:
                problems.add(at, _TOO_MANY)
                return None
            items = [self.item.read(n, (*at, i), problems) for i, n in enumerate(node.value)]
        else:
            misshapen(node, at, problems, self.label)
            return None
        if not items and not self.may_be_empty:
            problems.add(at, f"is empty. It takes {self.label}.")
            return None
        seen = set()
        for index, item in enumerate(items):
            if item is not None and item in seen:
                problems.add((*at, index), f"{quoted(item)} is listed twice. Remove one.")
            seen.add(item)
        return None if None in seen else tuple(dict.fromkeys(items))

    def json_schema(self) -> JsonSchema:
        item = self.item.json_schema()
        many = {"type": "array", "items": item, "uniqueItems": True}
        return {"anyOf": [item, many if self.may_be_empty else {**many, "minItems": 1}]}


def _computing(text: str) -> str:
    """Advice for names, separated by commas, among which a call's commas are none of those."""
    names = list(rejoined(tuple(part.strip() for part in text.split(","))))
    if len(names) == 1:
        return f"This takes names. {advice_for(text, 'computed')}"
    return "This takes names. Compute each expression under fields, and list their names in [ ]."


@dataclass(frozen=True)
class Listed:
    """A list whose order, or whose own lists, may matter."""

    label: str
    item: Kind
    most: int
    rising: bool = False

    def read(self, node: Node, at: Location, problems: Problems) -> tuple[Any, ...] | None:
        if not isinstance(node.value, list):
            misshapen(node, at, problems, self.label)
            return None
        if not 0 < len(node.value) <= self.most:
            problems.add(at, f"takes {self.label}, with 1 to {self.most:,} entries.")
            return None
        items = tuple(self.item.read(each, (*at, i), problems) for i, each in enumerate(node.value))
        if None in items:
            return None
        if self.rising and any(a >= b for a, b in pairwise(items)):
            problems.add(at, f"each must be above the last. Write {sorted(set(items))}.")
            return None
        return items

    def json_schema(self) -> JsonSchema:
        items = self.item.json_schema()
        return {"type": "array", "items": items, "minItems": 1, "maxItems": self.most}


@dataclass(frozen=True)
class Setting:
    kind: Kind
    summary: str
    default: str | int | float | bool | None = None  # as a user would write it
    required: bool = False


@dataclass(frozen=True)
class SettingGroup:
    """A mapping with known keys. Gives every key that is set or has a default."""

    example: str
    settings: Mapping[str, Setting]
    synonyms: Mapping[str, str] = field(default_factory=dict)
    elsewhere: Mapping[str, str] = field(default_factory=dict)  # a misplaced key, and its fix

    @property
    def label(self) -> str:
        return f"a mapping such as {self.example}"

    def read(self, node: Node, at: Location, problems: Problems) -> dict[str, Any] | None:
        entries = {} if node.value is None else node.value
        if not isinstance(entries, dict):
            misshapen(node, at, problems, self.label)
            return None
        values: dict[str, Any] = {}
        for name, child in entries.items():
            if name in self.settings:
                values[name] = self.settings[name].kind.read(child, (*at, name), problems)
            elif (meant := self._unknown(name, child, at, problems)) is not None:
                # It is reported once: not as missing too, nor for what follows from that.
                values.setdefault(meant, None)
        for name, setting in self.settings.items():
            if name in values:
                continue
            if setting.required:
                problems.add((*at, name), f"is missing. It takes {setting.kind.label}.")
                values[name] = None
            elif setting.default is not None:
                default = Node(str(setting.default))
                values[name] = setting.kind.read(default, (*at, name), problems)
        return values

    def _unknown(self, name: str, child: Node, at: Location, problems: Problems) -> str | None:
        head = re.split("[:=]", name)[0]
        meant = None if name in self.elsewhere else nearest(head, self.settings, self.synonyms)
        if name in self.elsewhere:
            fix = self.elsewhere[name]
        elif head != name:
            problems.add_line(child.line, f"write a colon and a space after {quoted(head)}.")
            return meant
        elif "." in name and name.split(".")[0] in self.settings:
            meant, _, inner = name.partition(".")
            fix = f"Nest it: {meant}: {{{quoted(inner)[1:-1]}: ...}}."
        elif child.value is None and meant is None:
            fix = "If it is the rest of a value, quote that value: inside { }, a comma ends it."
        else:
            fix = suggest(name, self.settings, self.synonyms)
        problems.add((*at, name), f"unknown key. {fix}")
        return meant

    def json_schema(self) -> JsonSchema:
        properties = {}
        for name, setting in self.settings.items():
            default = {} if setting.default is None else {"default": setting.default}
            summary = {"description": setting.summary}
            properties[name] = {**summary, **setting.kind.json_schema(), **default}
        required = [name for name, setting in self.settings.items() if setting.required]
        return {
            "type": "object" if required else ["object", "null"],
            "properties": properties,
            **({"required": required} if required else {}),
            "additionalProperties": False,
        }


@dataclass(frozen=True)
class ValueOrGroup:
    value: Scalar
    group: SettingGroup

    @property
    def label(self) -> str:
        return f"{self.value.label}, or {self.group.example}"

    def read(self, node: Node, at: Location, problems: Problems) -> Any:
        kind: Kind = self.group if isinstance(node.value, dict) else self.value
        return kind.read(node, at, problems)

    def json_schema(self) -> JsonSchema:
        return {"anyOf": [self.value.json_schema(), self.group.json_schema()]}


@dataclass(frozen=True)
class Named:
    """A mapping whose keys the user chooses."""

    example: str
    item: Kind
    may_be_empty: bool = False

    @property
    def label(self) -> str:
        return f"a mapping by name, such as {self.example}"

    def read(self, node: Node, at: Location, problems: Problems) -> dict[str, Any] | None:
        if self.may_be_empty and node.value is None:
            return {}
        if not isinstance(node.value, dict):
            misshapen(node, at, problems, self.label)
            return None
        if not node.value and not self.may_be_empty:
            problems.add(at, f"is empty. It takes {self.label}.")
            return None
        if len(node.value) > MAX_ENTRIES:
            problems.add(at, _TOO_MANY)
            return None
        values = {}
        for name, child in node.value.items():
            if not name.strip() or re.search(r"\$\{|[\ud800-\udfff]", name):
                problems.add((*at, name), "a name can't be blank or hold a ${VARIABLE}.")
            values[name] = self.item.read(child, (*at, name), problems)
        return values

    def json_schema(self) -> JsonSchema:
        entries = {"additionalProperties": self.item.json_schema(), "maxProperties": MAX_ENTRIES}
        if self.may_be_empty:
            return {"type": ["object", "null"], **entries}
        return {"type": "object", "minProperties": 1, **entries}
