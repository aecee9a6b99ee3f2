"""What a worker reports on /metrics, /healthz and /readyz."""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from aiohttp import web
from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.core import HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from coefficients.model.model import Model
from scorer.runtime.http import probes
from scorer.worker.gauges import StayGauges
from windows.arrays import Array, Ints
from windows.catalogue import BY_NUMBER

_LATENCY_BOUNDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 3600)
_STUCK_SECONDS = 300
_SILENT_SECONDS = 15


class _Latency(Collector):
    """A histogram that takes a whole batch at once."""

    def __init__(self) -> None:
        self._totals = (np.zeros(len(_LATENCY_BOUNDS) + 1, np.int64), 0.0)

    def observe(self, seconds: Array) -> None:
        counts, total = self._totals
        added = np.bincount(np.searchsorted(_LATENCY_BOUNDS, seconds), minlength=len(counts))
        self._totals = (counts + added, total + float(seconds.sum()))

    def collect(self) -> Iterator[Metric]:
        counts, total = self._totals
        bounds = [*(str(float(bound)) for bound in _LATENCY_BOUNDS), "+Inf"]
        yield HistogramMetricFamily(
            "msofa_event_to_risk_seconds",
            "From an event's arrival at the broker or the store until its rows are there too.",
            buckets=list(zip(bounds, np.cumsum(counts).tolist(), strict=True)),
            sum_value=total,
        )


class WorkerMetrics:
    def __init__(self, scores: Sequence[str] = ()) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = registry = CollectorRegistry()
        self.stays = StayGauges(scores)
        self.others: list[Callable[[], bytes]] = []  # each gives further metrics, as Prometheus text

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(f"msofa_{name}", meaning, labels, registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"msofa_{name}", meaning, labels, registry=registry)

        self.active = gauge("active_stays", "Stays that are admitted, and neither ended nor parked.")
        self.awaiting = gauge("stays_awaiting_admission", "Stays that have events but no admit.")
        self.parked = gauge("parked_stays", "Stays, other than tests, that have been silent for 72 hours.")
        self.lag = gauge("consumer_lag", "Records of this worker's partitions that it has yet to score.")
        self.blocked = gauge("blocked_seconds", "For how long one open transaction has held up a partition.")
        self.partitions = gauge("partitions", "Input partitions that this worker scores.")
        self.halted = gauge(
            "halted_partitions", "Partitions that it cannot score, as input or state is lost."
        )
        self.ready = gauge("ready", "1 while /readyz answers 200.")
        self.rejected = counter("rejected", "Events sent to the rejects topic.", "reason")
        self.after_discharge = counter("after_discharge", "Readings timed after their stay's last row.")
        self.rerouted = counter("rerouted", "Events passed on to their stay's partition.")
        self._model = gauge("model_info", "The model in service.", "version", "kind", "outcome", "rules")
        events = counter("events", "Events taken.", "code")
        self._events = {number: events.labels(variable.name) for number, variable in BY_NUMBER.items()}
        self._latency = _Latency()
        registry.register(self._latency)
        ProcessCollector(registry=registry)

    def accepted(self, codes: Array) -> None:
        counts = np.bincount(codes)
        for number in np.flatnonzero(counts).tolist():
            self._events[number].inc(int(counts[number]))

    def published(self, arrivals: list[Ints]) -> None:
        if arrivals:
            self._latency.observe(np.maximum(time.time() - np.concatenate(arrivals) / 1000, 0))

    def serving(self, model: Model) -> None:
        self._model.clear()
        self._model.labels(model.version, model.kind, model.outcome, str(model.rules)).set(1)

    def render(self) -> list[bytes]:
        return [generate_latest(self.registry), self.stays.render(), *(other() for other in self.others)]


@dataclass
class WorkerHealth:
    """What the probes report. The scoring loop writes it, and the HTTP thread reads it."""

    waiting: str | None = "starting"
    halted: dict[int, str] = field(default_factory=dict)
    _pulse: float = field(default_factory=time.monotonic)
    heard_at: float = field(default_factory=time.monotonic)  # infinite where there is no broker

    def heard_from_broker(self) -> None:
        self.heard_at = time.monotonic()

    def beat(self) -> None:
        """The loop has done a step, or tried the broker again. A restart would not bring a broker back."""
        self._pulse = time.monotonic()

    def liveness_errors(self) -> list[str]:
        return ["the scoring loop is stuck"] if time.monotonic() - self._pulse > _STUCK_SECONDS else []

    def readiness_errors(self) -> list[str]:
        found = [f"partition {partition} is halted: {why}" for partition, why in sorted(self.halted.items())]
        if self.waiting:
            found.append(self.waiting)
        elif (silence := time.monotonic() - self.heard_at) > _SILENT_SECONDS:
            found.append(f"no answer from the broker for {silence:.0f} s")
        return found


def status_app(health: WorkerHealth, metrics: WorkerMetrics) -> web.Application:
    metrics.ready.set_function(lambda: not health.readiness_errors())
    metrics.halted.set_function(lambda: len(health.halted))
    one_at_a_time = asyncio.Lock()

    async def scrape(request: web.Request) -> web.StreamResponse:
        async with one_at_a_time:
            parts = await asyncio.to_thread(metrics.render)
        response = web.StreamResponse(headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})
        response.content_length = sum(map(len, parts))
        await response.prepare(request)
        for part in parts:
            await response.write(part)
        return response

    app = web.Application()
    app.add_routes([web.get("/metrics", scrape), *probes(health.readiness_errors, health.liveness_errors)])
    return app
