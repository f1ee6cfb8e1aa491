"""The files that deploy and watch the worker, each checked by its own makers' tool."""

import json
import re
import sys

import kubernetes_validate
import pytest
import yaml

from tests.ops.helpers import ROOT, compose, promtool, run
from tests.support.needs import program
from worker.monitoring.catalog import CATALOG

DASHBOARDS = sorted((ROOT / "config/grafana/dashboards").glob("*.json"))


def read_yaml(path):
    return yaml.safe_load((ROOT / path).read_text())


@pytest.fixture(scope="module")
def services():
    return json.loads(run(*compose(), "config", "--format", "json"))["services"]


def test_compose_pins_images_checks_health_and_publishes_on_loopback(services):
    assert set(services) == {"kafka", "traffic", "worker", "prometheus", "grafana"}
    for service in services.values():
        assert service["healthcheck"]["test"]
        assert "build" in service or re.search(r":v?\d+\.\d+\.\d+$", service["image"])
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))


def test_compose_workers_can_be_scaled_and_prometheus_looks_for_them(services):
    worker = services["worker"]
    assert worker["deploy"]["replicas"] == 2
    assert not {"ports", "container_name"} & set(worker)
    [job] = read_yaml("config/prometheus/prometheus.yml")["scrape_configs"]
    [discovery] = job["dns_sd_configs"]
    assert discovery["names"] == ["worker"]
    assert f"0.0.0.0:{discovery['port']}" in worker["command"]


def test_grafana_is_pointed_at_what_compose_provides(services):
    grafana = services["grafana"]
    mounts = {volume["target"]: volume["source"] for volume in grafana["volumes"]}
    provisioning = mounts["/etc/grafana/provisioning"]
    [provider] = read_yaml(f"{provisioning}/dashboards/twostack.yaml")["providers"]
    folder = provider["options"]["path"]
    home = grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    assert home.replace(folder, mounts[folder]) in map(str, DASHBOARDS)
    [source] = read_yaml(f"{provisioning}/datasources/prometheus.yaml")["datasources"]
    assert source["url"] == f"http://prometheus:{services['prometheus']['ports'][0]['target']}"


def test_the_kubernetes_deployment_fits_the_api_and_runs_what_compose_runs():
    deployment = read_yaml("config/kubernetes/deployment.yaml")
    for each in (deployment, read_yaml("config/kubernetes/service.yaml")):
        kubernetes_validate.validate(each, kubernetes_validate.utils.latest_version(), strict=True)
    [container] = deployment["spec"]["template"]["spec"]["containers"]
    assert container["args"] == read_yaml("docker-compose.yml")["services"]["worker"]["command"]


def test_prometheus_accepts_its_configuration():
    run(promtool(), "check", "config", "config/prometheus/prometheus.yml")


def test_alerts_fire_when_they_should_and_only_then():
    run(promtool(), "test", "rules", "config/prometheus/alerts.test.yml")


def test_every_alert_has_a_case_and_a_runbook_entry():
    [group] = read_yaml("config/prometheus/alerts.yml")["groups"]
    alerts = [rule["alert"] for rule in group["rules"]]
    cases = read_yaml("config/prometheus/alerts.test.yml")["tests"]
    fired = {t["alertname"] for case in cases for t in case["alert_rule_test"] if t["exp_alerts"]}
    assert fired == set(alerts)
    runbook = (ROOT / "docs/runbook.md").read_text()
    assert re.findall(r"^## (Twostack\w+)$", runbook, re.MULTILINE) == alerts
    for rule in group["rules"]:
        assert rule["annotations"]["runbook"] == f"docs/runbook.md#{rule['alert'].lower()}"


@pytest.mark.parametrize(
    "path", ["config/prometheus/alerts.yml", "docs/runbook.md", "docs/operations.md"]
)
def test_only_metrics_that_exist_are_named(path):
    named = re.findall(r"\b(twostack_\w+?)(?:_count|_bucket)?\b", (ROOT / path).read_text())
    assert named
    assert set(named) <= {each.name for each in CATALOG}


def test_the_dashboards_are_what_the_generator_writes(tmp_path):
    run(sys.executable, "config/grafana/generate.py", tmp_path)
    written = {path.name: path.read_text() for path in tmp_path.iterdir()}
    committed = {path.name: path.read_text() for path in DASHBOARDS}
    assert written == committed, "run: python config/grafana/generate.py"


@pytest.mark.parametrize("path", DASHBOARDS, ids=lambda path: path.name)
def test_every_panel_has_a_unit_and_a_description(path):
    panels = [panel for panel in json.loads(path.read_text())["panels"] if panel["type"] != "row"]
    assert panels
    for panel in panels:
        assert panel["description"], panel["title"]
        assert panel["fieldConfig"]["defaults"]["unit"], panel["title"]


def test_actionlint_accepts_the_workflow():
    run(program("actionlint", "conda-forge has it."), ".github/workflows/ci.yml")
