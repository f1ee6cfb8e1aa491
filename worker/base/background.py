"""Blocking work, done aside so that it does not hold up a pipeline's loop."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

_Outcome = TypeVar("_Outcome")


def in_background(work: Callable[[], _Outcome]) -> Future[_Outcome]:
    """On a daemon thread, unlike an executor, so that a hanging server can't delay the exit."""
    outcome: Future[_Outcome] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome
