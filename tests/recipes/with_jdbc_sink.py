"""Against real PostgreSQL, Kafka Connect and a JDBC sink. pytest runs it only when it is named:

make test ARGS="tests/recipes/with_jdbc_sink.py -n0"
"""

import json
from datetime import UTC, datetime

import yaml

from tests.recipes.test_recipes import MIDNIGHT, RECIPES
from tests.support.debezium import POM, Connect
from tests.support.deployment import merged
from tests.support.postgres import Postgres
from tests.support.topics import new_producer
from tests.support.workers import Worker

CONNECT = RECIPES.with_name("connect")
ROWS = """
SELECT page, views, visitors FROM unique_visitors
WHERE "window" = '5m' AND window_end = '2026-01-01 00:00:10' ORDER BY page
"""


def test_a_revision_replaces_its_row_and_an_aborted_one_never_lands(broker, unwanted, tmp_path):
    recipe = yaml.safe_load((RECIPES / "unique-visitors.yaml").read_text())
    time = {"revise": "1h", "patience": "0s", "grace": "0s"}
    pipeline = merged(recipe, {"kafka": broker.config, "time": time, "sink": {"emit": "all"}})
    (tmp_path / "pipeline.yaml").write_text(yaml.safe_dump(pipeline, sort_keys=False))
    unwanted += ["page-views", "unique-visitors"]
    source, sink = broker.create_topic("page-views", 1), broker.create_topic("unique-visitors", 2)
    producer = new_producer(broker)

    def view(second, page, user):
        producer.produce(
            source, json.dumps({"ts": MIDNIGHT + 1000 * second, "page": page, "user": user})
        )
        assert producer.flush(30) == 0

    crashing = new_producer(broker, **{"transactional.id": "crashing"})
    crashing.init_transactions()
    crashing.begin_transaction()
    row = {"page": "/aborted", "window": "5m", "window_end": MIDNIGHT + 10_000}
    crashing.produce(sink, json.dumps(row | {"views": 1, "visitors": 1}))
    assert crashing.flush(30) == 0
    crashing.abort_transaction()

    with Postgres() as postgres, postgres.running(datetime.now(UTC)):
        postgres.execute((CONNECT / "unique_visitors.sql").read_text())
        settings = (CONNECT / "postgres-sink.properties").read_text()
        file = tmp_path / "sink.properties"
        file.write_text(settings.replace("localhost:5432", f"127.0.0.1:{postgres.port}"))
        connect = Connect(tmp_path, broker, [file], POM.with_name("jdbc-sink-pom.xml"))

        def await_rows(*wanted):
            def has_them():
                return [tuple(row.values()) for row in postgres.select(ROWS)] == list(wanted)

            connect.wait_for(has_them, f"the rows {wanted}")

        with Worker(tmp_path / "pipeline.yaml"), connect.running():
            for event in (1, "/a", 1), (2, "/a", 1), (3, "/b", 2), (30, "/a", 3):
                view(*event)
            await_rows(("/a", 2, 1), ("/b", 1, 1))
            view(4, "/a", 4)
            await_rows(("/a", 3, 2), ("/b", 1, 1))
