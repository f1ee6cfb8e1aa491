"""What can befall the workers, the brokers and the controller. After a fault, all run again."""

import sys
import time
from typing import ClassVar

from tests.support.broker import QUICK
from tests.support.workers import Worker

CROWDED = [sys.executable, "-m", "tests.support.crowding"]
FENCED_AFTER = QUICK["broker.session.timeout.ms"] / 1000 + 1


class Fleet:
    def __init__(self, broker, files, rng, size=3):
        self.broker, self.files, self.rng = broker, files, rng
        self.workers = [self._start(number) for number in range(size)]
        self._connected = set()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for worker in self.workers:
            worker.kill()

    def _start(self, number):
        """The first of them keeps almost every key on disk, and so do its successors."""
        options = ["--state-dir", self.files[0].parent / "state"]
        worker = Worker(*self.files, options=options, program=None if number else CROWDED)
        worker.number = number
        return worker

    def check(self):
        """No worker may stop by itself."""
        for worker in self.workers:
            assert worker.alive(), f"a worker exited:\n{worker.log()[-3000:]}"

    def inflict(self):
        """One random fault. Gives its name."""
        self.check()
        self.rng.shuffle(self.workers)
        (fault,) = self.rng.choices(list(self.WEIGHTS), self.WEIGHTS.values())
        fault(self)
        return fault.__name__.replace("_", " ")

    def kill_a_worker(self):
        self.workers[0].kill()
        self._last(0, 3)
        self.workers[0] = self._start(self.workers[0].number)

    def kill_all_workers(self):
        for worker in self.workers:
            worker.kill()
        self.workers = [self._start(each.number) for each in self.workers]

    def stop_a_worker(self):
        self.workers[0].stop()
        self._last(0, 2)
        self.workers[0] = self._start(self.workers[0].number)

    def freeze_a_worker_briefly(self):
        self._freeze(self.workers[0], 0.5, 4)

    def freeze_a_worker_past_its_timeouts(self):
        self._freeze(self.workers[0], 7, 10)

    def kill_a_broker(self):
        node = self._any_broker()
        node.kill()
        self._last(0, 8)
        node.launch()

    def kill_a_broker_and_a_worker(self):
        node = self._any_broker()
        node.kill()
        self.kill_a_worker()
        self._last(0, 5)
        node.launch()

    def stop_a_broker(self):
        node = self._any_broker()
        node.stop()
        node.launch()

    def freeze_a_broker(self):
        self._freeze(self._any_broker(), 1, 12)

    def kill_all_brokers(self):
        self._any_broker()
        self._let_connect()
        # After a crash of them all, Kafka may elect a replica that lacks committed records.
        self.broker.wait_until_in_sync()
        self.broker.kill()
        # A broker that returns before it is fenced takes itself for a leader still. Kafka's group
        # coordinator may then load no state, and damage its own log.
        time.sleep(FENCED_AFTER)
        self.broker.start()

    def kill_the_controller(self):
        self.broker.start()
        self.broker.controller.kill()
        self._last(0, 8)
        self.broker.controller.launch()

    def freeze_the_controller(self):
        self.broker.start()
        self._freeze(self.broker.controller, 1, 12)

    WEIGHTS: ClassVar = {
        kill_a_worker: 26,
        kill_all_workers: 5,
        stop_a_worker: 18,
        freeze_a_worker_briefly: 16,
        freeze_a_worker_past_its_timeouts: 10,
        kill_a_broker: 6,
        kill_a_broker_and_a_worker: 5,
        stop_a_broker: 5,
        freeze_a_broker: 8,
        kill_all_brokers: 1,
        kill_the_controller: 3,
        freeze_the_controller: 3,
    }

    def _any_broker(self):
        """The last one to be struck is serving again by then, though it may not be in sync."""
        self.broker.start()
        return self.rng.choice(self.broker.nodes)

    def _let_connect(self):
        """A worker that has never reached a broker gives up, as it should."""
        for worker in set(self.workers) - self._connected:
            worker.wait_for(worker.ready, "it is ready")
            self._connected.add(worker)

    def _freeze(self, process, shortest, longest):
        process.freeze()
        self._last(shortest, longest)
        process.thaw()

    def _last(self, shortest, longest):
        """The fault's length, in seconds."""
        time.sleep(self.rng.uniform(shortest, longest))
