# yaml-language-server: $schema=../pipeline.schema.json
# One row when a device has said nothing for five whole minutes, and one when it is back.
# Event: {"ts": 1767225600000, "device": "d-7"}
name: device-silence
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP:-localhost:9092}
source:
  topic: readings
key: device
time:
  field: ts
  grace: 1m
windows:
  1m: {size: 1m}
aggregates:
  readings: {op: count}
sink:
  topic: device-silence
  on_empty: fill
  fill_for: 7d  # then its alert expires, and the device is forgotten
  when: readings == 0
  emit: transitions
  for: 4m  # after the first empty minute
