"""The question before a command changes a deployed pipeline."""

import sys
from typing import Annotated

import typer

from worker.base.errors import ConfigError, TwostackError

YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Don't ask first.")]


def confirm(question: str, verb: str) -> None:
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline()
    if not answer:
        raise ConfigError(f"\nNothing was changed. Add --yes to {verb} without being asked.")
    if answer.strip().lower() not in ("y", "yes"):
        raise TwostackError("Nothing was changed.")
