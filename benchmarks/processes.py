"""`replay --processes` on the fraud pipeline, by the wall clock."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import yaml

from benchmarks import encode
from benchmarks.check import WrongRows
from benchmarks.process import ROOT
from benchmarks.streams import Events
from benchmarks.workloads import CARDS


def measure(events: int, processes: int, rounds: int) -> dict[int, float]:
    """The best seconds for one process and for several, which run in turns."""
    with tempfile.TemporaryDirectory(prefix="twostack-bench-") as name:
        folder = Path(name)
        command = [sys.executable, "-m", "worker", "replay", *_inputs(folder, events)]
        best = dict.fromkeys((1, processes), float("inf"))
        for count in [*best] * rounds:
            with (folder / f"{count}.jsonl").open("wb") as rows:
                began = time.perf_counter()
                subprocess.run(
                    [*command, f"--processes={count}"], cwd=ROOT, stdout=rows, check=True
                )
                best[count] = min(best[count], time.perf_counter() - began)
        one, several = (sorted((folder / f"{n}.jsonl").read_bytes().splitlines()) for n in best)
        if one != several or len(one) != events:
            raise WrongRows(f"{processes} processes and one give different rows")
        return best


def _inputs(folder: Path, count: int) -> tuple[Path, Path]:
    pipeline = yaml.safe_load((ROOT / "benchmarks/pipelines/fraud.yaml").read_text())
    pipeline |= {
        "name": "fraud",
        "source": {"topic": "in"},
        "key": "card",
        "sink": {"topic": "out"},
    }
    pipeline["time"] |= {"field": "ts", "grace": "0s"}
    (file := folder / "fraud.yaml").write_text(yaml.safe_dump(pipeline, sort_keys=False))
    events = Events(CARDS.stream, count)
    keys = [CARDS.stream.key_text(key).encode() for key in events.key.tolist()]
    with (payments := folder / "payments.jsonl").open("wb") as lines:
        lines.writelines(
            each + b"\n" for each in encode.values(events, np.arange(count), keys, b"")
        )
    return file, payments


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=5_000_000, help="a day of payments")
    parser.add_argument("--processes", type=int, default=2, choices=range(2, 65), metavar="N")
    parser.add_argument("--rounds", type=int, default=3)
    one, several = measure(**vars(parser.parse_args())).values()
    print(f"{one:.2f} s in one process, {several:.2f} s in several: {one / several:.2f}x")


if __name__ == "__main__":
    main()
