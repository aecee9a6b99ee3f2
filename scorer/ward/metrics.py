"""The gauge `msofa_alert`, from which Prometheus raises the ward's alerts."""

import time

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from scorer.ward.feed import RiskFeed


def exposition(feed: RiskFeed) -> bytes:
    """Prometheus text, with a series for each real patient who has a current alert. Any thread may ask."""
    registry, live = CollectorRegistry(), feed.status().state == "live"
    Gauge("msofa_ward_live", "1 if the ward server has current rows.", registry=registry).set(live)
    meaning = "The level of the stay's current alert. Absent if it has none."
    gauge = Gauge("msofa_alert", meaning, ["stay_id", "ward", "bed", "rule", "text"], registry=registry)
    now = time.time()
    for stay in feed.board.alerted(now - (time.monotonic() - feed.shown_at), now):
        for alert in stay.alerts:
            labels = stay.stay_id, stay.ward or "", stay.bed or "", alert.rule, alert.text
            gauge.labels(*labels).set(alert.level)
    return generate_latest(registry)
