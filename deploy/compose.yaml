# The whole service on one host. Run ./make-secrets first; docs/deploy.md has the rest.
name: msofa

x-locked-down: &locked-down
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local

x-msofa: &msofa
  <<: *locked-down
  image: msofa:0.2.0
  pull_policy: never # it is built here: a registry's image of this name would be a stranger's
  read_only: true
  tmpfs: [/tmp]
  stop_grace_period: 20s
  depends_on:
    kafka:
      condition: service_healthy
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - import os, urllib.request as web; web.urlopen(f"http://127.0.0.1:{os.environ['MSOFA_PORT']}/readyz")
    interval: 15s
    timeout: 10s
    start_period: 5m

x-settings: &settings
  MSOFA_HOST: 0.0.0.0
  MSOFA_BROKER: kafka:9092
  MSOFA_KAFKA_TLS: "off" # the traffic never leaves this host
  MSOFA_KAFKA_SASL_MECHANISM: PLAIN
  MSOFA_KAFKA_USERNAME: msofa
  MSOFA_KAFKA_PASSWORD_FILE: /run/secrets/kafka_password

services:
  kafka:
    <<: *locked-down
    image: apache/kafka:3.9.1
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      # Only the listener that asks for a password can be reached from outside the container.
      KAFKA_LISTENERS: CLIENT://:9092,CONTROLLER://127.0.0.1:9093,LOCAL://127.0.0.1:9094
      KAFKA_ADVERTISED_LISTENERS: CLIENT://kafka:9092,LOCAL://127.0.0.1:9094
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CLIENT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT,LOCAL:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: LOCAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_SASL_ENABLED_MECHANISMS: PLAIN
      KAFKA_OPTS: -Djava.security.auth.login.config=/run/secrets/kafka_jaas
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false" # msofa creates them, with the right clean-up policies
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "127.0.0.1:9094"]
      interval: 15s
      timeout: 15s
      start_period: 2m
    secrets: [kafka_jaas]
    volumes: ["kafka:/var/lib/kafka/data"]
    networks: [inside]
    mem_limit: 2g

  worker:
    <<: *msofa
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: [serve]
    environment:
      <<: *settings
      MSOFA_PORT: 8000
      MSOFA_TOKEN_FILE: /run/secrets/metrics_token
      # Variables without a value come from .env or the shell, if they are set there.
      MSOFA_TIMEZONE:
      MSOFA_ADMIT:
      MSOFA_MODEL:
      MSOFA_FROZEN:
      MSOFA_RULES:
      MSOFA_SCORES:
    secrets: [kafka_password, metrics_token]
    networks: [inside]
    mem_limit: 4g

  gateway:
    <<: *msofa
    command: [gateway]
    environment:
      <<: *settings
      MSOFA_PORT: 8081
      MSOFA_TOKEN_FILE: /run/secrets/gateway_token
      MSOFA_MLLP_PORT: 2575
      # An address that nobody has. Not loopback: behind a rootless engine, every sender may seem to be that.
      MSOFA_MLLP_ALLOW: ${MSOFA_MLLP_ALLOW:-192.0.2.1}
      MSOFA_TIMEZONE:
      MSOFA_ICU_LOCATIONS: # required: the gateway does not start without it
      MSOFA_RETURN_HOURS:
      MSOFA_SITE:
      MSOFA_CODES:
      MSOFA_CENSUS:
    ports:
      - ${HTTP_ADDRESS:-127.0.0.1}:8081:8081
      - ${MLLP_ADDRESS:-127.0.0.1}:2575:2575
    secrets: [kafka_password, gateway_token]
    volumes: ["gateway:/var/lib/msofa"]
    networks: [inside, outside]
    mem_limit: 1g

  ward:
    <<: *msofa
    command: [ward]
    environment:
      <<: *settings
      MSOFA_PORT: 8080
      MSOFA_TOKEN_FILE: /run/secrets/ward_token
      MSOFA_SITE:
      MSOFA_HIGH_RISK:
      MSOFA_RISE:
    ports: ["${HTTP_ADDRESS:-127.0.0.1}:8080:8080"]
    secrets: [kafka_password, ward_token]
    networks: [inside, outside]
    mem_limit: 1g

  prometheus:
    <<: *locked-down
    image: prom/prometheus:v3.5.0
    # It holds patients' scores and asks for no password, so it listens only on a loopback that Grafana shares.
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=30d
      - --web.listen-address=127.0.0.1:9090
    secrets: [metrics_token, gateway_token, ward_token, alertmanager_password]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    ports: ["${HTTP_ADDRESS:-127.0.0.1}:3000:3000"] # Grafana's
    networks: [inside, outside]
    mem_limit: 2g

  alertmanager:
    <<: *locked-down
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --web.config.file=/run/secrets/alertmanager_web
      - --storage.path=/alertmanager # what it has sent, so that a restart sends nothing twice
      - --data.maintenance-interval=10s # how often it saves that
      - --cluster.listen-address=
    secrets: [alertmanager_web]
    volumes: ["./alertmanager:/etc/alertmanager:ro", "alertmanager:/alertmanager"]
    ports: ["${HTTP_ADDRESS:-127.0.0.1}:9093:9093"]
    networks: [outside]
    mem_limit: 256m

  grafana:
    <<: *locked-down
    image: grafana/grafana:12.1.0
    # This way round, since a guest loses the network if its host crashes, and the alerts must go on.
    network_mode: service:prometheus
    depends_on:
      prometheus:
        condition: service_started
        restart: true
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/secrets/grafana_password
      GF_SECURITY_COOKIE_SAMESITE: strict
      GF_SECURITY_DISABLE_GRAVATAR: "true"
      GF_AUTH_ANONYMOUS_ENABLED: "false"
      GF_USERS_ALLOW_SIGN_UP: "false"
      GF_SNAPSHOTS_ENABLED: "false" # these two would show a dashboard without a login
      GF_PUBLIC_DASHBOARDS_ENABLED: "false"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true" # or it downloads plugins at each start
    secrets: [grafana_password]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    mem_limit: 512m

networks:
  inside:
    internal: true
  outside:

volumes:
  kafka:
  gateway:
  prometheus:
  alertmanager:
  grafana:

secrets:
  ward_token: { file: secrets/ward_token }
  gateway_token: { file: secrets/gateway_token }
  metrics_token: { file: secrets/metrics_token }
  grafana_password: { file: secrets/grafana_password }
  alertmanager_password: { file: secrets/alertmanager_password }
  alertmanager_web: { file: secrets/alertmanager_web }
  kafka_password: { file: secrets/kafka_password }
  kafka_jaas: { file: secrets/kafka_jaas }
