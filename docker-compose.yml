# A stack for trying twostack: `docker compose up`, then open http://127.0.0.1:3000.
# It has one broker and no authentication, so every port is on loopback.
name: twostack

services:
  kafka:
    image: apache/kafka:4.2.2
    environment:
      CLUSTER_ID: dHdvc3RhY2stY29tcG9zZQ
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      # INTERNAL is for the other services, HOST for clients on this machine.
      KAFKA_LISTENERS: INTERNAL://:19092,HOST://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INTERNAL:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 4
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_NUM_PARTITIONS: 4
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_NUM_PARTITIONS: 4
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LOG_RETENTION_HOURS: 24
      KAFKA_HEAP_OPTS: -Xms256m -Xmx512m
    ports:
      - 127.0.0.1:9092:9092
    volumes:
      - kafka-data:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 15s
      timeout: 15s
      start_period: 60s

  traffic:
    build: .
    entrypoint: [python, -m, worker.demo]
    command: [--bootstrap, "kafka:19092", --ready-file, /tmp/sending]
    tmpfs: [/tmp] # or that file would outlive a restart
    restart: unless-stopped
    depends_on:
      kafka: {condition: service_healthy}
    healthcheck:
      test: [CMD, test, -e, /tmp/sending]
      interval: 5s
      start_period: 60s

  # No name and no published port, so that `--scale worker=4` works.
  worker:
    build: .
    # Workers forward queries to each other, at the addresses that the broker sees.
    command:
      [run, /etc/twostack/pipeline.yaml, --listen, "0.0.0.0:9464", --log-format, json,
       --state-dir, /var/lib/twostack]
    environment:
      KAFKA_BOOTSTRAP: kafka:19092
    volumes:
      - ./config/compose:/etc/twostack:ro
      - worker-state:/var/lib/twostack # each worker makes a subfolder
    deploy:
      replicas: 2
      resources:
        limits: {memory: 1g}
    read_only: true
    tmpfs: [/tmp] # for Protobuf schemas that a registry gives as text
    restart: unless-stopped
    stop_grace_period: 60s
    depends_on:
      traffic: {condition: service_healthy}
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - from urllib.request import urlopen; urlopen("http://127.0.0.1:9464/readyz", timeout=3)
      interval: 10s
      timeout: 5s
      start_period: 60s

  prometheus:
    image: prom/prometheus:v3.13.4
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=0.0.0.0:9090
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./config/prometheus:/etc/prometheus:ro
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
      interval: 10s
      start_period: 30s

  grafana:
    image: grafana/grafana:13.3.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/worker-health.json
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - ./config/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./config/grafana/dashboards:/etc/grafana/dashboards:ro
    depends_on:
      prometheus: {condition: service_healthy}
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
      interval: 10s
      start_period: 60s

volumes:
  kafka-data:
  worker-state:
