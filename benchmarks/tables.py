"""Results as Markdown."""

from collections.abc import Callable, Iterable, Sequence

from benchmarks.results import Results, Throughput
from benchmarks.targets import cost, targets
from benchmarks.workloads import (
    DETAILS,
    FEATURES,
    FLAT,
    FLOOD,
    FORMATS,
    HOP,
    LENGTHS,
    MAIN,
    MONTHS,
    SHAPED,
    Workload,
)

LABELS = {
    "twostack": "twostack",
    "floor": "Floor",
    "flink": "Flink SQL",
    "kafka-streams": "Kafka Streams",
    "quix": "Quix Streams",
    "bytewax": "Bytewax",
}
PEERS = ("flink", "kafka-streams", "quix", "bytewax")
ENGINES = ("twostack", *PEERS)
_MAIN = [(workload.name, workload) for workload in MAIN]
NOT_FULL, NO_ROWS = "†", "‡"


def table(header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> str:
    rule = ["---"] * text_columns + ["--:"] * (len(header) - text_columns)
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])


def rounded(number: float) -> str:
    """To three significant digits, which is more than a run repeats to."""
    return f"{float(f'{number:.3g}'):,g}" if number < 1000 else f"{float(f'{number:.3g}'):,.0f}"


def _cell(results: Results, label: str, show: Callable[[Throughput], str]) -> str:
    if found := results.throughput.get(label):
        return show(found) + NOT_FULL * (not found.steady) + NO_ROWS * (not found.rows_checked)
    if label in results.inexpressible:
        return "n/a"
    return "failed" if label in results.failed else "not run"


def _grid(
    results: Results,
    systems: Sequence[str],
    show: Callable[[Throughput], str],
    workloads: Iterable[tuple[str, Workload]] = _MAIN,
    corner: str = "Workload",
) -> str:
    rows = [
        [title, *(_cell(results, f"{system}/{workload.name}", show) for system in systems)]
        for title, workload in workloads
    ]
    return table([corner, *(LABELS[system] for system in systems)], rows)


def run(results: Results) -> str:
    lines = [
        f'- {each.date}, {each.machine}: `make bench ARGS="{each.arguments}"`,'
        f" {each.seconds / 60:.0f} min."
        for each in results.runs
    ]
    versions = "; ".join(f"{LABELS[name]} {version}" for name, version in results.versions.items())
    lines += [f"- {versions}."] if versions else ["- No run is recorded."]
    lines += [f"- Failed: {label}: `{error}`" for label, error in results.failed.items()]
    return "\n".join(lines)


def verdicts(results: Results, measured_only: bool = False) -> str:
    rows = []
    for target in targets(results):
        if target.measured is not None:
            figure = target.spelling.format(target.measured) + NOT_FULL * (not target.steady)
            rows.append(
                [target.subject, target.goal, figure, "met" if target.met else "**missed**"]
            )
        elif not measured_only:
            rows.append([target.subject, target.goal, "", "not measured"])
    return table(["Measure", "Target", "Measured", "Verdict"], rows)


def speed(results: Results) -> str:
    return _grid(results, list(LABELS), lambda found: rounded(found.rate))


def _against(results: Results, workload: Workload, *systems: str) -> str:
    """twostack's speed over that of the fastest of these systems."""
    labels = [f"{system}/{workload.name}" for system in systems]
    able = [label for label in labels if label not in results.inexpressible]
    if not able:
        return "n/a"
    found = {label: results.ratio(f"twostack/{workload.name}", label) or 0 for label in able}
    fastest = min(able, key=found.__getitem__)
    if not (ratio := found[fastest]):
        return "not measured"
    figure = f"{ratio:.0%}" if systems == ("floor",) else f"{rounded(ratio)}x"
    return _cell(results, fastest, lambda _: figure)


def ratios(results: Results) -> str:
    others = ["floor", *PEERS]
    rows = [[w.name, *(_against(results, w, system) for system in others)] for w in MAIN]
    return table(["twostack against", *(LABELS[system] for system in others)], rows)


