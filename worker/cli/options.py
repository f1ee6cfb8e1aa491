"""Options that several commands take. Every command imports this, so it stays light."""

from typing import Any

import typer

_MOST_PROCESSES = 256


def processes_option(help: str) -> Any:
    return typer.Option(min=1, max=_MOST_PROCESSES, metavar="N", help=help)
