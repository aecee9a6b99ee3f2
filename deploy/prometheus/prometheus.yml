global:
  scrape_interval: 15s
  evaluation_interval: 30s

rule_files: [alerts.yml]

alerting:
  alertmanagers:
    - basic_auth: { username: msofa, password_file: /run/secrets/alertmanager_password }
      static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: msofa-worker
    authorization: { credentials_file: /run/secrets/metrics_token }
    dns_sd_configs: # one address for each worker, however many there are
      - { names: [worker], type: A, port: 8000, refresh_interval: 15s }
  - job_name: msofa-gateway
    authorization: { credentials_file: /run/secrets/gateway_token }
    static_configs:
      - targets: ["gateway:8081"]
  - job_name: msofa-ward
    authorization: { credentials_file: /run/secrets/ward_token }
    static_configs:
      - targets: ["ward:8080"]
  # With `msofa send`, so that a stopped sender raises an alert:
  # - job_name: msofa-send
  #   authorization: { credentials_file: /run/secrets/gateway_token }
  #   static_configs:
  #     - targets: ["send:8082"]
