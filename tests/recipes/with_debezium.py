"""Against real PostgreSQL, Kafka Connect and Debezium. pytest runs it only when it is named:

make test ARGS="tests/recipes/with_debezium.py -n0"
"""

import json
import random
import re
import shutil
from collections import Counter
from datetime import UTC, datetime

import pytest
import yaml

from tests.recipes.orders import (
    HOUR,
    REGIONS,
    Connector,
    Orders,
    T,
    by_hour_and_region,
    expected_rows,
)
from tests.recipes.test_recipes import RECIPES
from tests.support.debezium import Debezium
from tests.support.deployment import merged
from tests.support.postgres import Postgres
from tests.support.topics import headers_of, read_topic
from tests.support.workers import Worker

RECIPE = "revenue-by-region"
# By topic.prefix. The first is the recipe's own, and has Connect's and Debezium's defaults.
CONNECTORS = {
    "shop": Connector(),
    "bare": Connector(schemas=False),
    "string": Connector("string", schemas=False),
    "double": Connector("double"),
}
# Pipelines that take the shops from these connectors' topics, and not from the file.
FOLLOWERS = {f"{prefix}-followed": prefix for prefix in ("shop", "bare")}
FOLLOWED_REGIONS = REGIONS | {12: "west"}

TABLES = """
CREATE TABLE shops (id int PRIMARY KEY, region text);
INSERT INTO shops VALUES (7, 'south'), (8, 'north'), (9, 'south'), (13, 'east');
CREATE TABLE orders (id int PRIMARY KEY, shop_id int NOT NULL, total numeric(10, 2) NOT NULL);
ALTER TABLE orders REPLICA IDENTITY FULL;
CREATE TABLE keys_only (LIKE orders INCLUDING INDEXES);
"""
SHOPS_CHANGE = """
INSERT INTO shops VALUES (12, 'east');
UPDATE shops SET region = 'west' WHERE id = 12;
DELETE FROM shops WHERE id = 13;
"""
WHAT_IS_REFUSED = """
INSERT INTO keys_only VALUES (1, 7, 10);
UPDATE keys_only SET total = 20;
DELETE FROM keys_only;
TRUNCATE orders;
"""
CENTS = """
SELECT coalesce(region, 'unknown') AS region, (100 * sum(total))::bigint AS cents
FROM orders LEFT JOIN shops ON shops.id = shop_id AND shops.id IN {} GROUP BY 1
"""


def settings_of(connector):
    settings = {"skipped.operations": "none", "decimal.handling.mode": connector.mode}
    for part in () if connector.schemas else ("key", "value"):
        settings[f"{part}.converter"] = "org.apache.kafka.connect.json.JsonConverter"
        settings[f"{part}.converter.schemas.enable"] = "false"
    return settings


def pipeline_files(folder):
    """The recipe as it is, and copies that read other topics."""
    for name in (f"{RECIPE}.yaml", "order_changes.py", "shops.csv"):
        shutil.copy(RECIPES / name, folder)
    recipe = yaml.safe_load((RECIPES / f"{RECIPE}.yaml").read_text())
    topics = {
        name: f"{FOLLOWERS.get(name, name)}.public.orders" for name in (*CONNECTORS, *FOLLOWERS)
    }
    del topics["shop"]
    for name, topic in (topics | {"keys-only": "shop.public.keys_only"}).items():
        copy = merged(recipe, {"name": name, "source": {"topic": topic}, "sink": {"topic": name}})
        if name in FOLLOWERS:
            shops = topic.replace("orders", "shops")
            copy["tables"] = {"shops": {"topic": shops, "key": "id", "value": "after"}}
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(copy, sort_keys=False))
    return sorted(folder.glob("*.yaml"))


