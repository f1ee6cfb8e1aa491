"""The systems, and the parts of the benchmark: which workloads each runs, on which systems."""

from benchmarks.systems.base import System
from benchmarks.systems.bytewax import Bytewax
from benchmarks.systems.flink import FlinkKeyed, FlinkSql
from benchmarks.systems.jet import Jet
from benchmarks.systems.kafka_streams import KafkaStreams
from benchmarks.systems.loops import Floor, PythonLoop
from benchmarks.systems.quix import Quix
from benchmarks.systems.twostack import Twostack
from benchmarks.workloads import (
    DETAILS,
    FEATURES,
    FLAT,
    FLOOD,
    FORMATS,
    HOP,
    LENGTHS,
    LONG,
    MAIN,
    MONTHS,
    SHAPED,
    SIMPLE,
    THREE_KEYS,
    THREE_WINDOWS,
    Workload,
)

SYSTEMS: dict[str, System] = {
    kind.name: kind()
    for kind in (
        *(Twostack, PythonLoop, Floor),
        *(FlinkSql, FlinkKeyed, Jet),
        *(KafkaStreams, Quix, Bytewax),
    )
}
LOOPS = ("python-loop", "floor")
ENGINES = ("flink", "flink-keyed", "jet")
LIBRARIES = ("kafka-streams", "quix", "bytewax")
_ALONE = ("twostack",)
_IN_TURNS = ("twostack", "python-loop")
_NOT_THROUGHPUT = (
    "latency at-once top memory engine queues width outages queries training growth seeding"
    " keys-latency event-queries beyond disk-queries"
)

# A part holds every figure that its ratios need, so that parts can be recorded on different days.
PARTS: dict[str, tuple[list[Workload], tuple[str, ...]]] = {
    **{workload.name: ([workload], (*_ALONE, *LOOPS, *ENGINES)) for workload in MAIN},
    "formats": ([HOP, *FORMATS], _ALONE),
    "libraries": (list(SIMPLE), (*_ALONE, *LIBRARIES)),
    "lengths": ([w for w in LENGTHS.values() if w != LONG], (*_ALONE, *ENGINES, *LIBRARIES)),
    **{f"flat-{kind}": (list(pair), _IN_TURNS) for kind, pair in FLAT.items()},
    **{workload.name: ([base, workload], _IN_TURNS) for workload, base in (*DETAILS, *FEATURES)},
    "shaping": ([HOP, *SHAPED], _IN_TURNS),
    THREE_WINDOWS.name: ([HOP, THREE_WINDOWS], _IN_TURNS),
    FLOOD.name: ([HOP, FLOOD], _ALONE),
    "months": (list(MONTHS), _ALONE),
    **{name: ([], _ALONE) for name in _NOT_THROUGHPUT.split()},
}
PARTS[THREE_KEYS.name] = PARTS[THREE_KEYS.name][0], (*_IN_TURNS, "flink-keyed")
PARTS["beyond"] = [], (*_ALONE, "flink-keyed")
GROUPS = {"comparison": [*(workload.name for workload in MAIN), "formats", "latency"]}


def measurements(part: str, chosen: list[str]) -> list[tuple[str, Workload]]:
    """Each system's name and workload. twostack also runs each that was scaled down for a peer."""
    workloads, systems = PARTS[part]
    found = []
    for workload in workloads:
        for name in (name for name in systems if name in chosen):
            if sized := SYSTEMS[name].sized(workload):
                found += [("twostack", sized)] * ("twostack" in chosen) + [(name, sized)]
    return list(dict.fromkeys(found))
