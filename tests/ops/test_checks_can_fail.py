"""The checks of the image, the installs and the stack, each run on a stand-in that is broken."""

import os
import re
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import yaml

from tests.ops.helpers import ROOT
from tests.support.needs import program

COMPILED = "twostack 1.0 (compiled)\nnative Kafka client on librdkafka 2"
PORTABLE = "twostack 1.0 (compiled)\nportable Kafka client on librdkafka 2 (no native library)"
SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]


@pytest.fixture(scope="module")
def interpreted():
    """What --version really says of such a build."""
    code = "import worker.base.build, runpy; worker.base.build.COMPILED = False; "
    code += "runpy.run_module('worker', run_name='__main__')"
    done = attempt(sys.executable, "-c", code, "--version", cwd=ROOT, TWOSTACK_NATIVE="")
    assert "(interpreted)" in done.stdout
    return done.stdout.strip()


def attempt(*command, cwd=None, **variables):
    env = os.environ | {"no_proxy": "*"} | variables
    return subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=120)


def write_script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@contextmanager
def answering(status, body=b""):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_the_image_is_built_only_if_its_command_works_and_is_compiled(tmp_path, interpreted):
    lines = (ROOT / "Dockerfile").read_text().splitlines()
    [check] = [line.strip().removeprefix("&&") for line in lines if "twostack --version" in line]
    write_script(tmp_path / "twostack", 'echo "$VERSION"; exit "$STATUS"')
    path = f"{tmp_path}:{os.environ['PATH']}"

    def passes(version, status="0"):
        return attempt("sh", "-c", check, PATH=path, VERSION=version, STATUS=status).returncode == 0

    assert passes(COMPILED)
    assert not passes(interpreted)
    assert not passes(COMPILED, status="1")


def test_a_trial_install_fails_for_each_thing_that_it_checks(tmp_path, interpreted):
    shutil.copytree(ROOT / ".ci", tmp_path / ".ci")
    # This Python makes a virtual environment by copying its own, and its pip installs nothing.
    python = f'case "$*" in *" venv "*) cp -R {tmp_path}/.venv "$3";; *show*) exit $NO_CYTHON; esac'
    write_script(tmp_path / ".venv/bin/python", python)
    rows = """seq "$ROWS" | sed 's/.*/"window_end"/'"""
    twostack = f'case $1 in --version) echo "$VERSION";; demo) {rows}; esac'
    write_script(tmp_path / ".venv/bin/twostack", twostack)

    def complaint(way, version, **broken):
        variables = {"VERSION": version, "ROWS": "5", "NO_CYTHON": "1"} | broken
        done = attempt(tmp_path / ".ci/check-install", way, **variables)
        assert bool(done.returncode) == bool(done.stderr)
        return done.stderr

    for way in ("wheel", "git"):
        assert not complaint(way, COMPILED)
        assert "expected a build that is compiled" in complaint(way, interpreted)
        assert "with the native client" in complaint(way, PORTABLE)
        assert "no rows" in complaint(way, COMPILED, ROWS="0")
        assert "needs Cython" in complaint(way, COMPILED, NO_CYTHON="0")
    assert not complaint("no-compiler", interpreted)
    assert "expected a build that is interpreted" in complaint("no-compiler", COMPILED)


@pytest.mark.parametrize("service", ["worker", "prometheus", "grafana"])
@pytest.mark.parametrize("status", [200, 503])
def test_a_health_check_follows_its_services_answer(service, status):
    _, name, *arguments = SERVICES[service]["healthcheck"]["test"]
    with answering(status) as url:
        arguments = [re.sub(r"http://127\.0\.0\.1:\d+", url, each) for each in arguments]
        assert url in arguments[-1]
        done = attempt(sys.executable if name == "python" else program(name), *arguments)
    assert (done.returncode == 0) == (status == 200)


def test_the_traffics_sign_of_health_does_not_outlive_its_process():
    traffic = SERVICES["traffic"]
    assert os.path.dirname(traffic["healthcheck"]["test"][-1]) in traffic["tmpfs"]


def test_the_smoke_test_fails_if_prometheus_finds_no_worker():
    smoke = sys.executable, ROOT / ".github/smoke.py", "--grafana", "", "--seconds", "0.1"
    with answering(200, b'{"data": {"result": []}}') as url:
        done = attempt(*smoke, "--prometheus", url)
    assert done.returncode == 1
    assert "failed: sum(twostack_ready) == 2" in done.stderr
