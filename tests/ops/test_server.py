import pytest

from tests.ops.helpers import Clock, get, pages
from worker.base.errors import ConfigError, TwostackError
from worker.monitoring.metrics import Metrics
from worker.serving.server import serve


@pytest.fixture
def served():
    clock = Clock()
    metrics = Metrics(clock)
    with serve(metrics, "127.0.0.1:0") as port:
        yield metrics, clock, f"http://127.0.0.1:{port}"


def test_ready_only_when_every_pipeline_is(served):
    metrics, _, url = served
    assert get(f"{url}/readyz")[0] == 503
    one, other = metrics.pipeline(pages()), metrics.pipeline(pages(name="other"))
    one.turned(True)
    other.turned(False)
    assert get(f"{url}/readyz") == (503, "not ready: other\n")
    assert get(f"{url}/healthz") == (200, "ok\n")
    other.turned(True)
    assert get(f"{url}/readyz") == (200, "ok\n")


def test_a_loop_that_stops_turning_fails_both_checks(served):
    metrics, clock, url = served
    one = metrics.pipeline(pages())
    one.turned(True)
    clock.now += 119
    assert get(f"{url}/healthz")[0] == 200
    clock.now += 2
    assert get(f"{url}/healthz") == (503, "stalled: pages\n")
    assert get(f"{url}/readyz")[0] == 503
    one.turned(True)
    assert get(f"{url}/healthz")[0] == 200


def test_metrics_are_served_on_their_own_path_only(served):
    metrics, _, url = served
    metrics.pipeline(pages())
    assert 'twostack_records_total{pipeline="pages"} 0.0' in get(f"{url}/metrics")[1]
    assert get(f"{url}/")[0] == 404


def test_a_port_in_use_says_what_to_do(served):
    metrics, _, url = served
    with (
        pytest.raises(TwostackError, match=r"already in use.*--listen"),
        serve(metrics, url.removeprefix("http://")),
    ):
        pass


@pytest.mark.parametrize("listen", ["9464", "localhost", "127.0.0.1:", "127.0.0.1:70000", "a:-1"])
def test_an_address_without_a_port_is_a_usage_error(listen):
    with pytest.raises(ConfigError, match="is not HOST:PORT"), serve(Metrics(), listen):
        pass
