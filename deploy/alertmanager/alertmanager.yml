# Who hears of each alert. As shipped, nobody does: give each receiver an address. See docs/alerts.md.
route:
  receiver: operations
  group_by: [alertname]
  routes:
    - matchers: [team="ward"]
      receiver: ward
      group_by: [alertname, stay_id]
      group_wait: 0s
      group_interval: 1m
      repeat_interval: 24h # the rules decide when a patient is reported again
    - matchers: [team="model"]
      receiver: model
      repeat_interval: 24h

receivers:
  - name: ward
    # webhook_configs:
    #   - url: https://pager.example.org/icu
    #     send_resolved: false # the end of an alert does not mean that the patient is better
  - name: operations
  - name: model
