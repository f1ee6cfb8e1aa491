"""Writes the dashboards with Grafana's foundation SDK: python config/grafana/generate.py [DIR]"""

import json
import sys
from pathlib import Path

from grafana_foundation_sdk.builders import dashboard, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import dashboard as model
from parts import any_of, chart, new_board, number, one_of, ranking

CHOSEN = '{pipeline=~"$pipeline", instance=~"$instance"}'


def worker_health() -> dashboard.Dashboard:
    board = (
        new_board("twostack-health", "twostack: worker health", "Are the workers keeping up?")
        .with_variable(any_of("pipeline", "twostack_pipeline_info"))
        .with_variable(any_of("instance", 'twostack_pipeline_info{pipeline=~"$pipeline"}'))
    )
    for panel in headlines():
        board.with_panel(panel)
    for title, panels in {
        "Throughput": throughput(),
        "Keeping up": keeping_up(),
        "Input that was not counted": rejected(),
        "After a change of the pipeline file": changes(),
        "Queries": queries(),
        "Commits and the group": group(),
        "State and resources": resources(),
    }.items():
        board.with_row(dashboard.Row(title))
        for panel in panels:
            board.with_panel(panel.span(24 // len(panels)))
    return board


def headlines() -> list[stat.Panel]:
    return [
        number(
            "Ready workers",
            "Workers that are in the group and have restored every partition.",
            "none",
            f"sum(min by (instance) (twostack_ready{CHOSEN}))",
        ),
        number("Records", "Source records a second.", "cps", f"sum({rate('records')})"),
        number("Rows", "Rows written a second.", "cps", f"sum({rate('rows')})"),
        number(
            "Lag",
            "Records not yet read, over all partitions.",
            "short",
            f"sum(twostack_consumer_lag_records{CHOSEN})",
        ),
        number(
            "Watermark delay",
            "How far the slowest partition's watermark is behind the clock.",
            "s",
            f"time() - min(twostack_watermark_timestamp_seconds{CHOSEN})",
        ),
        number(
            "Dead letters",
            "Records rejected in the time shown.",
            "short",
            f"round(sum(increase(twostack_dead_letters_total{CHOSEN}[$__range])))",
        ),
    ]


def throughput() -> list[timeseries.Panel]:
    return [
        chart(
            "Records",
            "Source records a second for each worker, whatever became of them.",
            "cps",
            summed(rate("records"), "instance"),
        ),
        chart(
            "Rows",
            "Rows a second for each window, and those that sink.when dropped.",
            "cps",
            summed(rate("rows"), "window"),
            summed(rate("suppressed_rows"), note="dropped by when"),
        ),
    ]


def keeping_up() -> list[timeseries.Panel]:
    partition = "{{pipeline}} {{topic}}/{{partition}}"
    by_partition = "max by (pipeline, topic, partition)"
    return [
        chart(
            "Lag",
            "Records not yet read. If it keeps growing, add workers.",
            "short",
            (f"{by_partition} (twostack_consumer_lag_records{CHOSEN})", partition),
        ),
        chart(
            "Watermark delay",
            "The clock minus the watermark: about time.grace plus the scrape interval when "
            "healthy. Sparse traffic adds up to twice time.patience, and silence time.idle.",
            "s",
            (f"time() - {by_partition} (twostack_watermark_timestamp_seconds{CHOSEN})", partition),
            (
                f"max by (pipeline, key) (twostack_key_behind_seconds{CHOSEN})",
                "{{pipeline}}: rows behind key {{key}}",
            ),
        ),
    ]


def rejected() -> list[timeseries.Panel]:
    return [
        chart(
            "Late events and stragglers",
            "Events that missed all of a window's rows, or some. The log names the cause.",
            "cps",
            summed(rate("late_events"), "window", note="late"),
            summed(rate("stragglers"), "window", note="stragglers"),
        ),
        chart(
            "Dead letters",
            "Records that counted in no window, by reason. They are in NAME.dead-letters.",
            "cps",
            summed(rate("dead_letters"), "reason"),
        ),
        chart(
            "Unusable values",
            "Values that an aggregate skipped, such as text where it needs a number.",
            "cps",
            summed(rate("unusable_values"), "aggregate"),
        ),
        chart(
            "Filtered and skipped",
            "What the source left out on purpose: by where, dedupe or explode, and tombstones.",
            "cps",
            summed(rate("filtered_records"), note="filtered"),
            summed(rate("skipped_records"), note="skipped"),
            summed(rate("duplicates"), note="duplicates"),
            summed(rate("events_before_until"), note="before --until"),
            summed(rate("empty_arrays"), note="empty arrays"),
        ),
    ]


def changes() -> list[timeseries.Panel]:
    by_pipeline = "max by (pipeline)"
    until = f"max by (pipeline, window) (twostack_incomplete_until_timestamp_seconds{CHOSEN})"
    now = f"min by (pipeline) (twostack_watermark_timestamp_seconds{CHOSEN})"
    none = f"0 * {by_pipeline} (twostack_pipeline_info{CHOSEN})"
    return [
        chart(
            "Incomplete windows",
            "Event time left until a window writes whole rows again. `twostack rebuild` fills it.",
            "s",
            (
                f"({until} - on (pipeline) group_left {now}) or on (pipeline) {none}",
                "{{pipeline}} {{window}}",
            ),
        ),
        chart(
            "Rebuilds",
            "Source records still to read again. Rows go on once they are read.",
            "short",
            summed(f"twostack_rebuild_remaining_records{CHOSEN}", "instance"),
        ),
    ]


def queries() -> list[timeseries.Panel]:
    durations = "twostack_query_duration_seconds"
    buckets = f"sum by (pipeline, le) (rate({durations}_bucket{CHOSEN}[$__rate_interval]))"
    return [
        chart(
            "Requests",
            "Requests for keys' rows. Expect unavailable ones only while partitions move.",
            "reqps",
            summed(rate("queries"), "outcome"),
            summed(rate("forwarded_queries"), note="forwarded"),
        ),
        chart(
            "Keys asked for",
            "Keys a second in answered requests.",
            "cps",
            summed(rate("queried_keys")),
        ),
        chart(
            "Query duration",
            "Time to answer a request, with any forwarding.",
            "s",
            (f"histogram_quantile(0.5, {buckets})", "{{pipeline}} p50"),
            (f"histogram_quantile(0.99, {buckets})", "{{pipeline}} p99"),
        ),
    ]


def group() -> list[timeseries.Panel]:
    commits = "twostack_commit_duration_seconds"
    buckets = f"sum by (pipeline, le) (rate({commits}_bucket{CHOSEN}[$__rate_interval]))"
    return [
        chart(
            "Commit duration",
            "Time to commit rows, state and offsets. It adds to each row's latency.",
            "s",
            (f"histogram_quantile(0.5, {buckets})", "{{pipeline}} p50"),
            (f"histogram_quantile(0.99, {buckets})", "{{pipeline}} p99"),
        ),
        chart(
            "Commits",
            "Transactions a second. A rebalance may fail one, which is tried again.",
            "ops",
            summed(f"rate({commits}_count{CHOSEN}[$__rate_interval])", note="committed"),
            summed(rate("commit_failures"), note="failed"),
        ),
        chart(
            "Rebalances",
            "Rebalances in the last five minutes. Expect them only when workers come and go.",
            "short",
            summed(f"increase(twostack_rebalances_total{CHOSEN}[5m])", "instance"),
        ),
        chart(
            "Partitions",
            "Source and shuffle partitions of each worker. One with none is a spare.",
            "short",
            summed(f"twostack_assigned_partitions{CHOSEN}", "instance"),
        ),
    ]


def resources() -> list[timeseries.Panel]:
    of_workers = f"and on (instance) twostack_pipeline_info{CHOSEN}"
    return [
        chart(
            "Restores",
            "State records still to read. A partition writes no rows until it is restored.",
            "short",
            summed(f"twostack_restore_remaining_records{CHOSEN}", "instance"),
        ),
        chart(
            "Keys",
            "Keys with an event in a window, those on disk, and items that wait for the watermark.",
            "short",
            summed(f"twostack_keys{CHOSEN}", note="keys"),
            summed(f"twostack_keys_on_disk{CHOSEN}", note="on disk"),
            summed(f"twostack_waiting_items{CHOSEN}", note="waiting"),
        ),
        chart(
            "Memory",
            "Resident memory of each worker, and its limit. Near that, keys move to disk.",
            "bytes",
            (f"process_resident_memory_bytes {of_workers}", "{{instance}}"),
            (f"min(twostack_memory_limit_bytes{CHOSEN})", "limit"),
        ),
        chart(
            "Disk",
            "Each worker's file of the keys that did not fit in memory.",
            "bytes",
            (f"max by (instance) (twostack_disk_bytes{CHOSEN})", "{{instance}}"),
        ),
        chart(
            "Reads from disk",
            "Keys that came back each second. Near the rate of records, more memory saves CPU.",
            "short",
            summed(f"rate(twostack_disk_reads_total{CHOSEN}[$__rate_interval])"),
        ),
        chart(
            "CPU",
            "Share of one core. Near 100%, a worker is at about its capacity.",
            "percentunit",
            (f"rate(process_cpu_seconds_total[$__rate_interval]) {of_workers}", "{{instance}}"),
        ),
    ]


def aggregates() -> dashboard.Dashboard:
    of_pipeline = 'twostack_aggregate{pipeline="$pipeline"}'
    series = (
        'twostack_aggregate{pipeline="$pipeline", window="$window", column="$column", key=~"$key"}'
    )
    # A key that changes workers has two series for a moment.
    values = f"max by (key) ({series})"
    # Ranked once for the whole range: a plain topk would choose other keys at each step.
    leaders = f"topk($top, max by (key) (avg_over_time({series}[$__range] @ end())))"
    top = dashboard.CustomVariable("top").label("Top").values("5,10,20,50")
    return (
        new_board("twostack-aggregates", "twostack: aggregates", "The columns that export lists.")
        .with_variable(one_of("pipeline", "twostack_aggregate"))
        .with_variable(one_of("window", of_pipeline))
        .with_variable(one_of("column", of_pipeline))
        .with_variable(any_of("key", of_pipeline))
        .with_variable(top.current(model.VariableOption(text="10", value="10")))
        .with_panel(
            chart(
                "$column over $window",
                "The keys with the highest average in the time shown. Empty without export.",
                "short",
                (f"{values} and on (key) {leaders}", "{{key}}"),
            )
            .span(16)
            .height(14)
        )
        .with_panel(ranking(f"sort_desc(topk($top, {values}))").span(8).height(14))
        .with_panel(
            chart(
                "Spread over keys",
                "The highest, median and lowest value among the published keys.",
                "short",
                (f"max({values})", "highest"),
                (f"quantile(0.5, {values})", "median"),
                (f"min({values})", "lowest"),
            ).span(8)
        )
        .with_panel(
            chart(
                "Published keys",
                "Keys that have a value in this window.",
                "short",
                (f"count({values})", "keys"),
            ).span(8)
        )
        .with_panel(
            chart(
                "Values over the cap",
                "Left out because of export.max_series. Above 0, top keys may be missing.",
                "cps",
                summed(rate("unpublished_values", '{pipeline="$pipeline"}'), "instance"),
            ).span(8)
        )
    )


def rate(name: str, selector: str = CHOSEN) -> str:
    return f"rate(twostack_{name}_total{selector}[$__rate_interval])"


def summed(expression: str, *labels: str, note: str = "") -> tuple[str, str]:
    """A query with a line for each pipeline and value of `labels`, and its legend."""
    labels = ("pipeline", *labels)
    legend = " ".join("{{" + label + "}}" for label in labels)
    return f"sum by ({', '.join(labels)}) ({expression})", f"{legend} {note}".strip()


def write(builder: dashboard.Dashboard, path: Path) -> None:
    board = builder.build()
    for position, panel in enumerate(board.panels or [], 1):
        panel.id_val = position
    path.write_text(json.dumps(board, cls=JSONEncoder, indent=2, sort_keys=True) + "\n")


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name("dashboards")
    write(worker_health(), folder / "worker-health.json")
    write(aggregates(), folder / "aggregates.json")
