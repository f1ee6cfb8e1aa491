"""Worker processes for tests to start, watch, freeze and kill."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.support.forks import ROOT, Fork
from tests.support.waiting import wait_until
from worker.kafka.run.runner import Runner
from worker.memory.limit import Memory
from worker.monitoring.metrics import Metrics
from worker.pipeline.load import load_pipeline

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def twostack(*arguments, stdin="", folder=ROOT):
    """Run a command to its end."""
    with tempfile.TemporaryDirectory() as scratch:
        streams = {name: Path(scratch, name) for name in ("stdin", "stdout", "stderr")}
        streams["stdin"].write_text(stdin)
        process = Fork(["worker", *arguments], cwd=folder, **streams)
        try:
            status = process.wait(120)
        finally:
            process.kill()
        said = (streams[name].read_text() for name in ("stdout", "stderr"))
        return subprocess.CompletedProcess(arguments, status, *said)


@contextmanager
def running(file, metrics=None, memory=None, **options):
    """A worker in this process, where a test's patches reach it. Gives its failures, for waits."""
    pipeline, stop, failures = load_pipeline(file), threading.Event(), []
    runner = Runner(
        pipeline, (metrics or Metrics()).pipeline(pipeline), stop, memory or Memory(None), **options
    )
    thread = threading.Thread(target=runner.run, args=(failures.append,))
    thread.start()
    try:
        yield failures
    finally:
        stop.set()
        thread.join()
        assert not failures


class Worker:
    """`twostack run` on pipeline files. For `fault`, see `tests.support.faulty_worker`.

    `program` is the command of another installation, to run in place of this checkout.
    A `forked` one starts sooner: see `tests.support.forks`.
    """

    def __init__(self, *files, options=(), fault=None, program=None, forked=False):
        module = ["tests.support.faulty_worker", fault] if fault else ["worker"]
        arguments = ["run", *map(str, files), *options, "--listen", "127.0.0.1:0"]
        handle, name = tempfile.mkstemp(prefix="worker-", suffix=".log", dir=Path(files[0]).parent)
        self._log = Path(name)
        with os.fdopen(handle, "wb") as log:
            if forked and not program:
                self.process = Fork([*module, *arguments], stdout=name, stderr=name)
            else:
                command = [*(program or [sys.executable, "-m", *module]), *arguments]
                self.process = subprocess.Popen(command, cwd=ROOT, stdout=log, stderr=log)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.kill()

    def log(self):
        return self._log.read_text(errors="replace")

    def alive(self):
        return self.process.poll() is None

    def wait_for(self, condition, what, timeout=90):
        """Like `wait_until`, but fails at once if the worker exits."""

        def met():
            alive, value = self.alive(), condition()
            exited = f"the worker exited with {self.process.returncode} before {what}"
            assert value or alive, f"{exited}:\n{self.log()[-3000:]}"
            return value

        return wait_until(met, what, timeout, interval=0.1)

    def wait_for_log(self, pattern):
        return self.wait_for(lambda: re.search(pattern, self.log()), f"the log line {pattern!r}")

    def get(self, path):
        """The status and the text of an HTTP answer."""
        port = self.wait_for_log(r"metrics at http://127\.0\.0\.1:(\d+)/")[1]
        try:
            with _DIRECT.open(f"http://127.0.0.1:{port}{path}", timeout=60) as answer:
                return answer.status, answer.read().decode()
        except urllib.error.HTTPError as error:
            with error:
                return error.code, error.read().decode()

    def samples(self, name, **labels):
        families = text_string_to_metric_families(self.get("/metrics")[1])
        return [
            sample
            for family in families
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        ]

    def metric(self, name, **labels):
        """The sum of the series that have these labels."""
        return sum(sample.value for sample in self.samples(name, **labels))

    def ready(self):
        return self.get("/readyz")[0] == 200

    def wait_until_working(self):
        """Until it owns a partition, and has restored all that it owns."""
        self.wait_for(
            lambda: self.metric("twostack_assigned_partitions") and self.ready(), "it is at work"
        )
        return self

    def exit_status(self):
        wait_until(lambda: not self.alive(), "the worker to exit", 90)
        return self.process.returncode

    def refusal(self):
        """The message of a worker that stops by itself, with status 1 and no traceback."""
        assert self.exit_status() == 1, self.log()
        assert "Traceback" not in self.log(), self.log()
        return "\n".join(line for line in self.log().splitlines() if not line[:4].isdigit())

    def stop(self):
        """SIGTERM, which must end it cleanly."""
        self.wait_for_log("metrics at")  # by then it handles signals
        self.process.terminate()
        assert self.exit_status() == 0, self.log()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)
