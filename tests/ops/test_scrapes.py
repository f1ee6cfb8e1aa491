"""Large scrapes over HTTP: the same text as prometheus_client's own server, in little memory."""

import gzip
import re
import tracemalloc
from contextlib import closing
from http.client import HTTPConnection

import pytest
from prometheus_client import start_http_server

from tests.ops.helpers import AWKWARD_KEYS, Clock, pages
from worker.monitoring.metrics import Metrics
from worker.serving.server import serve

ACCEPTS = [
    "*/*",
    "text/plain;version=0.0.4",
    "text/plain;version=1.0.0;escaping=underscores",
    "application/openmetrics-text;version=1.0.0;escaping=allow-utf-8;q=0.6,*/*;q=0.2",
]


def fetch(port, accept="*/*", encoding="gzip"):
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("GET", "/metrics", None, {"Accept": accept, "Accept-Encoding": encoding})
        response = connection.getresponse()
        assert response.status == 200
        return response.headers, response.read()


def exporting(metrics, name="pages"):
    return metrics.pipeline(pages(name=name, export={"columns": ["views"], "max_series": 10_000}))


def publish(pipeline, keys, watermark=0):
    pipeline.export("views", 0, {("1m", key): (watermark + 1, (1,)) for key in keys}, watermark)


@pytest.fixture(scope="module")
def ports():
    """Of our server and the library's, on the same metrics."""
    metrics = Metrics(Clock())
    keys = [*AWKWARD_KEYS, "\n# EOF\n", *map(str, range(700))]
    for name in ("pages", "other"):
        publish(exporting(metrics, name), keys)
    library, _ = start_http_server(0, "127.0.0.1", metrics.registry)
    with library, serve(metrics, "127.0.0.1:0") as port:
        yield port, library.server_port
        library.shutdown()


@pytest.mark.parametrize("encoding", ["gzip", "identity"])
@pytest.mark.parametrize("accept", ACCEPTS)
def test_a_scrape_is_what_the_library_would_serve(ports, accept, encoding):
    def seen(port):
        headers, body = fetch(port, accept, encoding)
        text = gzip.decompress(body) if encoding == "gzip" else body
        steady = re.sub(rb"(?m)^(process_\w+) .*", rb"\1", text)
        return headers["Content-Type"], headers["Content-Encoding"], steady.split(b"\n")

    ours, theirs = map(seen, ports)
    assert ours == theirs
    assert sum(line.startswith(b"twostack_aggregate{") for line in ours[2]) == 2 * 710


def peak_bytes_of_a_scrape(series):
    metrics = Metrics(Clock())
    publish(exporting(metrics), [f"/page/{number}" for number in range(series)])
    with serve(metrics, "127.0.0.1:0") as port:
        fetch(port)  # for what is imported on first use
        tracemalloc.start()
        try:
            _, body = fetch(port)
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert gzip.decompress(body).count(b"\ntwostack_aggregate{") == series
    return peak


def test_a_scrape_needs_little_memory_for_each_series():
    each = (peak_bytes_of_a_scrape(10_000) - peak_bytes_of_a_scrape(2_000)) / 8_000
    assert each < 100


def test_a_commit_during_a_scrape_does_not_change_it():
    metrics = Metrics(Clock())
    pipeline = exporting(metrics)
    publish(pipeline, "abc")
    family = next(each for each in metrics.collect() if each.name == "twostack_aggregate")
    publish(pipeline, "wxyz", watermark=1)
    list(metrics.collect())  # another scrape, which sweeps the first keys away
    assert [sample.labels["key"] for sample in family.samples] == ["a", "b", "c"]
