"""`twostack tail`."""

from pathlib import Path
from typing import Annotated

import typer

from worker.base.signals import stop_on_signals

SecondsOption = Annotated[
    float | None,
    typer.Option(min=0, metavar="N", help="Stop after this long.  [default: at Ctrl-C]"),
]


def tail(
    pipeline: Annotated[Path, typer.Argument(show_default=False)],
    seconds: SecondsOption = None,
    dead_letters: Annotated[
        bool, typer.Option("--dead-letters", help="Show dead letters and their reasons, not rows.")
    ] = False,
) -> None:
    """Watch a deployed pipeline's rows, as a live table.

    Reads the sink's last 1,000 or so committed rows and then follows it, without disturbing the
    workers. When stdout is no terminal, it writes JSON Lines.

    \b
    Examples:
      twostack tail pages.yaml
      twostack tail pages.yaml --seconds 60 | jq 'select(.errors > 0)'
      twostack tail pages.yaml --dead-letters
    """
    stop = stop_on_signals()

    from worker.cli.watching import watch
    from worker.pipeline.load import load_pipeline

    watch(load_pipeline(pipeline), stop, seconds, dead_letters)
