"""One broker for all the processes of a test run, since a JVM is costly to start and to warm."""

import contextlib
import fcntl

from tests.support.broker_client import BrokerClient


@contextlib.contextmanager
def shared_broker(folder, new_broker):
    """The first process to ask starts it, and removes it once the others have done with it."""
    address = folder / "broker.address"
    with (folder / "broker.users").open("w") as users, contextlib.ExitStack() as owned:
        fcntl.flock(users, fcntl.LOCK_SH)
        with (folder / "broker.starting").open("w") as starting:
            fcntl.flock(starting, fcntl.LOCK_EX)
            if not address.exists():
                address.write_text(owned.enter_context(new_broker()).bootstrap)
                owned.callback(address.unlink)
                owned.callback(fcntl.flock, users, fcntl.LOCK_EX)
        yield BrokerClient(address.read_text())
