"""The ward page and its JSON API, which know nothing but the risk topic."""

PORT = 8080

# From where a stay is marked, unless a site says otherwise. deploy/prometheus/alerts.yml uses the same.
HIGH_RISK = 0.3
RISE = 0.1
