# yaml-language-server: $schema=../pipeline.schema.json
# How much each region's order book changed in each hour, from Debezium's changes to a table.
# The table needs REPLICA IDENTITY FULL, and the connector skipped.operations=none.
# Event: {"op": "u", "before": {"id": 1, "shop_id": 7, "total": "B88="}, "after": {...}, "source": {"lsn": 24, "ts_ms": 1772618400000}}
name: revenue-by-region
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP:-localhost:9092}
source:
  topic: shop.public.orders
  transform: order_changes:entries  # the old row with a sign of -1, and the new one with 1
  dedupe: {by: [lsn, id, sign], within: 1h}  # Connect repeats some after a crash
tables:
  shops: {file: shops.csv, key: id}
fields:
  region: coalesce(lookup("shops", shop_id).region, "unknown")
  cents: sign * round(100 * decimal(total, 2))
  # A change of the primary key comes as a delete and an insert.
  renumbered: '"__debezium.newkey" in $headers or "__debezium.oldkey" in $headers'
key: region
time:
  field: committed
windows:
  1h: {size: 1h}
aggregates:
  placed: {op: count, where: op == "c" and not renumbered}
  cancelled: {op: count, where: op == "d" and not renumbered}
  net_cents: {op: sum, field: cents}
sink:
  topic: revenue-by-region