def headline(results: Results) -> str:
    rivals = {
        "Of the floor": ["floor"],
        "Against Flink SQL": ["flink"],
        "Kafka Streams": ["kafka-streams"],
        "Best Python peer": ["quix", "bytewax"],
    }
    rows = [
        [
            workload.name,
            _cell(results, f"twostack/{workload.name}", lambda found: rounded(found.rate)),
            *(_against(results, workload, *systems) for systems in rivals.values()),
        ]
        for workload in MAIN
    ]
    judged = targets(results)
    missed = [
        f"{target.subject} ({target.spelling.format(target.measured)}, target {target.goal})"
        for target in judged
        if target.measured is not None and not target.met
    ]
    met, unmeasured = sum(t.met for t in judged), sum(t.measured is None for t in judged)
    verdict = f"{met} of {len(judged)} targets are met."
    verdict += f" Missed: {'; '.join(missed)}." if missed else ""
    verdict += f" Not measured: {unmeasured}." if unmeasured else ""
    legend = (
        "The floor only reads, decodes and writes. "
        f"{NOT_FULL} Too slow to fill its windows in the time allowed. "
        f"{NO_ROWS} Closed no window in that time. n/a: its window operators can't express this."
    )
    return "\n\n".join(
        [table(["Workload", "Events per CPU-second", *rivals], rows), legend, verdict]
    )


def spread(results: Results) -> str:
    return _grid(
        results,
        list(LABELS),
        lambda found: f"{(max(found.spans) - min(found.spans)) / found.rate:.0%}",
    )


def inexpressible(results: Results) -> str:
    by_reason: dict[tuple[str, str], list[str]] = {}
    for label, reason in results.inexpressible.items():
        system, workload = label.split("/")
        by_reason.setdefault((workload, reason), []).append(LABELS[system])
    lines = (f"- {name} in {', '.join(who)}: {why}." for (name, why), who in by_reason.items())
    return "\n".join(lines)


def lengths(results: Results) -> str:
    workloads = [(f"{panes:,}", workload) for panes, workload in LENGTHS.items()]
    return _grid(results, ENGINES, lambda found: rounded(1e6 / found.rate), workloads, "Panes")


def variants(results: Results) -> str:
    titled = [("hop, JSON", HOP), ("hop, Avro", FORMATS[0]), ("hop, Protobuf", FORMATS[1])]
    titled += [("hop, every record undecodable", FLOOD)]
    return _grid(results, ["twostack"], lambda found: rounded(found.rate), titled)


def details(results: Results) -> str:
    rows = [
        [
            workload.name,
            workload.summary,
            _cell(results, f"twostack/{workload.name}", lambda found: rounded(found.rate)),
            _against(results, workload, "floor"),
            _cell(results, f"twostack/{workload.name}", lambda it: rounded(it.peak_bytes / 1e6)),
        ]
        for workload in DETAILS.values()
    ]
    return table(["Workload", "What", "Events per CPU-second", "Of the floor", "Peak MB"], rows, 2)


def shaping(results: Results) -> str:
    rows = [
        [
            workload.name,
            workload.summary,
            _cell(results, f"twostack/{workload.name}", lambda found: rounded(found.rate)),
            f"{ratio:.2f}x" if (ratio := cost(results, workload, HOP)) else "not measured",
            _cell(results, f"twostack/{workload.name}", lambda it: rounded(it.peak_bytes / 1e6)),
        ]
        for workload in SHAPED
    ]
    header = ["Workload", "hop, with", "Events per CPU-second", "Cost against hop", "Peak MB"]
    return table(header, rows, 2)


def features(results: Results) -> str:
    rows = [
        [
            workload.name,
            f"{base.name}, with {workload.summary}",
            _cell(results, f"twostack/{workload.name}", lambda found: rounded(found.rate)),
            f"{ratio:.2f}x" if (ratio := cost(results, workload, base)) else "not measured",
            _cell(results, f"twostack/{workload.name}", lambda it: rounded(it.peak_bytes / 1e6)),
        ]
        for workload, base in FEATURES
    ]
    header = ["Workload", "What", "Events per CPU-second", "Cost against that", "Peak MB"]
    return table(header, rows, 2)


def months(results: Results) -> str:
    rows = [
        [
            workload.summary,
            _cell(results, f"twostack/{workload.name}", lambda found: rounded(found.rate)),
            _cell(results, f"twostack/{workload.name}", lambda it: rounded(it.peak_bytes / 1e6)),
        ]
        for workload in MONTHS
    ]
    return table(["In the window", "Events per CPU-second", "Peak MB"], rows)


def ranking(results: Results) -> str:
    if not (found := results.ranking):
        return "Not measured."
    each = found.peak_bytes / found.keys
    return f"Ranking {found.keys:,} keys under `top` allocates at most {each:.0f} B for each."


def flat(results: Results) -> str:
    rows = [[kind, *(_against(results, w, "floor") for w in pair)] for kind, pair in FLAT.items()]
    return table(["Speed against the floor", "30 panes", "3,600 panes"], rows)


