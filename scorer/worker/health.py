"""/metrics, /healthz and /readyz."""

import asyncio
import time
from dataclasses import dataclass, field

from aiohttp import web

from scorer.worker.metrics import Metrics

_STUCK_SECONDS = 300
_SILENT_SECONDS = 15


@dataclass
class Health:
    """The scoring loop writes it, and the HTTP thread reads it."""

    waiting: str | None = "starting"
    halted: dict[int, str] = field(default_factory=dict)
    _pulse: float = field(default_factory=time.monotonic)
    _heard: float = field(default_factory=time.monotonic)

    def heard_from_broker(self) -> None:
        self._heard = time.monotonic()

    async def keep_pulse(self) -> None:
        """Beats while the loop waits for a broker, since a restart would not help then."""
        while True:
            self._pulse = time.monotonic()
            await asyncio.sleep(1)

    def liveness_errors(self) -> list[str]:
        return ["the scoring loop is stuck"] * (time.monotonic() - self._pulse > _STUCK_SECONDS)

    def readiness_errors(self) -> list[str]:
        found = [f"partition {partition} is halted: {why}" for partition, why in sorted(self.halted.items())]
        if self.waiting:
            found.append(self.waiting)
        elif (silence := time.monotonic() - self._heard) > _SILENT_SECONDS:
            found.append(f"no answer from the broker for {silence:.0f} s")
        return found


def status_app(health: Health, metrics: Metrics) -> web.Application:
    metrics.ready.set_function(lambda: not health.readiness_errors())
    metrics.halted.set_function(lambda: len(health.halted))
    one_at_a_time = asyncio.Lock()

    def verdict(problems: list[str]) -> web.Response:
        return web.Response(status=503 if problems else 200, text="\n".join(problems or ["ok"]) + "\n")

    async def healthz(request: web.Request) -> web.Response:
        return verdict(health.liveness_errors())

    async def readyz(request: web.Request) -> web.Response:
        return verdict(health.readiness_errors())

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
    app.add_routes([web.get("/metrics", scrape), web.get("/healthz", healthz), web.get("/readyz", readyz)])
    return app
