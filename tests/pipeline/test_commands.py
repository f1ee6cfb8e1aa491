"""validate, and what all commands share."""

import json
import logging
import re
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from tests.pipeline.samples import loaded, pipeline_text
from worker.base.build import COMPILED
from worker.cli.main import COMMANDS, build_app
from worker.kafka.client.choice import transport

MONOIDS = "tests.pipeline.monoids"


@pytest.fixture
def twostack(monkeypatch):
    # A command replaces the root logger's handlers.
    monkeypatch.setattr(logging.root, "handlers", [])
    yield lambda *arguments: CliRunner().invoke(build_app(), list(map(str, arguments)))
    logging.captureWarnings(False)


@pytest.fixture
def validate(twostack, tmp_path):
    def run(**sections):
        (tmp_path / "p.yaml").write_text(pipeline_text(**sections))
        return twostack("validate", tmp_path / "p.yaml")

    return run


def own(name):
    return f"{{mine: {{op: '{MONOIDS}:{name}', field: x}}}}"


def test_version_says_how_it_runs(twostack):
    version, client = twostack("--version").stdout.splitlines()
    assert version.endswith("(compiled)" if COMPILED else "(interpreted)")
    assert client == transport().description


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples(twostack, command):
    assert re.search(rf"Examples:\n.*twostack {command}", twostack(command, "--help").stdout)


def test_the_command_starts_without_the_engine_or_the_kafka_client():
    code = "import sys, worker.cli.main as m; m.build_app(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "worker.cli.run" in modules
    assert not {"confluent_kafka", "yaml", "worker.engine.plan.plan", "worker.api"} & set(modules)


@pytest.mark.parametrize("before", [True, False])
def test_log_format_goes_before_or_after_the_command(twostack, before):
    option, command = ["--log-format", "json"], ["validate", "missing.yaml"]
    result = twostack(*(option + command if before else command + option))
    entry = json.loads(result.stderr)
    assert (result.exit_code, entry["level"]) == (2, "error")
    assert entry["message"].startswith("missing.yaml: can't read")


@pytest.mark.parametrize("command", ["validate", "run"])
def test_the_problems_of_every_file_are_reported(twostack, tmp_path, command):
    paths = [tmp_path / "a.yaml", tmp_path / "b\x1b.yaml"]
    paths[0].write_text(pipeline_text(kafka="{bootstrap.server: x}", commit_every="5"))
    paths[1].write_text(pipeline_text(key=None))
    result = subprocess.run(
        [sys.executable, "-m", "worker", command, *paths], capture_output=True, text=True
    )
    assert (result.returncode, result.stdout) == (2, "")
    assert [line.split(": ")[:2] for line in result.stderr.splitlines()] == [
        [f"{tmp_path}/a.yaml:1", "kafka.bootstrap.server"],
        [f"{tmp_path}/a.yaml:2", "commit_every"],
        [f"{tmp_path}/b\\x1b.yaml:1", "key"],
    ]


def test_validate_notes_how_many_rows_a_key_can_produce(validate):
    result = validate(
        windows="{h: {size: 1h, every: 1s}, t: {size: 7d},"
        " e: {size: 1m, every: event}, s: {gap: 1h}}"
    )
    assert result.exit_code == 0
    assert result.stdout.splitlines()[1:5] == [
        "  window h: at most 86,400 rows a key each day. A lone event gives 3,600 rows.",
        "  window t: at most one row a key every 7d.",
        "  window e: one row for each event.",
        "  window s: one row for each session, so at most 24 rows a key each day.",
    ]


def test_validate_notes_settings_without_effect(validate):
    result = validate(windows="{s: {gap: 1h}}", sink="{topic: out, emit: changes}")
    assert "sink.emit has no effect" in result.stdout
    assert "on_empty" not in result.stdout


@pytest.mark.parametrize("name", ["Total", "Tenths", "Joined", "EncodedTally"])
def test_a_sound_aggregate_passes(validate, name):
    assert "mine: passed spot checks" in validate(aggregates=own(name)).stdout


def test_an_aggregate_that_takes_no_sample_is_not_said_to_pass(validate):
    result = validate(aggregates=own("Picky"))
    assert result.exit_code == 0
    assert "mine: not checked" in result.stdout


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("MaxFromZero", r"empty\(\) must change nothing.* a leads to -4, but .* to 0\."),
        ("Extending", "combine must not change its arguments"),
        ("Draining", "finalize must not change its argument"),
        ("Boasting", "order must not matter"),
        ("Truncating", "decode must undo encode"),
        ("Tally", "can't be stored.*add encode and decode"),
        ("MeanOfNothing", "may hold no values.*ZeroDivisionError"),
        ("Opaque", "not JSON"),
        ("Crashing", "KeyError"),
    ],
)
def test_an_unsound_aggregate_is_refused(validate, name, message):
    result = validate(aggregates=own(name))
    assert result.exit_code == 2
    assert re.search(rf"p\.yaml:1: aggregates\.mine\.op: .*{message}", result.stderr)


def test_the_counter_example_to_associativity_is_true(validate):
    message = validate(aggregates=own("Halving")).stderr
    assert "combine must be associative" in message
    a, b, c, left, right = map(float, re.findall(r"(?:= \[|to )(-?[0-9]+(?:\.[0-9]+)?)", message))
    assert ((a + b) / 2 + c) / 2 == left != right == (a + (b + c) / 2) / 2


def test_args_are_typed_as_yaml_1_2_does(monkeypatch):
    monkeypatch.setenv("LIMIT", "7")
    pipeline = loaded(
        aggregates=f"""
  mine:
    op: {MONOIDS}:Joined
    field: x
    args:
      limit: ${{LIMIT}}
      rest: [1e3, "5", no, true, ~, 010, {{at: 12:30}}]"""
    )
    expected = {"limit": 7, "rest": [1000.0, "5", "no", True, None, 10, {"at": "12:30"}]}
    assert repr(pipeline.aggregates["mine"].options) == repr(expected)


@pytest.mark.parametrize(("argument", "status"), [("--version", 0), ("no-such-command", 2)])
def test_python_is_not_torn_down_under_the_kafka_clients_threads(argument, status):
    program = """
import atexit, os, confluent_kafka
from worker.cli.main import main
class Witness:
    def __del__(self, write=os.write):
        write(1, b"torn down")
witness = Witness()
atexit.register(print, "last words", end="")
main()
"""
    command = [sys.executable, "-c", program, argument]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert ended.returncode == status
    assert ended.stdout.endswith("last words")
