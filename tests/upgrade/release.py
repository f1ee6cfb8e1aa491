"""Each released worker, taken from git history and installed once into the user's cache."""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.workers import ROOT

COMMITS = {1: "0269124", 2: "03b5fad"}  # by their state and shuffle format
# The release's own test code, but its installed and compiled worker.
_RUN_FAULTY = (
    "import runpy, sys, worker; sys.path.insert(0, {!r});"
    " runpy.run_module('tests.support.faulty_worker', run_name='__main__')"
)


def released(format, fault=None):
    """The release's command. For `fault`, see `tests.support.faulty_worker`."""
    home = _installed(COMMITS[format])
    if fault is None:
        return [home / "venv/bin/twostack"]
    return [home / "venv/bin/python", "-P", "-c", _RUN_FAULTY.format(f"{home}/source"), fault]


def _installed(commit):
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "twostack"
    home = cache / f"release-{commit}-{sys.implementation.cache_tag}"
    cache.mkdir(parents=True, exist_ok=True)
    with home.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (home / "done").exists():
            _install(commit, home)
            (home / "done").touch()
    return home


def _install(commit, home):
    print(f"Installing commit {commit} into {home} (only the first time)", file=sys.stderr)
    source, venv = home / "source", home / "venv"
    shutil.rmtree(home, ignore_errors=True)
    source.mkdir(parents=True)
    _run("git", "-C", ROOT, "archive", "--output", home / "source.tar", commit)
    _run("tar", "-xf", home / "source.tar", "-C", source)
    _run(sys.executable, "-m", "venv", venv)
    _run(venv / "bin/pip", "install", "--constraint", source / "constraints.txt", source)


def _run(*command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        output = (done.stdout + done.stderr)[-3000:]
        raise RuntimeError(f"can't install a release: {command[0]} failed:\n{output}")


if __name__ == "__main__":  # ahead of the tests, whose time limit is too short for compiling
    for commit in COMMITS.values():
        _installed(commit)
