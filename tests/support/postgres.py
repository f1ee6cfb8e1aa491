"""A throwaway PostgreSQL on loopback, with logical decoding and a clock that the test sets."""

import contextlib
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.support.needs import program
from tests.support.waiting import free_port, wait_until

USER = DATABASE = "postgres"
_HINT = "Debian keeps it in /usr/lib/postgresql/VERSION/bin."


class Postgres:
    def __init__(self):
        self._initdb, self._server, self._control, self._psql = (
            program(name, _HINT) for name in ("initdb", "postgres", "pg_ctl", "psql")
        )
        self._faketime, self.port = program("faketime"), free_port()

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="twostack-postgres-"))
        self._data = ["-D", self._folder / "data"]
        self._as_owner = {"cwd": self._folder}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            shutil.chown(self._folder, "nobody")
            self._as_owner["user"] = "nobody"
        self._run(self._initdb, *self._data, "-U", USER, "--auth=trust", "--no-sync", "--no-locale")
        return self

    def __exit__(self, *exception):
        shutil.rmtree(self._folder)

    @contextlib.contextmanager
    def running(self, clock):
        """Its clock starts at that time in UTC. The data outlives it."""
        settings = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
            "wal_level": "logical",
            "fsync": "off",
        }
        command = [self._faketime, "-f", f"@{clock:%Y-%m-%d %H:%M:%S}", self._server, *self._data]
        command += [f"--{name}={value}" for name, value in settings.items()]
        log, options = self._folder / "log", self._as_owner | {"env": os.environ | {"TZ": "UTC"}}

        def serves():
            assert server.poll() is None, log.read_text()
            return "ready to accept connections" in log.read_text()

        with (
            log.open("wb") as out,
            subprocess.Popen(command, stdout=out, stderr=out, **options) as server,
        ):
            try:
                wait_until(serves, "PostgreSQL to start")
                yield
            finally:
                if server.poll() is None:
                    self._run(self._control, *self._data, "stop", "--mode=fast")

    def execute(self, script):
        """Gives what psql prints."""
        address = f"postgresql://{USER}@127.0.0.1:{self.port}/{DATABASE}"
        return self._run(self._psql, "-XqAt", "-v", "ON_ERROR_STOP=1", address, stdin=script)

    def select(self, query):
        """Its rows, as dicts."""
        return json.loads(self.execute(f"SELECT coalesce(json_agg(r), '[]') FROM ({query}) r"))

    def _run(self, *command, stdin=""):
        result = subprocess.run(
            command, input=stdin, capture_output=True, text=True, check=False, **self._as_owner
        )
        assert result.returncode == 0, result.stderr
        return result.stdout
