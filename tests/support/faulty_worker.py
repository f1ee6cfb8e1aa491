"""The real worker, which stops itself at a chosen step of a transaction.

    python -m tests.support.faulty_worker ACTION:STEP:N run PIPELINE

ACTION is `kill` or `freeze`. It comes in the Nth transaction that holds rows, once everything has
reached the broker: at STEP `offsets`, before the offsets are sent; at `commit`, before the commit;
at `done`, just after it. STEP `ahead` is after the Nth transaction that holds state and no head.
"""

import os
import signal
import sys
import threading

from tests.support.transports import WriterInUse
from tests.support.waiting import wait_until
from worker.cli.main import main
from worker.kafka.client import clients
from worker.kafka.client.choice import transport

ACTION, STEP, COUNT = sys.argv.pop(1).split(":")
SIGNAL = {"kill": signal.SIGKILL, "freeze": signal.SIGSTOP}[ACTION]


class FaultyProducer(WriterInUse):
    left = int(COUNT)
    has_rows = has_head = False

    def begin_transaction(self):
        self.has_rows = self.has_head = False
        super().begin_transaction()

    def write_rows(self, topic, rows, *more):
        self.has_rows |= bool(rows)
        return super().write_rows(topic, rows, *more)

    def write(self, topic, key, value, **options):
        self.has_head |= topic.endswith(".state") and key.startswith(b"head/")
        return super().write(topic, key, value, **options)

    def send_offsets_to_transaction(self, *arguments):
        self._reach("offsets")
        super().send_offsets_to_transaction(*arguments)

    def commit_transaction(self, *arguments):
        self._reach("commit")
        super().commit_transaction(*arguments)
        self._reach("done")
        self._reach("ahead")

    def _reach(self, step):
        if step == STEP and (not self.has_head if step == "ahead" else self.has_rows):
            FaultyProducer.left -= 1
            if FaultyProducer.left == 0:
                wait_until(lambda: not (self.poll(0.01) or len(self)), "the broker's answers")
                os.write(2, f"fault: {ACTION} at {step}\n".encode())
                # Sent to this very thread, so that it gets no further.
                signal.pthread_kill(threading.get_ident(), SIGNAL)


clients.transport = lambda: transport()._replace(writer=FaultyProducer)
main()
