"""A YAML file's bytes to a tree of nodes, within limits on size, depth and aliases.

No message here quotes the file, since any line of it may hold a password.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

import yaml

from worker.base.hints import quoted
from worker.pipeline.yaml.nodes import MAX_DEPTH, MAX_NODES, Node, Problems

MAX_BYTES = 1 << 20
_TOO_LARGE = "the file is larger than the limit of 1 MiB. Is it the pipeline file?"
_TOO_DEEP = f"nesting is deeper than the limit of {MAX_DEPTH}."
_NULLS = {"", "~", "null", "Null", "NULL"}
_TEXT_TAG = "tag:yaml.org,2002:str"
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_ODD_INDENT = re.compile(r" *(?:(\t)|[\xa0\u2000-\u200b\u3000])\s*[^\s#]")
# Tried in order on the lines around a syntax error.
_SLIPS = (
    (r"^\s*(```|~~~)", "Remove the Markdown fence."),
    (r":[\xa0\u2000-\u200b\u3000]", "The colon is followed by a special space. Use a plain one."),
    (r"[{\[].*(?<![\"'])\$\{", 'Inside { } or [ ], put a variable in quotes: "${NAME}".'),
    (r"\{.*\bin\s*\[", "Inside { }, put an expression that holds a list in quotes."),
    (r"\{.*[\w)]\[", "Inside { }, put an expression that holds [ ] in quotes."),
    (r"""^[^:#]*:\s+\w.*["'].*:\s""", "Put quotes around the whole value, since it holds a colon."),
    (r"""^[^:#]*:\s+(["']).*\1[^"']*[^\s"',}]""", "Put quotes around the whole value."),
    (r":\s+[@`%*&!|>]", "Put quotes around a value that starts with a symbol."),
    (r"^\s*[\w.]+\s*=", "Write key: value, not key=value."),
    (r"^\s*[\w.]+:[^\s]", "Put a space after the colon."),
)


def read_text(path: Path, problems: Problems) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        problems.stop(0, f"can't read the pipeline file: {error.strerror}.")
    if len(data) > MAX_BYTES:
        problems.stop(0, _TOO_LARGE)
    # YAML tells its encodings apart as JSON does: by a byte order mark, or by zero bytes.
    encoding = json.detect_encoding(data)
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        problems.stop(line, "this line is not UTF-8 text. Save the file as UTF-8.")


def parse_yaml(text: str, problems: Problems) -> Node:
    if len(text) > MAX_BYTES:
        problems.stop(0, _TOO_LARGE)
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if odd := yaml.reader.Reader.NON_PRINTABLE.search(text):
        line = text.count("\n", 0, odd.start()) + 1
        problems.stop(line, f"YAML does not allow the character U+{ord(odd[0]):04X}. Remove it.")
    lines = text.split("\n")
    try:
        root = _Composer(yaml.parse(text, _LOADER), problems).document()
    except yaml.MarkedYAMLError as error:
        _check_indents(lines, problems, tabs=True)
        _explain(error, lines, problems)
    _check_indents(lines, problems, tabs=False)
    return root


def _check_indents(lines: list[str], problems: Problems, *, tabs: bool) -> None:
    """Tabs are legal in places. Other blanks parse, but as part of the key."""
    odd = [
        (number, "a tab" if match[1] else "a special space, such as a no-break one")
        for number, line in enumerate(lines, 1)
        if (match := _ODD_INDENT.match(line)) and (tabs or not match[1])
    ]
    for number, blank in odd:
        problems.add_line(number, f"this line is indented with {blank}. Use plain spaces.")
    if odd:
        problems.check()


def _explain(error: yaml.MarkedYAMLError, lines: list[str], problems: Problems) -> NoReturn:
    found = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
    began = min(error.context_mark.line, found) if error.context_mark else max(found - 1, 0)
    problem = re.sub(r" (?:but (?:got|found) )?['\"].{2,}", "", error.problem or "")
    if "nesting" in problem:
        problems.stop(found + 1, _TOO_DEEP)
    for index in (found, began):
        for pattern, fix in _SLIPS:
            if re.search(pattern, lines[index][:300]):
                problems.stop(index + 1, f"not valid YAML. {fix}")
    if re.search("flow|quoted|simple key", error.context or ""):
        fix = "Check the colons, commas, quotes and brackets from this line on."
        problems.stop(began + 1, f"not valid YAML: {problem}. {fix}")
    fix = "Check the indentation, and put quotes around a value that holds a colon."
    problems.stop(found + 1, f"not valid YAML: {problem}. {fix}")


