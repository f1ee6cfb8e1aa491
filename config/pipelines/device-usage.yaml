# yaml-language-server: $schema=../pipeline.schema.json
# What each device's meter counted, and its mean temperature, for every quarter of an hour.
# Event: {"ts": 1767225600000, "device": "d-7", "total_wh": 18250, "celsius": 21.5}
name: device-usage
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP:-localhost:9092}
source:
  topic: readings
key: device
time:
  field: ts
  grace: 1m
windows:
  15m: {size: 15m}
aggregates:
  readings: {op: count}
  used_wh: {op: increase, field: total_wh}
  mean_celsius: {op: time_weighted_mean, field: celsius}
sink:
  topic: device-usage
