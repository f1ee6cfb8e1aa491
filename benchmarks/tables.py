"""The blocks of the docs that are about twostack alone."""

from benchmarks.markdown import MISSING, rounded, table, times
from benchmarks.parts import PARTS, SYSTEMS
from benchmarks.ratios import against, cost, share
from benchmarks.results import Results
from benchmarks.workloads import (
    DETAILS,
    FEATURES,
    FLAT,
    FLOOD,
    FORMATS,
    HOP,
    MAIN,
    MONTHS,
    SHAPED,
    THREE_KEYS,
    THREE_WINDOWS,
    Workload,
)


def recorded(results: Results) -> str:
    alike: dict[tuple[str, str, str], list[str]] = {}
    for name in PARTS:
        if part := results.parts.get(name):
            alike.setdefault((part.date, part.machine, part.worker), []).append(name)
    rows = [[" ".join(names), *when] for when, names in alike.items()]
    others = (name for name in results.versions if name != "twostack")
    versions = "; ".join(f"{SYSTEMS[name].label}: {results.versions[name]}" for name in others)
    return f"{table(['Parts', 'Date', 'Machine', 'twostack'], rows, 4)}\n\n{versions}."


def formats(results: Results) -> str:
    rows = []
    for part, workload in [*(("formats", w) for w in FORMATS), (FLOOD.name, FLOOD)]:
        ratio = share(results, part, workload, HOP)
        rows.append([workload.summary, f"{ratio:.0%}" if ratio else MISSING])
    return table(["Input", "Speed against JSON"], rows)


def shaping(results: Results) -> str:
    rows = [[w.name, w.summary, times(cost(results, "shaping", w, HOP))] for w in SHAPED]
    return table(["Step", "hop, with", "CPU against hop"], rows, 2)


def features(results: Results) -> str:
    def row(workload: Workload, base: Workload, ratio: float | None) -> list[str]:
        return [workload.name, f"{base.name}, with {workload.summary}", times(ratio)]

    options = (*FEATURES, (THREE_WINDOWS, HOP))
    rows = [row(w, base, cost(results, w.name, w, base)) for w, base in options]
    # Their input differs from the base's, and so would a loop's speed.
    rows += [row(w, base, share(results, w.name, base, w)) for w, base in DETAILS]
    speed = times(against(results, THREE_KEYS.name, "flink-keyed", THREE_KEYS))
    flink = f"On {THREE_KEYS.name}, the speed against a hand-written Flink job is {speed}."
    return f"{table(['Part', 'What', 'CPU against that'], rows, 2)}\n\n{flink}"


def flat(results: Results) -> str:
    rows = [
        [long.summary, times(cost(results, f"flat-{kind}", long, short))]
        for kind, (short, long) in FLAT.items()
    ]
    return table(["Aggregates", "twostack's CPU at 3,600 s against 30 s"], rows)


def memory(results: Results) -> str:
    lines = []
    if found := results.memory:
        lines += [
            f"- A key with one pane of count, sum, min and max takes {found.bytes_per_key:.0f} B.",
            f"- Restoring {found.keys:,} such keys takes {found.restore_cpu_seconds:.1f} CPU-s.",
        ]
    if ranked := results.ranking:
        each = ranked.peak_bytes / ranked.keys
        lines += [f"- Ranking {ranked.keys:,} keys under `top` takes up to {each:.0f} B for each."]
    peaks = [
        f"{month.peak_bytes / 1e6:.0f} MB with {workload.summary}"
        for workload in MONTHS
        if (month := results.figure("months", "twostack", workload.name))
    ]
    if peaks:
        window = "a 30-day per-event window with `panes: 720`"
        lines += [f"- With 100 keys in {window}, a worker peaks at {', and '.join(peaks)}."]
    return "\n".join(lines) or "Not measured."


def latency(results: Results) -> str:
    rows = [
        [name, rounded(it.rate), *(f"{ms:,.0f} ms" for ms in (it.p50_ms, it.p99_ms, it.max_ms))]
        for name, it in (
            ("per-event", results.latency),
            ("at_once, regrouped", results.at_once),
            ("at_once, three keys", results.keys_latency),
        )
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
    if results.event_queries:
        rows.append(["One event of three keys", *(f"{ms} ms" for ms in results.event_queries)])
    if results.disk_queries:
        rows.append(["One key on disk", *(f"{ms} ms" for ms in results.disk_queries)])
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


def history(results: Results) -> str:
    lines = []
    if grown := results.growth:
        lines.append(
            f"- With ten times the events and labels, over ten times the days, the second of those"
            f" takes {times(grown.tenfold_cpu_seconds / grown.cpu_seconds)} the CPU, and"
            f" {grown.tenfold_peak_bytes / 1e6:,.0f} MB against {grown.peak_bytes / 1e6:,.0f} MB."
        )
    if seeded := results.seeding:
        lines.append(
            f"- `rebuild --history` of {seeded.payments:,} payments of {seeded.cards:,} cards, all"
            f" within `fraud`'s window and into 4 partitions, takes {seeded.cpu_seconds:.0f} CPU-s"
            f" and {seeded.peak_bytes / 1e6:,.0f} MB. Their sorted replay takes"
            f" {seeded.replay_cpu_seconds:.0f} CPU-s and {seeded.replay_peak_bytes / 1e6:,.0f} MB."
        )
    return "\n".join(lines) or "Not measured."


def beyond(results: Results) -> str:
    if not ((found := results.beyond) and found.on_disk):
        return "Not measured."
    systems = {
        "twostack, all in memory": found.in_memory,
        f"twostack, `--max-memory {found.limit_bytes >> 20}M`": found.on_disk,
        "Flink on RocksDB": found.flink,
    }
    rows = [
        [
            name,
            *(rounded(speed) if speed else "n/a" for speed in (each.even, each.zipf)),
            f"{max(each.peak_bytes, each.restore_peak_bytes) >> 20:,}",
            f"{each.restore_cpu_seconds:.0f} CPU-s" if each.restore_cpu_seconds else "n/a",
        ]
        for name, each in systems.items()
        if each
    ]
    header = ["Events per CPU-second", "All cards alike", "Zipf cards", "Peak MiB", "A restore"]
    return (
        f"{table(header, rows)}\n\nThe state is {found.history} payments for each of"
        f" {found.cards:,} cards, and its file has {found.on_disk.disk_bytes >> 20:,} MiB."
        f" A key on disk takes {found.key_bytes:.0f} B of memory."
    )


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
        if found := results.figure(workload.name, "twostack", workload.name):
            load = [100_000 / found.rate, (found.state_bytes_per_event or 0) / 10]
            shape = [f"{workload.stream.keys:,}", rounded(workload.rows_per_event)]
            peak = f"{found.peak_bytes / 1e6:,.0f}"
            rows.append([workload.name, *shape, *(f"{figure:.2f}" for figure in load), peak])
    header = ["Workload", "Keys", "Rows for each event", "Cores", "State written, MB/s", "Peak MB"]
    return table(header, rows) if rows else "Not measured."


def workloads(results: Results) -> str:
    rows = [[w.name, w.summary, f"{w.stream.keys:,}", rounded(w.stream.rate)] for w in MAIN]
    return table(["Workload", "Windows and aggregates", "Keys", "Events a second"], rows, 2)
