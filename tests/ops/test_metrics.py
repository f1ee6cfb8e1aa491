from collections import Counter

import pytest
from prometheus_client import generate_latest

from tests.ops.helpers import AWKWARD_KEYS, ROOT, Clock, pages, promtool, run, scrape
from worker.engine.messages import Counts, Incomplete
from worker.monitoring.catalog import CATALOG
from worker.monitoring.metrics import Metrics
from worker.monitoring.status import PartitionStatus

LOOKING_UP = {"tables": {"tiers": {"topic": "tiers"}}, "derive": {"tier": 'lookup("tiers", 1)'}}


@pytest.fixture
def metrics():
    return Metrics(Clock())


@pytest.fixture
def everything():
    """Metrics in which every series is present."""
    clock = Clock()
    metrics = Metrics(clock)
    metrics.memory_limit = 1 << 30
    one = metrics.pipeline(pages(export={"columns": ["views"]}, **LOOKING_UP))
    by_shop = {"n": {"op": "count", "key": "shop"}}
    per_event = {"1m": {"size": "1m", "every": "event"}}
    metrics.pipeline(pages(name="keys", aggregates=by_shop, windows=per_event))
    gaps = [Incomplete("1m", 2000)]
    status = PartitionStatus("views", 0, lag=1, watermark=1000, waiting=1, incomplete=gaps)
    for clock.now in (0, 600):
        one.set_partitions([status])
    one.export("views", 0, {("1m", key): (2000, (1,)) for key in AWKWARD_KEYS}, 1000)
    return metrics


def test_commits_add_up_for_each_pipeline(metrics):
    one, other = metrics.pipeline(pages()), metrics.pipeline(pages(name="other"))
    counts = Counts(
        records=10,
        skipped=1,
        filtered=2,
        suppressed=3,
        rows=Counter({"1m": 4}),
        late=Counter({"1m": 5}),
        stragglers=Counter({"1m": 7}),
        unusable=Counter(slowest=6),
        dead_letters=Counter(no_key=7),
    )
    one.committed(counts, 0.01)
    one.committed(counts, 0.01)
    other.committed(Counts(records=1), 0.01)

    def value(name, **labels):
        return scrape(metrics, f"twostack_{name}_total", "pipeline", *labels)[
            "pages", *labels.values()
        ]

    assert scrape(metrics, "twostack_records_total", "pipeline") == {("pages",): 20, ("other",): 1}
    assert value("skipped_records") == 2
    assert value("filtered_records") == 4
    assert value("suppressed_rows") == 6
    assert value("rows", window="1m") == 8
    assert value("late_events", window="1m") == 10
    assert value("stragglers", window="1m") == 14
    assert value("unusable_values", aggregate="slowest") == 12
    assert value("dead_letters", reason="no_key") == 14


def test_counters_start_at_zero_so_that_the_first_increase_shows(metrics):
    metrics.pipeline(pages())
    reasons = ["undecodable", "no_key", "bad_time", "future", "late", "too_large", "transform"]
    assert scrape(metrics, "twostack_dead_letters_total", "reason") == {(r,): 0 for r in reasons}
    assert scrape(metrics, "twostack_late_events_total", "window") == {("1m",): 0}


def test_commit_durations_fall_in_cumulative_buckets(metrics):
    one = metrics.pipeline(pages())
    for seconds in (0.004, 0.01, 0.011, 99):
        one.committed(Counts(), seconds)
    one.commit_failed()
    buckets = scrape(metrics, "twostack_commit_duration_seconds_bucket", "le")
    assert [buckets[le,] for le in ("0.005", "0.01", "0.025", "30.0", "+Inf")] == [1, 2, 3, 3, 4]
    assert scrape(metrics, "twostack_commit_duration_seconds_count") == {(): 4}
    assert scrape(metrics, "twostack_commit_duration_seconds_sum") == {(): pytest.approx(99.025)}
    assert scrape(metrics, "twostack_commit_failures_total") == {(): 1}


def test_a_partition_has_series_only_while_it_is_owned(metrics):
    one = metrics.pipeline(pages())
    kept = PartitionStatus("views", 0, lag=0, watermark=1500, keys=3)
    leaving = PartitionStatus("views", 1, lag=9, watermark=2000, keys=4)
    restoring = PartitionStatus("views", 2, restore_remaining=70)
    one.set_partitions([kept, leaving, restoring])
    assert scrape(metrics, "twostack_consumer_lag_records", "partition") == {("0",): 0, ("1",): 9}
    assert scrape(metrics, "twostack_keys") == {(): 7}
    assert scrape(metrics, "twostack_restore_remaining_records") == {(): 70}

    one.rebalanced()
    one.set_partitions([kept])
    watermarks = scrape(metrics, "twostack_watermark_timestamp_seconds", "topic", "partition")
    assert watermarks == {("views", "0"): 1.5}
    assert scrape(metrics, "twostack_keys") == {(): 3}
    assert scrape(metrics, "twostack_restore_remaining_records") == {(): 0}
    assert scrape(metrics, "twostack_rebalances_total") == {(): 1}


def test_awkward_keys_come_back_unchanged_from_labels(everything):
    assert set(scrape(everything, "twostack_aggregate", "key")) == {(key,) for key in AWKWARD_KEYS}


def test_promtool_accepts_every_metric(everything):
    text = generate_latest(everything.registry).decode()
    assert all(f"# TYPE {each.name} {each.kind}\n" in text for each in CATALOG)
    run(promtool(), "check", "metrics", input=text)


def test_no_metric_is_published_that_the_catalog_lacks(everything):
    lines = generate_latest(everything.registry).decode().splitlines()
    published = {line.split()[2] for line in lines if line.startswith("# TYPE twostack_")}
    assert published == {each.name for each in CATALOG}


def test_the_manual_lists_exactly_the_metrics_that_exist():
    lines = (ROOT / "docs/metrics.md").read_text().splitlines()
    assert [line for line in lines if line.startswith("| `twostack_")] == [
        f"| `{each.name}` | {each.kind} | {', '.join(each.labels)} | {each.summary} |"
        for each in CATALOG
    ]


def test_early_lookups_are_counted_and_logged_by_table(caplog):
    clock = Clock()
    metrics = Metrics(clock)
    one = metrics.pipeline(pages(**LOOKING_UP))
    one.committed(Counts(early_lookups=Counter(tiers=3)), 0.01)
    assert scrape(metrics, "twostack_early_lookups_total", "table") == {("tiers",): 3}
    clock.now += 60
    one.turned(True)
    assert "in table tiers, so given the oldest: 3" in caplog.text
