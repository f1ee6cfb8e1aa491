"""A pipeline before it is understood: a tree of text with line numbers, and its problems."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePath
from typing import NoReturn

from worker.base.errors import ConfigError
from worker.base.hints import quoted
from worker.expressions.operators import INT_LIMIT

Location = tuple[str | int, ...]

MAX_DEPTH = 32
MAX_NODES = 50_000
_MAX_PROBLEMS = 100


@dataclass(frozen=True)
class Node:
    """Scalars stay text until the schema says what they are, so `no` and `5` can be names."""

    value: "str | list[Node] | dict[str, Node] | None"
    line: int = 0  # of its key, if it has one; 0 if there is no file
    plain: bool = False  # written without quotes


class Problems:
    """Collects what is wrong with one pipeline, so that all of it is reported at once."""

    def __init__(self, origin: str) -> None:
        self.root = Node(None)
        self._origin = origin
        self._found: list[tuple[int, str]] = []

    def add(self, at: Location, message: str) -> None:
        """A problem at a key, or at the nearest enclosing one if that key is missing."""
        self.add_line(self.line_of(at), f"{_spell(at)}: {message}" if at else message)

    def add_line(self, line: int, message: str) -> None:
        if len(self._found) == _MAX_PROBLEMS:
            self._raise(f"{self._origin}: stopped after {_MAX_PROBLEMS} problems.")
        self._found.append((line, message))

    def stop(self, line: int, message: str) -> NoReturn:
        """A problem that leaves nothing more to check."""
        self.add_line(line, message)
        self._raise()

    def check(self) -> None:
        if self._found:
            self._raise()

    def _raise(self, *last: str) -> NoReturn:
        found = sorted(dict.fromkeys(self._found), key=lambda problem: problem[0])
        lines = [f"{self._origin}{f':{line}' if line else ''}: {text}" for line, text in found]
        raise ConfigError("\n".join([*lines, *last])) from None

    def line_of(self, at: Location) -> int:
        node = self.root
        for step in at:
            match node.value, step:
                case dict(entries), str(name) if name in entries:
                    node = entries[name]
                case list(items), int(index):
                    node = items[index]
                case _:
                    break
        return node.line


def _spell(at: Location) -> str:
    text = ""
    for step in at:
        if isinstance(step, int):
            text += f"[{step}]"
        else:
            text += "." + (step if step.isprintable() and 0 < len(step) <= 80 else quoted(step))
    return text.removeprefix(".")


def from_python(mapping: Mapping[str, object], problems: Problems) -> Node:
    """The tree for a pipeline that was written as a dict."""
    count = 0

    def convert(value: object, at: Location) -> Node:
        nonlocal count
        count += 1
        if len(at) > MAX_DEPTH or count > MAX_NODES:
            problems.stop(0, f"more than {MAX_NODES:,} values, or nesting of {MAX_DEPTH}.")
        if value is None or isinstance(value, str):
            return Node(value)
        if isinstance(value, PurePath):
            return Node(str(value))
        if isinstance(value, float) or (isinstance(value, int) and abs(value) < INT_LIMIT):
            return Node(str(value).lower().replace("inf", ".inf").replace("nan", ".nan"), 0, True)
        if isinstance(value, Mapping):
            return Node({str(k): convert(item, (*at, str(k))) for k, item in value.items()})
        if isinstance(value, list | tuple):
            return Node([convert(item, (*at, i)) for i, item in enumerate(value)])
        problems.stop(0, f"{_spell(at)}: YAML has no such {type(value).__name__} value.")

    return convert(mapping, ())
