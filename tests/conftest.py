"""Fixtures for tests that need a real broker."""

import contextlib
import signal

import pytest

pytest.register_assert_rewrite(
    "tests.support", "tests.engine.checks", "tests.engine.harness", "tests.time.world"
)

from tests.support.broker import Broker  # noqa: E402
from tests.support.broker_hosts import NoBroker  # noqa: E402
from tests.support.needs import missing  # noqa: E402

# A script's background job ignores Ctrl-C, and so would every program that a test interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)


def new_broker(**options):
    try:
        return Broker(**options)
    except NoBroker as error:
        reason = f"no real Kafka broker. {error}"
    missing(reason)


@pytest.fixture(scope="session")
def broker():
    """A broker shared by the tests of one process: use fresh names, and never stop it."""
    with new_broker() as shared:
        yield shared


@pytest.fixture
def start_broker():
    """`start_broker(**options)` gives the test a broker of its own, to secure or to kill."""
    with contextlib.ExitStack() as brokers:
        yield lambda **options: brokers.enter_context(new_broker(**options))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"broker", "start_broker"} & set(item.fixturenames):
            item.add_marker(pytest.mark.broker)


def pytest_terminal_summary(terminalreporter):
    skipped = terminalreporter.stats.get("skipped", [])
    if untested := sum("NOT TESTED" in str(report.longrepr) for report in skipped):
        message = f"{untested} TESTS DID NOT RUN, for want of a broker or a program"
        terminalreporter.write_sep("!", message, red=True, bold=True)
