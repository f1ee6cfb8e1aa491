"""What operators see of composite keys, and of a key that is behind."""

from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from tests.features.test_several_keys import SIMPLE
from worker.engine.messages import Counts
from worker.kafka.admin.status import PartitionReport, why_rows_wait
from worker.kafka.restore.pointers import VERSION, Pointer
from worker.monitoring.metrics import Metrics
from worker.monitoring.progress import why_no_rows
from worker.monitoring.status import PartitionStatus
from worker.pipeline.load import parse_pipeline


def samples(metrics, name):
    families = text_string_to_metric_families(generate_latest(metrics.registry).decode())
    return [(x.labels, x.value) for family in families for x in family.samples if x.name == name]


def test_an_exported_series_has_a_label_for_each_field_of_its_key():
    key = ["http.route", "job", "2xx", "http_route"]
    file = SIMPLE | {"key": key, "export": {"columns": "n"}}
    metrics, text = Metrics(), '["/a\\"\\n","j",null,""]'
    metrics.pipeline(parse_pipeline(file)).export("t", 0, {("w", text): (9, (3,))}, 1)
    fields = {"http_route": '/a"\n', "key_job": "j", "key_2xx": "", "key_http_route": ""}
    own = {"pipeline": "keys", "window": "w", "column": "n", "key": text}
    assert samples(metrics, "twostack_aggregate") == [(own | fields, 3)]


def test_the_metrics_the_log_and_status_name_the_key_that_is_behind():
    pipeline, metrics = parse_pipeline(SIMPLE), Metrics()
    behind = [{"shop": 90_000}, {"shop": 200, "card": 100}]
    statuses = [PartitionStatus("keys.shuffle", n, keys_behind=x) for n, x in enumerate(behind)]
    metrics.pipeline(pipeline).set_partitions(statuses)
    found = {labels["key"]: x for labels, x in samples(metrics, "twostack_key_behind_seconds")}
    assert found == {"card": 0.1, "shop": 90}
    assert "key shop is 1m30s behind" in why_no_rows(pipeline, Counts(), 0, statuses)[1]
    reports = [
        PartitionReport(("keys.shuffle", 0), None, 0, 0, Pointer(VERSION, keys_behind=each))
        for each in behind
    ]
    assert "key shop is 1m30s behind" in why_rows_wait(pipeline, reports, 0)
    assert why_rows_wait(pipeline, reports[1:], 0) is None
