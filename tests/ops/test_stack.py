"""The compose stack without containers: real Kafka, two workers and real Prometheus."""

import json
import math
import os
import re
import sys
import time
from urllib.parse import urlencode

import pytest

from tests.ops.helpers import ROOT, TWOSTACK, get, promtool, run
from tests.ops.stack import Stack
from tests.support.waiting import wait_until

pytestmark = pytest.mark.broker
ONLY_WITH_SEVERAL_KEYS = "twostack_key_behind_seconds"  # tests/kafka finds it on such a worker


@pytest.fixture
def stack(tmp_path):
    services = Stack(tmp_path)
    try:
        services.up()
        yield services
    finally:
        services.down()


def ask(stack, path, **parameters):
    status, body = get(f"{stack.prometheus}/api/v1/{path}?{urlencode(parameters)}")
    assert status == 200, (parameters, body)
    return json.loads(body)["data"]


def fill(text, values):
    return re.sub(r"\$(\w+)", lambda variable: values[variable[1]], text)


def default_variables(stack, board):
    """The values that Grafana chooses when a dashboard is opened."""
    values = {"__rate_interval": "20s", "__range": "900s"}
    for variable in board["templating"]["list"]:
        name = variable["name"]
        if variable["type"] == "custom":
            values[name] = variable["current"]["value"]
        elif variable["type"] == "query":
            query = fill(variable["query"], values)
            series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", query).groups()
            choices = ask(stack, f"label/{label}/values", **{"match[]": series})
            assert choices, query
            values[name] = variable["allValue"] if variable["includeAll"] else choices[0]
    return values


def has_data(stack, target, query):
    """Whether there are numbers to draw, on lines that the legend can tell apart."""
    now = time.time()
    if target["instant"]:
        found = ask(stack, "query", query=query)["result"]
        points = [series["value"] for series in found]
    else:
        found = ask(stack, "query_range", query=query, start=now - 900, end=now, step=1)["result"]
        points = [point for series in found for point in series["values"]]
        labels = re.findall(r"{{(\w+)}}", target["legendFormat"])
        legends = {tuple(series["metric"].get(label) for label in labels) for series in found}
        assert len(legends) == len(found), query
    return any(math.isfinite(float(value)) for _, value in points)


def check_dashboards(stack):
    queries = 0
    for path in (ROOT / "config/grafana/dashboards").glob("*.json"):
        board = json.loads(path.read_text())
        values = default_variables(stack, board)
        for panel in board["panels"]:
            for target in panel.get("targets", []):
                query = fill(target["expr"], values)
                is_due = ONLY_WITH_SEVERAL_KEYS not in query
                assert has_data(stack, target, query) == is_due, f"{panel['title']}: {query}"
                queries += 1
    return queries


def check_queries_in_the_manual(stack):
    manual = (ROOT / "docs/metrics.md").read_text()
    queries = re.findall(r"^\| [^`|]+ \| `(.+)` \|$", manual, re.MULTILINE)
    assert queries
    for query in queries:
        assert ask(stack, "query", query=query)["result"], query


def firing(stack):
    [group] = ask(stack, "rules")["groups"]
    return {rule["name"] for rule in group["rules"] if rule["state"] == "firing"}


def check_alerts(stack):
    # Every other bad record of the traffic is a day old.
    assert wait_until(lambda: firing(stack), "an alert", 90, interval=1) == {"TwostackLateEvents"}
    [group] = ask(stack, "rules")["groups"]
    assert {rule["health"] for rule in group["rules"]} == {"ok"}
    # The one rule that joins our series with the client library's.
    [memory] = [rule["query"] for rule in group["rules"] if rule["name"] == "TwostackMemoryHigh"]
    assert len(ask(stack, "query", query=memory.replace(">", "<"))["result"]) == 2


def is_answered_and_scraped(stack):
    for worker in stack.workers:
        url = worker.local("http://:9464")
        assert "as_of" in run(*TWOSTACK, "get", "config/compose/pipeline.yaml", "/", "--url", url)
    return ask(stack, "query", query="rate(twostack_queried_keys_total[1m]) > 0")["result"]


# One test, so that the stack is started once however tests are spread over processes.
def test_every_dashboard_query_has_data_and_the_services_stop_cleanly(stack):
    smoke = [sys.executable, ".github/smoke.py", "--prometheus", stack.prometheus, "--grafana", ""]
    run(*smoke, "--seconds", 90, env=os.environ | {"no_proxy": "*"}, timeout=240)

    # The first may come before Prometheus has seen the counters at 0.
    wait_until(lambda: is_answered_and_scraped(stack), "a query's metrics", 120, interval=1)
    assert check_dashboards(stack) > 30
    check_queries_in_the_manual(stack)
    check_alerts(stack)
    for worker in stack.workers:
        run(promtool(), "check", "metrics", input=get(worker.local("http://:9464/metrics"))[1])

    from_host = os.environ | {"KAFKA_BOOTSTRAP": stack.bootstrap}
    report = run(*TWOSTACK, "validate", "--connect", "config/compose/pipeline.yaml", env=from_host)
    assert "output page-stats.shuffle: partitions 4" in report

    rejected = "sum(twostack_dead_letters_total) > 0"
    wait_until(lambda: ask(stack, "query", query=rejected)["result"], "a bad record", interval=0.5)
    for worker in stack.workers:
        worker.wait_for(lambda log=worker.log: " records (" in log(), "a progress line")
    for service in (*stack.workers, stack.traffic):
        service.process.terminate()
        assert service.process.wait(60) == 0, service.log()
    for worker in stack.workers:
        levels = {json.loads(line)["level"] for line in worker.log().splitlines()}
        assert levels <= {"info", "warning"}, worker.log()
