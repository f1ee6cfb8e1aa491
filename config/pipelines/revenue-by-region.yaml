# yaml-language-server: $schema=../pipeline.schema.json
# How much each region's order book changed in each hour, from Debezium's changes to a table.
# Event: {"op": "u", "before": {"id": 1, "shop_id": 7, "total": "B88="}, "after": {...}, "source": {"lsn": 24, "ts_ms": 1772618400000}}
name: revenue-by-region
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP:-localhost:9092}
source:
  topic: shop.public.orders
  where: change.op != "r"  # a snapshot's rows are no changes
  dedupe: {by: [change.source.lsn, order.id], within: 1h}  # Connect repeats some after a crash
tables:
  shops: {file: shops.csv, key: id}
fields:
  change: coalesce(payload, $value)  # with or without Connect's schema around it
  order: coalesce(change.after, change.before)
  region: coalesce(lookup("shops", order.shop_id).region, "unknown")
  now: coalesce(decimal(change.after.total, 2), 0)
  was: coalesce(decimal(change.before.total, 2), 0)
  cents: round(100 * (now - was))
key: region
time:
  field: change.source.ts_ms
windows:
  1h: {size: 1h}
aggregates:
  placed: {op: count, where: change.op == "c"}
  cancelled: {op: count, where: change.op == "d"}
  net_cents: {op: sum, field: cents}
sink:
  topic: revenue-by-region
