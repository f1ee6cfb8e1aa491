"""The "did you mean" part of a message."""

import difflib
import json
import keyword
from collections.abc import Iterable, Mapping

from worker.base.values import literal

_MAX_LISTED = 100  # more than any list of the worker's own names
WHAT_A_REBUILD_LOSES = (
    "A rebuild discards state that is older than the topic holds, unless --history names files"
    " with those events."
)


def quoted(text: str) -> str:
    """A user's text for a message: in double quotes, short, and free of control characters."""
    python = literal(text)
    plain = python[0] == python[-1] == "'" and '"' not in text and "'" not in text
    return f'"{python[1:-1]}"' if plain else python


def spelled(name: str) -> str:
    """What `key` or `field` calls a value, as an expression writes it."""
    kind, _, header = name.partition(".")
    if name == "$key":
        return name
    if kind == "$headers" and header:
        return f"$headers[{json.dumps(header)}]"
    parts = name.split(".")
    is_plain = all(part.isidentifier() and not keyword.iskeyword(part) for part in parts)
    is_plain = is_plain and name not in ("true", "false", "null") and "__" not in name
    return name if is_plain else f"field({json.dumps(name)})"


def in_yaml(text: str) -> str:
    """The text as a YAML value, which is safe inside { } too."""
    if text.replace(".", "_").isidentifier():
        return text
    text = text.replace("${", "$${")
    return "'" + text.replace("'", "''") + "'" if text.isprintable() else json.dumps(text)


def computed_as(name: str, formula: str) -> str:
    return f"add fields: {{{in_yaml(name)}: {in_yaml(formula)}}}"


def many(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def listed(names: Iterable[str]) -> str:
    """All of them or, of a user's very long list, the first and how many more there are."""
    names = list(names)
    more = len(names) - _MAX_LISTED
    return ", ".join(names[:_MAX_LISTED]) + (f" and {more:,} more" if more > 0 else "")


def aliases(**words: str) -> dict[str, str]:
    """Synonyms from `choice="word word ..."`."""
    return {word: choice for choice, spaced in words.items() for word in spaced.split()}


def nearest(
    word: str, choices: Iterable[str], synonyms: Mapping[str, str] | None = None
) -> str | None:
    """The choice that `word` most likely stands for. Synonyms are other tools' words."""
    folded = {choice.lower(): choice for choice in choices}
    word = word[:100].lower()
    if synonyms and synonyms.get(word) in folded.values():
        return synonyms[word]
    close = difflib.get_close_matches(word, folded, n=1, cutoff=0.65)
    return folded[close[0]] if close else None


def suggest(word: str, choices: Iterable[str], synonyms: Mapping[str, str] | None = None) -> str:
    """A sentence that names the nearest choice or, if none is near, the choices."""
    choices = list(choices)
    match = nearest(word, choices, synonyms)
    if match is not None:
        return f"Did you mean {quoted(match)}?"
    return f"Use one of {listed(choices)}."