class _Composer:
    """Builds nodes from the parser's events. An alias is charged for all that it stands for."""

    def __init__(self, events: Iterator[Any], problems: Problems) -> None:
        self._events = events
        self._problems = problems
        self._anchors: dict[str, tuple[Node, int, int, int]] = {}
        self._nodes = self._characters = self._deepest = 0

    def document(self) -> Node:
        root = Node(None)
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                node = self._node(event, 0)
                if root.value is None:
                    root = node
                elif node.value is not None:
                    fix = "Give each pipeline a file of its own."
                    self._problems.stop(node.line, f"a second YAML document starts here. {fix}")
        return root

    def _node(self, event: Any, depth: int) -> Node:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                fix = "Put its &anchor above it, or put quotes around a value that starts with *."
                self._problems.stop(line, f"this *alias names nothing. {fix}")
            node, nodes, characters, height = self._anchors[event.anchor]
            self._charge(line, nodes, characters, depth + height)
            return node

        nodes, characters, deepest = self._nodes, self._characters, self._deepest
        self._deepest = 0
        self._charge(line, 1, len(getattr(event, "value", "")), depth)
        if event.tag not in (None, _TEXT_TAG):
            fix = "Put quotes around a value that starts with !, and write not in expressions."
            self._problems.stop(line, f"YAML tags are not supported. {fix}")
        node = self._content(event, line, depth)
        if event.anchor:
            cost = (self._nodes - nodes, self._characters - characters, self._deepest - depth)
            self._anchors[event.anchor] = (node, *cost)
        self._deepest = max(deepest, self._deepest)
        return node

    def _content(self, event: Any, line: int, depth: int) -> Node:
        if isinstance(event, yaml.ScalarEvent):
            plain = not event.style and event.tag is None
            return Node(None if plain and event.value in _NULLS else event.value, line, plain)
        if isinstance(event, yaml.SequenceStartEvent):
            return Node([self._node(item, depth + 1) for item in self._children()], line)
        return Node(self._mapping(depth + 1), line)

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _mapping(self, depth: int) -> dict[str, Node]:
        entries: dict[str, Node] = {}
        own: dict[str, int] = {}
        for event in self._children():
            key = self._node(event, depth)
            line = event.start_mark.line + 1
            value = replace(self._node(next(self._events), depth), line=line)
            name = event.value if isinstance(event, yaml.ScalarEvent) else key.value
            if not isinstance(name, str):
                fix = "If this is a {{ template }}, fill it in first, or write ${NAME}."
                self._problems.stop(line, f"a key must be text, not a list or mapping. {fix}")
            if name == "<<" and key.plain:
                self._merge(value, entries)
            elif name in own:
                first = f"{quoted(name)} is already set on line {own[name]}."
                self._problems.add_line(line, f"duplicate key: {first} Remove or rename one.")
            else:
                entries[name], own[name] = value, line
        return entries

    def _merge(self, merged: Node, entries: dict[str, Node]) -> None:
        for source in merged.value if isinstance(merged.value, list) else [merged]:
            if not isinstance(source.value, dict):
                self._problems.stop(merged.line, "<< takes a mapping, as in <<: *defaults.")
            for name, value in source.value.items():
                entries.setdefault(name, value)

    def _charge(self, line: int, nodes: int, characters: int, depth: int) -> None:
        self._nodes += nodes
        self._characters += characters
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            self._problems.stop(line, _TOO_DEEP)
        if self._nodes > MAX_NODES or self._characters > MAX_BYTES:
            limit = f"the limit of {MAX_NODES:,} values or 1 MiB"
            self._problems.stop(line, f"with its aliases written out, the file is past {limit}.")
