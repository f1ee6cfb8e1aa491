# yaml-language-server: $schema=../pipeline.schema.json
# The loudest reading of each sensor's last 30 seconds, on every reading.
# Event, under the sensor's name as the record's key: {"ts": 1767225600000, "db": 61.5}
name: loudest-reading
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP:-localhost:9092}
source:
  topic: readings
key: $key
time:
  field: ts
  grace: 1s
  idle: 10s
windows:
  30s: {size: 30s, every: event}
aggregates:
  loudest_db: {op: max, field: db}  # null while the window holds a NaN
  loudest_finite_db: {op: max, field: db, nan: skip}
  loudest_at: {op: arg_max, field: ts, by: db, nan: skip}
sink:
  topic: loudest-reading
