"""Checks a running compose stack: every worker is scraped and at work, and Grafana can see it."""

import argparse
import json
import sys
import time
from urllib.parse import urlencode
from urllib.request import urlopen


def get(url):
    with urlopen(url, timeout=10) as response:
        return json.load(response)


def holds(prometheus, query):
    return bool(get(f"{prometheus}/api/v1/query?{urlencode({'query': query})}")["data"]["result"])


def eventually(what, condition, seconds):
    deadline = time.monotonic() + seconds
    problem = "it stayed false"
    while time.monotonic() < deadline:
        try:
            if condition():
                print(f"ok: {what}")
                return
        except OSError as error:
            problem = error
        time.sleep(0.5)
    sys.exit(f"failed: {what}: {problem}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--prometheus", default="http://127.0.0.1:9090")
    parser.add_argument("--grafana", default="http://127.0.0.1:3000", help="empty: not checked")
    parser.add_argument("--seconds", type=float, default=120, help="how long each check may take")
    given = parser.parse_args()

    for query in (
        f"sum(twostack_ready) == {given.workers}",
        f"count(rate(twostack_commit_duration_seconds_count[30s]) > 0) == {given.workers}",
        "sum(rate(twostack_rows_total[30s])) > 0",
        'twostack_aggregate{column="views"} > 0',
    ):
        eventually(query, lambda query=query: holds(given.prometheus, query), given.seconds)
    if not given.grafana:
        return

    def provisioned():
        found = {board["uid"] for board in get(f"{given.grafana}/api/search?tag=twostack")}
        return found == {"twostack-health", "twostack-aggregates"}

    source = f"{given.grafana}/api/datasources/proxy/uid/prometheus"
    eventually("Grafana has both dashboards", provisioned, given.seconds)
    eventually("Grafana reaches Prometheus", lambda: holds(source, "twostack_keys"), given.seconds)


if __name__ == "__main__":
    main()
