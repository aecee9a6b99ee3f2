"""`msofa send` on Kafka: the agent, with its metrics, until a signal or a failure."""

import asyncio
import signal
import time
from collections.abc import Callable, Sequence

from aiohttp import web
from prometheus_client import CollectorRegistry, Gauge, generate_latest

from scorer.runtime.http import Listener, listening, probes
from scorer.sending.agent import RiskAgent

_SILENT_SECONDS = 15


def _status_app(agent: RiskAgent, registry: CollectorRegistry) -> web.Application:
    meaning = "How often the broker had deleted rows before they were read."
    Gauge("msofa_send_losses", meaning, registry=registry).set_function(lambda: agent.losses)

    async def scrape(request: web.Request) -> web.Response:
        return web.Response(body=generate_latest(registry), content_type="text/plain", charset="utf-8")

    def readiness_errors() -> list[str]:
        is_behind = time.monotonic() - agent.current_at > _SILENT_SECONDS
        return ["the risk topic has not been read to its end"] if is_behind else []

    app = web.Application()
    app.add_routes([web.get("/metrics", scrape), *probes(readiness_errors)])
    return app


async def serve(
    agent: RiskAgent,
    registry: CollectorRegistry,
    listener: Listener,
    checks: Sequence[Callable[[], None]],
    announce: Callable[[str], None],
) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with listening(_status_app(agent, registry), listener) as url:
        announce(f"metrics: {url}/metrics")
        reading = asyncio.create_task(agent.run())
        try:
            while not (stop.is_set() or reading.done()):
                for check in checks:
                    check()
                await asyncio.wait([reading], timeout=0.2)
            if reading.done():
                reading.result()
        finally:
            reading.cancel()
            await asyncio.wait([reading])
