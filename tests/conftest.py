"""Fixtures for tests that need a real broker, and the order of the tests."""

import contextlib
import gc
import signal
from concurrent.futures import wait

import pytest

pytest.register_assert_rewrite(
    "tests.support", "tests.engine.checks", "tests.engine.harness", "tests.time.world"
)

from tests.support.broker import Broker  # noqa: E402
from tests.support.broker_hosts import NoBroker  # noqa: E402
from tests.support.needs import missing  # noqa: E402
from tests.support.shared_broker import shared_broker  # noqa: E402

# A script's background job ignores Ctrl-C, and so would every program that a test interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)


def new_broker(**options):
    try:
        return Broker(**options)
    except NoBroker as error:
        reason = f"no real Kafka broker. {error}"
    missing(reason)


@pytest.fixture(scope="session")
def broker(tmp_path_factory, worker_id):
    """A broker that other tests use at the same time: use fresh names."""
    own = tmp_path_factory.getbasetemp()
    with shared_broker(own if worker_id == "master" else own.parent, new_broker) as shared:
        yield shared


@pytest.fixture
def unwanted(broker):
    """Topics that start with these names go after the test: each costs the shared broker time."""
    names = []
    yield names
    topics = broker.admin.list_topics(timeout=30).topics
    if found := [topic for topic in topics if topic.startswith(tuple(names))]:
        wait(broker.admin.delete_topics(found).values(), 60)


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
    # Tests of brokers wait much, and have timeouts. They run together, and first, so that the
    # short ones that only compute neither starve them nor leave a core idle at the end.
    items.sort(key=lambda item: not item.get_closest_marker("broker"))


def pytest_collection_finish():
    """Spares every later collection of garbage a pass over all that has been imported."""
    gc.freeze()
    gc.set_threshold(20_000)


def pytest_terminal_summary(terminalreporter):
    skipped = terminalreporter.stats.get("skipped", [])
    if untested := sum("NOT TESTED" in str(report.longrepr) for report in skipped):
        message = f"{untested} TESTS DID NOT RUN, for want of a broker or a program"
        terminalreporter.write_sep("!", message, red=True, bold=True)
