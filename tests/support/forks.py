"""`python -m MODULE` without the second that its imports take, by forking a process that has them.

A fork is a process like any other, with its own arguments, environment, signals and exit status.
But all forks share one seed for `hash`, and their stdin, stdout and stderr are files.
"""

import functools
import gc
import json
import os
import runpy
import signal
import subprocess
import sys
import threading
from importlib import import_module
from pathlib import Path

from tests.support.waiting import wait_until

ROOT = Path(__file__).parents[2]
IMPORTED = [
    "worker.kafka.run.supervisor",
    "worker.pipeline.load",
    "worker.serving.server",
]
_ONE_AT_A_TIME = threading.Lock()


class Fork:
    """It has as much of `subprocess.Popen` as the tests use. Its three streams are paths."""

    def __init__(self, command, *, stdout, stderr, stdin=os.devnull, cwd=ROOT):
        self.returncode = None
        self.pid = _ask("fork", command, [stdin, stdout, stderr], cwd, {**os.environ})

    def poll(self):
        if self.returncode is None:
            self.returncode = _ask("poll", self.pid)
        return self.returncode

    def wait(self, timeout=60):
        wait_until(lambda: self.poll() is not None, "the process to exit", timeout, interval=0.02)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _ask(*request):
    with _ONE_AT_A_TIME:
        parent = _parent()
        print(json.dumps(request, default=str), file=parent.stdin, flush=True)
        return json.loads(parent.stdout.readline())


@functools.cache
def _parent():
    """It ends when this process does."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-m", __name__], cwd=ROOT, **pipes)


def _serve():
    """Answers requests. In each fork it returns, with what that is to become."""
    statuses = {}
    with open(0, closefd=False) as requests:
        for kind, *details in map(json.loads, requests):
            if kind == "poll":
                (pid,) = details
                if pid not in statuses and (ended := os.waitpid(pid, os.WNOHANG))[0]:
                    statuses[pid] = os.waitstatus_to_exitcode(ended[1])
                answer = statuses.get(pid)
            elif answer := os.fork():
                statuses.pop(answer, None)
            else:
                return details
            print(json.dumps(answer), flush=True)
    sys.exit()


def _become(command, streams, cwd, environment):
    for number, (path, mode) in enumerate(zip(streams, ("rb", "ab", "ab"), strict=True)):
        with open(path, mode) as file:
            os.dup2(file.fileno(), number)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:0] = filter(None, [cwd, *environment.get("PYTHONPATH", "").split(os.pathsep)])
    sys.argv = list(map(str, command))
    runpy.run_module(command[0], run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # after Ctrl-C, the tests still end their forks
    for name in IMPORTED:
        import_module(name)
    import_module("worker.cli.main").build_app()  # which imports each command
    gc.freeze()  # or each fork's first collection would copy every page
    _become(*_serve())