class Shop:
    """The database, what has been done to it, and the rows that should come of that."""

    def __init__(self, broker, postgres, folder):
        self.broker, self.postgres, self.orders = broker, postgres, Orders(random.Random(1))
        settings = {prefix: settings_of(each) for prefix, each in CONNECTORS.items()}
        self.debezium = Debezium(folder, broker, postgres, settings)
        self.statements, self.rows, self.followed_rows = [], {}, {}
        for prefix in CONNECTORS:
            for table in ("orders", "shops", "keys_only"):
                broker.create_topic(f"{prefix}.public.{table}", 2)

    def open_in(self, hour):
        return self.postgres.running(datetime.fromtimestamp((T + hour * HOUR) / 1000 + 600, UTC))

    def execute(self, statements):
        self.postgres.execute("".join(f"{each.sql}\n" for each in statements))
        self.statements += statements

    def trade(self, hour):
        views = [(self.rows, REGIONS), (self.followed_rows, FOLLOWED_REGIONS)]
        sums, statements = [self._cents(regions) for _, regions in views], self.orders.an_hour()
        self.execute(statements)
        for (rows, regions), before in zip(views, sums, strict=True):
            rows |= expected_rows(hour, statements, before, self._cents(regions), regions)

    def wait_for_connectors(self):
        """Until each has sent the newest order."""
        newest = max(self.orders.rows)

        def has_sent(prefix):
            keys = read_topic(self.broker, f"{prefix}.public.orders", keep=lambda x: x.key())
            return any(f'{{"id":{newest}}}'.encode() in (key or b"") for key in keys)

        self.debezium.wait_for(lambda: all(map(has_sent, CONNECTORS)), f"order {newest}")

    def _cents(self, regions):
        sums = self.postgres.select(CENTS.format(tuple(regions)))
        return Counter({row["region"]: row["cents"] for row in sums})


def gist(value, headers):
    """What the recipe reads of a record, but for its time and its place in the log."""
    change = value and value.get("payload", value)
    rows = change and [change[name] for name in ("op", "before", "after")]
    schema = value and value.get("schema")
    total = schema and schema["fields"][1]["fields"][2]
    scale = total and [total["field"], total.get("parameters", {}).get("scale")]
    return json.dumps([rows, scale, [name for name in headers if name.endswith("key")]])


@pytest.mark.timeout(1200)
def test_rows_equal_sql_over_the_table(broker, tmp_path, monkeypatch):
    monkeypatch.setenv("KAFKA_BOOTSTRAP", broker.bootstrap)

    def rows_of(name):
        return by_hour_and_region(read_topic(broker, name, keep=lambda x: json.loads(x.value())))

    def refusals(name):
        return read_topic(broker, f"{name}.dead-letters", keep=lambda x: headers_of(x)["detail"])

    with Postgres() as postgres:
        shop = Shop(broker, postgres, tmp_path)
        with Worker(*pipeline_files(tmp_path)) as worker:
            with shop.open_in(0):
                postgres.execute(TABLES + shop.orders.copy(20).sql)
                with shop.debezium.running():
                    shop.wait_for_connectors()  # their snapshots
                    postgres.execute(SHOPS_CHANGE)
                    shop.trade(0)
                    shop.wait_for_connectors()
            with shop.open_in(1), shop.debezium.running(crashes=True):
                shop.trade(1)
                shop.wait_for_connectors()
            with shop.open_in(2):  # Connect is down
                shop.trade(2)
            with shop.open_in(3), shop.debezium.running():
                shop.execute([shop.orders.copy(20)])  # takes both partitions past the last hour
                shop.wait_for_connectors()
                for name in (RECIPE, *list(CONNECTORS)[1:], *FOLLOWERS):
                    expected = shop.followed_rows if name in FOLLOWERS else shop.rows
                    worker.wait_for(lambda n=name, e=expected: len(rows_of(n)) >= len(e), name)
                    assert rows_of(name) == expected, name
                    assert not refusals(name), name
                assert not re.findall("WARNING (?!running interpreted).*", worker.log())
                check_records(broker, shop.statements)

                postgres.execute(WHAT_IS_REFUSED)
                worker.wait_for(lambda: len(refusals("keys-only")) >= 2, "two dead letters")
                advice = "ALTER TABLE public.keys_only REPLICA IDENTITY FULL"
                assert [advice in each for each in refusals("keys-only")] == [True, True]
                worker.wait_for_log("keys-only: dead letter .*NeedsReplicaIdentityFull")
                assert "TRUNCATE" in worker.wait_for(lambda: refusals(RECIPE), "a dead letter")[0]


def check_records(broker, statements):
    """The quick tests' records are like the real ones, and the crash did repeat some."""
    changes = [change for statement in statements for change in statement.changes]
    for prefix, connector in CONNECTORS.items():
        made = {gist(*each) for change in changes for each in connector.records(*change, 8, T)}
        records = read_topic(broker, f"{prefix}.public.orders")
        values = [record.value() and json.loads(record.value()) for record in records]
        real = map(gist, values, map(headers_of, records))
        assert {each for each in real if not each.startswith('[["r"')} == made
        sent = [value.get("payload", value) for value in values if value]
        copies = Counter((x["source"]["lsn"], x["op"], str(x["after"])) for x in sent)
        print(f"{prefix}: {len(records)} records, {copies.total() - len(copies)} repeats")
        assert max(copies.values()) == 2
