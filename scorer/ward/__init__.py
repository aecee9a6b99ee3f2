"""The ward page and its JSON API, which know nothing but the risk topic."""

PORT = 8080

# The default limits of the page's marks. deploy/prometheus/alerts.yml uses the same limits.
HIGH_RISK = 0.3
RISE = 0.1
