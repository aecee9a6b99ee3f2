"""The gauge `msofa_alert`, from which Prometheus raises the ward's alerts."""

from collections.abc import Iterable

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from scorer.ward.views import Summary


def exposition(stays: Iterable[Summary], live: bool) -> bytes:
    """Prometheus text, with a series for each real patient who has a current alert."""
    registry = CollectorRegistry()
    Gauge("msofa_ward_live", "1 if the ward server has current rows.", registry=registry).set(live)
    meaning = "The level of the stay's current alert. Absent if it has none."
    gauge = Gauge("msofa_alert", meaning, ["stay_id", "ward", "bed", "rule", "text"], registry=registry)
    for stay in stays:
        for alert in () if stay.test else stay.alerts:
            gauge.labels(stay.stay_id, stay.ward or "", stay.bed or "", alert.rule, alert.text).set(
                alert.level
            )
    return generate_latest(registry)