def peak_memory(results: Results) -> str:
    return _grid(results, list(LABELS), lambda found: rounded(found.peak_bytes / 1e6))


def state(results: Results) -> str:
    systems = [system for system in ENGINES if system != "bytewax"]
    return _grid(results, systems, lambda found: rounded(found.state_bytes_per_event))


def latency(results: Results) -> str:
    rows = [
        [name, rounded(it.rate), *(f"{ms:,.0f} ms" for ms in (it.p50_ms, it.p99_ms, it.max_ms))]
        for name, it in (("per-event", results.latency), ("at_once, regrouped", results.at_once))
        if it
    ]
    header = ["Workload", "Events a second", "p50", "p99", "Slowest"]
    return table(header, rows) if rows else "Not measured."


def queries(results: Results) -> str:
    if not (found := results.queries):
        return "Not measured."
    rows = [
        ["One key of its own", f"{found.p50_ms} ms", f"{found.p99_ms} ms"],
        [
            "One key of the other worker",
            f"{found.forwarded_p50_ms} ms",
            f"{found.forwarded_p99_ms} ms",
        ],
    ]
    batches = f"In batches of 10,000 it answers for {rounded(found.batch_rate)} keys a CPU-second."
    return f"{table(['A worker is asked for', 'p50', 'p99'], rows)}\n\n{batches}"


def training(results: Results) -> str:
    rows = [
        [
            each.window,
            each.features,
            *(f"{seconds:.0f} s" for seconds in (each.cpu_seconds, each.duckdb_cpu_seconds)),
            f"{each.duckdb_cpu_seconds / each.cpu_seconds:.2f}x",
            *(f"{peak / 1e6:,.0f} MB" for peak in (each.peak_bytes, each.duckdb_peak_bytes)),
        ]
        for each in results.training
    ]
    header = ["Window", "Features", "CPU", "DuckDB's", "Speed against it", "Memory", "DuckDB's"]
    return table(header, rows, 2) if rows else "Not measured."


def widths(results: Results) -> str:
    rows = [
        [
            each.window,
            str(each.partitions),
            *(f"{cores:.2f}" for cores in (each.local_cores, each.regrouped_cores)),
            f"{each.regrouped_cores / each.local_cores:.2f}x",
            *(f"{delay:.1f} s" for delay in (each.local_delay, each.regrouped_delay)),
        ]
        for each in results.widths
    ]
    header = ["Window", "Partitions", "Cores", "Regrouped", "Ratio", "Delay", "Regrouped"]
    return table(header, rows) if rows else "Not measured."


def outages(results: Results) -> str:
    rows: dict[str, list[str]] = {}
    for each in results.outages:
        ends = dict.fromkeys(f"{pause:.1f}" for pause in (min(each.pauses), max(each.pauses)))
        span = f"{' to '.join(ends)} s"
        rows.setdefault(each.fault, [each.fault]).append(span)
    if not rows or results.waiting_cores is None:
        return "Not measured."
    header = ["Fault", "Classic protocol (default)", "`group.protocol: consumer`"]
    waiting = f"While every broker is down, a worker uses {results.waiting_cores:.2f} cores."
    return f"{table(header, rows.values())}\n\n{waiting}"


def queues(results: Results) -> str:
    names = list(dict.fromkeys(timing.queue for timing in results.queues))
    rows: dict[int, list[str]] = {}
    for timing in results.queues:
        row = rows.setdefault(timing.window, [f"{timing.window:,}"])
        row += [rounded(timing.mean_ns / 1000), rounded(timing.worst_ns / 1000)]
    header = [f"{name}, {figure}" for name in names for figure in ("mean", "worst")]
    return table(["Window", *header], rows.values(), 0) if rows else "Not measured."


def sizing(results: Results) -> str:
    rows = []
    for workload in MAIN:
        if found := results.throughput.get(f"twostack/{workload.name}"):
            load = [100_000 / found.rate, found.state_bytes_per_event / 10]
            shape = [f"{workload.stream.keys:,}", rounded(workload.rows_per_event)]
            rows.append([workload.name, *shape, *(f"{figure:.2f}" for figure in load)])
    header = ["Workload", "Keys", "Rows for each event", "Cores", "State written, MB/s"]
    return table(header, rows) if rows else "Not measured."


def workloads(results: Results) -> str:
    rows = [[w.name, w.summary, f"{w.stream.keys:,}", rounded(w.stream.rate)] for w in MAIN]
    return table(["Workload", "Windows and aggregates", "Keys", "Events a second"], rows, 2)
