"""Asks a worker over HTTP, with a client that shares no code with it."""

import http.client
import json
from contextlib import closing

TOKEN = "s3cret-t0ken"
SERVE = {"token": TOKEN}
SIGNED = {"Authorization": f"Bearer {TOKEN}"}


def port_of(worker):
    return int(worker.wait_for_log(r"metrics at http://127\.0\.0\.1:(\d+)/")[1])


def request(worker, method, path, body=None, headers=SIGNED):
    """The status, the headers and the JSON of the answer."""
    with closing(http.client.HTTPConnection("127.0.0.1", port_of(worker), timeout=60)) as client:
        client.request(method, path, body, headers)
        answer = client.getresponse()
        return answer.status, answer.headers, json.loads(answer.read())


def rows_of(worker, job, keys):
    """None if the worker says to try again."""
    body = json.dumps({"keys": keys})
    status, headers, answer = request(worker, "POST", f"/v1/pipelines/{job.name}/rows", body)
    assert status == 200 or (status == 503 and headers["Retry-After"]), answer
    return answer.get("rows")
