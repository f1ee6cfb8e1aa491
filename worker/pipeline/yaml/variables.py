"""${NAME} and ${NAME:-default}, filled into values after parsing so that they can't break YAML."""

import os
import re

_REFERENCE = re.compile(r"\$\$\{|\$\{(?:([A-Za-z_][A-Za-z0-9_]*)(?::-((?:(?!\$\{)[^}])*))?\})?")
_SECRET = re.compile(r"pass|pwd|secret|token|credential|auth|(?:api|private|access)_?key", re.I)


def fill(text: str) -> str:
    """Raises ValueError, with a message that holds neither the text nor any variable's value."""
    unset = []

    def value(reference: re.Match[str]) -> str:
        name, default = reference.groups()
        if reference[0] == "$${":
            return "${"
        if name is None:
            raise ValueError(
                "a variable is written ${NAME} or ${NAME:-default}. For a literal ${, write $${."
            )
        if default is not None:
            return os.environ.get(name) or default
        if name not in os.environ:
            unset.append(name)
        return os.environ.get(name, "")

    filled = _REFERENCE.sub(value, text)
    if unset:
        names = " and ".join(dict.fromkeys(unset))
        raise ValueError(
            f"the environment does not set {names}. Export it, or write ${{{unset[0]}:-default}}."
        )
    return filled


def names_in(text: str) -> list[str]:
    return list(dict.fromkeys(name for name, _ in _REFERENCE.findall(text) if name))


def sounds_secret(name: str) -> bool:
    return _SECRET.search(name) is not None
