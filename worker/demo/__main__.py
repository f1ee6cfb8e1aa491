"""The traffic service of docker-compose.yml."""

import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from worker.base.errors import TwostackError
from worker.base.signals import stop_on_signals
from worker.demo.page_views import TOPIC, records
from worker.kafka.client.demo_broker import ensure_topic, send


def main(
    bootstrap: Annotated[str, typer.Option(help="The broker, as HOST:PORT.")],
    ready_file: Annotated[Path | None, typer.Option(help="Created once the topic is.")] = None,
) -> None:
    """Write made-up page views to the topic page-views, with a few bad records, until stopped."""
    try:
        ensure_topic(bootstrap, TOPIC)
    except TwostackError as error:
        sys.exit(str(error))
    stop = stop_on_signals()
    if ready_file:
        ready_file.touch()
    send(bootstrap, TOPIC, records(int(time.time()), "user", flawed=True), stop)


if __name__ == "__main__":
    typer.run(main)
