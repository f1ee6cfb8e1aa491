"""What can befall the workers and the broker. After each fault, all of them are running again."""

import time
from typing import ClassVar

from tests.support.workers import Worker


class Fleet:
    def __init__(self, broker, files, rng, size=3):
        self.broker, self.files, self.rng = broker, files, rng
        self.workers = [Worker(*files) for _ in range(size)]
        self._connected = set()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for worker in self.workers:
            worker.kill()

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
        self.workers[0] = Worker(*self.files)

    def kill_all_workers(self):
        for worker in self.workers:
            worker.kill()
        self.workers = [Worker(*self.files) for _ in self.workers]

    def stop_a_worker(self):
        self.workers[0].stop()
        self._last(0, 2)
        self.workers[0] = Worker(*self.files)

    def freeze_a_worker_briefly(self):
        self._freeze(0.5, 4)

    def freeze_a_worker_past_its_timeouts(self):
        self._freeze(7, 10)

    def kill_the_broker(self):
        self._let_connect()
        self.broker.kill()
        self._last(0, 2)
        self.broker.start()

    def stop_the_broker(self):
        self._let_connect()
        self.broker.stop()
        self.broker.start()

    WEIGHTS: ClassVar = {
        kill_a_worker: 35,
        kill_all_workers: 7,
        stop_a_worker: 18,
        freeze_a_worker_briefly: 14,
        freeze_a_worker_past_its_timeouts: 14,
        kill_the_broker: 9,
        stop_the_broker: 3,
    }

    def _let_connect(self):
        """A worker that has never reached the broker gives up on it, as it should."""
        for worker in set(self.workers) - self._connected:
            worker.wait_for(worker.ready, "it is ready")
            self._connected.add(worker)

    def _freeze(self, shortest, longest):
        self.workers[0].freeze()
        self._last(shortest, longest)
        self.workers[0].thaw()

    def _last(self, shortest, longest):
        """The fault's length, in seconds."""
        time.sleep(self.rng.uniform(shortest, longest))
