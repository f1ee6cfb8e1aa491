"""Stopping a long-running command."""

import signal
import threading


def stop_on_signals() -> threading.Event:
    """The first signal asks for a clean stop. A second ends the process, which is safe too."""
    stop = threading.Event()
    signals = (signal.SIGTERM, signal.SIGINT)

    def handle(*_: object) -> None:
        for number in signals:
            signal.signal(number, signal.SIG_DFL)
        # Not here: this thread may have been interrupted while it held the event's lock.
        threading.Thread(target=stop.set).start()

    for number in signals:
        signal.signal(number, handle)
    return stop
