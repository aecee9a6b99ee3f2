"""What the gateway counts. No label holds anything that a sender wrote."""

from collections import Counter as Tally
from collections.abc import Iterable
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from scorer.interop.messages import Findings

_PROTOCOLS = ("hl7", "fhir", "events")
_RESULTS = ("accepted", "unreadable", "unavailable")


class GatewayMetrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"msofa_gateway_{name}", meaning, labels, registry=registry)

        messages = counter("messages", "Messages, by their answer.", "protocol", "result")
        self.messages = {
            (one, result): messages.labels(one, result) for one in _PROTOCOLS for result in _RESULTS
        }
        self._events = cache(counter("events", "Events that were stored for the workers.", "code").labels)
        self._skipped = counter("skipped", "Parts of acknowledged messages that gave no event.", "reason")
        # An alert sees no rise in a series' first value.
        for reason in ("ambiguous", "other_authority", "test_message"):
            self._skipped.labels(reason)
        self._events("refused")
        self._unmapped = counter("unmapped", "Codes, drugs and units that the code map lacks.")
        self._held = counter("held", "Readings kept for a later admission.")
        self.refused_connections = counter("refused_connections", "MLLP connections that were not served.")
        self.open_stays = Gauge("msofa_gateway_open_stays", "Stays without a discharge.", registry=registry)
        self.broker_up = Gauge(
            "msofa_gateway_broker_up", "Whether the last events were stored.", registry=registry
        )
        self.conflicts = Gauge(
            "msofa_gateway_state_conflict",
            "1 if the broker shows a lost or restored state file, or a second gateway.",
            ["cause"],
            registry=registry,
        )
        self.ack_seconds = Histogram(
            "msofa_gateway_ack_seconds",
            "From a message's arrival to its acknowledgement.",
            buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 2.5, 10),
            registry=registry,
        )

    def count_findings(self, findings: Findings) -> None:
        for reason in findings.skipped:
            self._skipped.labels(reason).inc()
        if findings.unmapped:
            self._unmapped.inc(len(findings.unmapped))

    def count_routed(self, counts: Tally[str]) -> None:
        for reason, count in counts.items():
            (self._held if reason == "held" else self._skipped.labels(reason)).inc(count)

    def count_events(self, codes: Iterable[str]) -> None:
        for code, count in Tally(codes).items():
            self._events(code).inc(count)
