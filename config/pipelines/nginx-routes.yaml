# yaml-language-server: $schema=../pipeline.schema.json
# Requests, error rate and bytes for each route, straight from nginx's default access log.
# Record: 192.0.2.1 - - [04/Mar/2026:11:00:00 +0100] "GET /orders/17?x=1 HTTP/1.1" 200 512 "-" "curl/8.5"
name: nginx-routes
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP:-localhost:9092}
source:
  topic: access-log
  format: text
  where: route != "/health"
fields:
  quoted: split($value, '"')  # nginx escapes any quote that a client sends
  request: split(quoted[1], " ")
  answer: split(strip(quoted[2]), " ")
  at: split(split(quoted[0], "[")[-1], "]")[0]
  method: request[0]
  path: split(request[1], "?")[0]
  route: coalesce(replace(path, r"/[0-9]+\b", "/:id"), "(malformed)")
  status: number(answer[0])
  size: answer[1]
key: [method, route]
time:
  field: at
windows:
  1m: {size: 1m}
aggregates:
  requests: {op: count}
  errors: {op: count, where: status >= 500}
  bytes: {op: sum, field: size}
derive:
  error_rate: errors / requests
sink:
  topic: nginx-routes
