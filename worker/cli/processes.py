"""`run --processes`: the command only starts the workers, and stops them together."""

import logging
import socket
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, wait

from worker.base.errors import TwostackError
from worker.base.processes import Child, children
from worker.kafka.run.supervisor import LEAVE_SECONDS
from worker.serving.server import listen_on
from worker.serving.siblings import Siblings

_WATCH_SECONDS = 0.2
_KILL_SECONDS = LEAVE_SECONDS + 5  # so that a worker first gives up on its pipelines

_log = logging.getLogger("twostack")


def run_processes(
    count: int, stop: threading.Event, work: Callable[[Siblings, socket.socket], None]
) -> None:
    """Until `stop` is set, or one ends. The first failure is raised once all have ended.

    `work` also takes the socket on which its siblings reach it, and heeds its own copy of `stop`.
    """
    with ExitStack() as stack:
        listeners = [stack.enter_context(listen_on("127.0.0.1:0")) for _ in range(count)]
        ports = [each.getsockname()[1] for each in listeners]

        def live(number: int, pipe: Connection) -> None:
            def await_stop() -> None:
                pipe.recv()
                stop.set()

            threading.Thread(target=await_stop, daemon=True).start()
            own = listeners.pop(number - 1)
            for each in listeners:
                each.close()
            work(Siblings(number, ports), own)

        workers = stack.enter_context(children(range(1, count + 1), live))
        for each in listeners:
            each.close()
        for child in workers:
            _log.info("process %d has the pid %d", child.number, child.process.pid)
        _supervise(workers, stop)


def _supervise(workers: list[Child], stop: threading.Event) -> None:
    left = {child.pipe: child for child in workers}
    while not (stop.is_set() or wait(list(left), _WATCH_SECONDS)):
        pass
    # Not by a signal: Ctrl-C reaches them too, and a second one would cut their commits short.
    for pipe in left:
        with suppress(OSError):
            pipe.send(None)
    failures: list[TwostackError] = []
    deadline = time.monotonic() + _KILL_SECONDS
    while left and (ended := wait(list(left), max(0, deadline - time.monotonic()))):
        for pipe in [each for each in left if each in ended]:
            try:
                left.pop(pipe).receive()
            except TwostackError as failure:
                failures.append(failure)
    for child in left.values():
        late = f"Process {child.number} did not stop in {_KILL_SECONDS} s, and was killed."
        failures.append(TwostackError(late))
    if failures:
        raise failures[0]
