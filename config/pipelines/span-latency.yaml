# yaml-language-server: $schema=../pipeline.schema.json
# Latency and errors for each service's operations, from the OpenTelemetry Collector's Kafka
# exporter with `encoding: otlp_json`. A record is a batch: see samples/span-latency.jsonl.
name: span-latency
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP:-localhost:9092}
source:
  topic: otlp_spans
  explode: resourceSpans.scopeSpans.spans
  where: span.kind == 2  # a server's
  dedupe: {by: [span.traceId, span.spanId], within: 5m}  # the Collector retries whole batches
fields:
  span: resourceSpans.scopeSpans.spans
  service: find(resourceSpans.resource.attributes, "key", "service.name").value.stringValue
  operation: span.name
  ms: (span.endTimeUnixNano - span.startTimeUnixNano) / 1000000
key: [service, operation]
time:
  field: span.endTimeUnixNano
  grace: 30s
windows:
  1m: {size: 1m}
aggregates:
  calls: {op: count}
  errors: {op: count, where: span.status.code == 2}
  p99_ms: {op: quantile, field: ms, q: 0.99}
  slowest_trace: {op: arg_max, field: span.traceId, by: ms}
sink:
  topic: span-latency
