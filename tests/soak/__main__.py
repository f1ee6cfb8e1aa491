"""`make soak`: three workers and three brokers through random faults, with every row checked."""

import argparse
import random
import shutil
import signal
import statistics
import sys
import tempfile
import time
from pathlib import Path

from tests.soak.pipelines import PROTOCOLS
from tests.soak.run import Soak
from tests.support.broker import Broker
from tests.support.broker_hosts import NoBroker
from worker.base.build import COMPILED
from worker.kafka.client.choice import transport


def main():
    parser = argparse.ArgumentParser(prog="make soak ARGS=", description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10**9))
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--faults", type=int, default=300)
    parser.add_argument("--protocol", choices=list(PROTOCOLS), help="default: both, side by side")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    protocols = [options.protocol] if options.protocol else list(PROTOCOLS)
    started = time.monotonic()

    def say(text):
        print(f"{time.monotonic() - started:5.0f} s  {text}", flush=True)

    folder = Path(tempfile.mkdtemp(prefix="twostack-soak-"))
    build = f"{'compiled' if COMPILED else 'interpreted'}, {transport().description}"
    say(f"seed {options.seed}, {build}; logs in {folder}")
    try:
        with Broker(size=3, long_run=True, controller_apart=True) as broker:
            soak = Soak(broker, folder, options.seed, options.events, say, protocols)
            try:
                soak.run(options.faults)
            except Exception:
                broker.kill()
                # Their logs and segments show whose fault it was.
                indexes = shutil.ignore_patterns("*index")
                shutil.copytree(broker.folder, folder / "brokers", ignore=indexes)
                raise
    except NoBroker as error:
        sys.exit(f"Can't start Kafka: {error}")
    except BaseException:
        say(f'FAILED. The logs are in {folder}. Repeat with ARGS="--seed {options.seed}".')
        raise
    shutil.rmtree(folder)
    for fault, count in soak.faults.most_common():
        say(f"{count:3} times: {fault}")
    usual, longest = statistics.median(soak.recoveries), max(soak.recoveries)
    say(f"catching up took a median of {usual:.0f} s, and at most {longest:.0f} s")
    totals = f"{options.events:,} events, {options.faults} faults, {soak.rows.total():,} rows"
    say(f"PASSED with seed {options.seed}: {totals}")


if __name__ == "__main__":
    main()
