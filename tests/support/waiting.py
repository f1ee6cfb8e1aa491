"""Waiting on conditions, and ports for the servers that tests start."""

import random
import socket
import time


def wait_until(condition, what, timeout=60.0, interval=0.05):
    """Return the first true value of `condition()`. `what` completes "timed out waiting for"."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"timed out after {timeout:g} s waiting for {what}")
        time.sleep(interval)
    return value


def free_port():
    """A loopback port below the ephemeral range, so no client takes it while its server is down."""
    while True:
        port = random.SystemRandom().randrange(15_000, 32_000)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port
