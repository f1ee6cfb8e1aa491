"""Options that several commands take. Every command imports this, so it stays light."""

from pathlib import Path
from typing import Annotated, Any

import typer

_MOST_PROCESSES = 256

MaxMemoryOption = Annotated[
    str | None,
    typer.Option(
        metavar="SIZE",
        help="Near this much, such as 2G, keys move to --state-dir.  "
        "[default: 90% of the container's or machine's]",
    ),
]
StateDirOption = Annotated[
    Path | None,
    typer.Option(
        metavar="FOLDER",
        help="For state beyond memory. It is only a cache, and may be shared.  [default: TMPDIR]",
    ),
]


def processes_option(help: str) -> Any:
    return typer.Option(min=1, max=_MOST_PROCESSES, metavar="N", help=help)
