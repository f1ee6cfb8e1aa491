"""The `twostack` command. Each subcommand is the function that its file is named after."""

import atexit
import functools
import inspect
import logging
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Annotated, Any

import typer

from worker.base.errors import TwostackError
from worker.monitoring.logs import LogFormat, printable, set_up_logging

COMMANDS = (
    "demo",
    "run",
    "replay",
    "validate",
    "schema",
    "tail",
    "get",
    "status",
    "rebuild",
    "reset",
)

_HELP = """Per-key sliding windows over Kafka, exactly once.

\b
Examples:
  twostack demo                             see it work, with nothing to set up
  twostack validate pages.yaml              check a pipeline file
  twostack replay pages.yaml events.jsonl   try it on a file, with no broker
  twostack run pages.yaml                   run it on Kafka

Exit status: 0 done, 1 failed while running, 2 bad usage or configuration.
"""


LogFormatOption = Annotated[
    LogFormat | None, typer.Option(help="How logs are written to stderr.  [default: text]")
]


def _show_version(asked: bool) -> None:
    if not asked:
        return
    from worker.base.build import COMPILED, release
    from worker.kafka.client.choice import transport

    print(f"twostack {release()} ({'compiled' if COMPILED else 'interpreted'})")
    print(transport().description)
    raise typer.Exit


def _root(
    context: typer.Context,
    log_format: LogFormatOption = None,
    version: Annotated[
        bool,
        typer.Option(
            "--version",
            callback=_show_version,
            is_eager=True,
            help="Print the version, whether it is compiled, and which Kafka client it uses.",
        ),
    ] = False,
) -> None:
    context.obj = log_format


def _as_command(function: Callable[..., None]) -> Callable[..., None]:
    """Adds what every command shares: --log-format, and one message for an expected failure."""

    def command(*, root: typer.Context, log_format: LogFormat | None, **arguments: Any) -> None:
        log_format = log_format or root.obj or LogFormat.TEXT
        set_up_logging(log_format)
        try:
            function(**arguments)
            sys.stdout.flush()
        except TwostackError as error:
            if log_format is LogFormat.JSON:
                logging.getLogger("worker").error("%s", error)
            else:
                print(*map(printable, str(error).split("\n")), sep="\n", file=sys.stderr)
            raise typer.Exit(error.exit_status) from None
        except BrokenPipeError:
            # The reader, such as head, has all it wants. Python flushes stdout again at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

    own = inspect.signature(function, eval_str=True).parameters.values()
    keyword = inspect.Parameter.KEYWORD_ONLY
    shared = [
        inspect.Parameter("root", keyword, annotation=typer.Context),
        inspect.Parameter("log_format", keyword, annotation=LogFormatOption, default=None),
    ]
    signature = inspect.Signature([*own, *shared])
    functools.update_wrapper(command, function, assigned=("__name__", "__doc__"))
    vars(command).update(__signature__=signature)
    command.__annotations__ = {name: p.annotation for name, p in signature.parameters.items()}
    return command


def build_app() -> typer.Typer:
    app = typer.Typer(
        help=_HELP,
        callback=_root,
        no_args_is_help=True,
        add_completion=False,
        # Rich would read brackets in help and in users' values as markup, and print locals.
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    for name in COMMANDS:
        app.command()(_as_command(getattr(import_module(f"worker.cli.{name}"), name)))
    return app


def main() -> None:
    try:
        build_app()(prog_name="twostack")
    except SystemExit as end:
        if "confluent_kafka" in sys.modules and isinstance(end.code, int):
            _leave_without_teardown(end.code)
        raise


def _leave_without_teardown(status: int) -> None:
    """A late answer makes a thread of librdkafka call Python, which crashes once that is gone."""
    atexit._run_exitfuncs()
    with suppress(OSError):  # which the usual way out reports
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)
