"""Forked processes that report their failures to the command, and never outlive it."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait
from typing import Any

from worker.base.errors import TwostackError

# Takes the process's number, and its end of the pipe to the command.
Work = Callable[[int, Connection], None]


class Child:
    def __init__(self, number: int, work: Work) -> None:
        self.number = number
        self.pipe, theirs = multiprocessing.Pipe()
        self.process = multiprocessing.get_context("fork").Process(
            target=_live, args=(number, work, theirs), name=str(number)
        )
        with theirs:
            self.process.start()

    def receive(self) -> Any:
        """What it sent next, or None once it has ended well. Its failure is raised here."""
        try:
            message = self.pipe.recv()
        except (EOFError, OSError):
            self.process.join()
            if not (code := self.process.exitcode):
                return None
            how = (
                f"was ended by signal {-code} ({signal.strsignal(-code)})" if code < 0 else "failed"
            )
            message = TwostackError(f"Process {self.number} {how}.")
            message.exit_status = 128 - code if code < 0 else code
        if isinstance(message, TwostackError):
            raise message
        return message


@contextmanager
def children(numbers: range, work: Work) -> Iterator[list[Child]]:
    """To be entered before any thread starts. Those that are left at the end are killed."""
    started: list[Child] = []
    try:
        for number in numbers:
            try:
                started.append(Child(number, work))
            except OSError as error:
                raise TwostackError(f"Can't start process {number}: {error.strerror}.") from None
        yield started
    finally:
        for child in started:
            child.process.kill()
        for child in started:
            child.process.join()
            child.pipe.close()


def _live(number: int, work: Work, pipe: Connection) -> None:
    threading.Thread(target=_end_with_command, name="command", daemon=True).start()
    try:
        work(number, pipe)
    except TwostackError as error:
        failure = TwostackError(f"Process {number}: {error}")
        failure.exit_status = error.exit_status
        with suppress(OSError):
            pipe.send(failure)
        sys.exit(error.exit_status)


def _end_with_command() -> None:
    command = multiprocessing.parent_process()
    assert command
    wait([command.sentinel])
    os._exit(1)
