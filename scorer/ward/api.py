"""The ward's HTTP routes."""

import asyncio
import logging
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import orjson
from aiohttp import web

from scorer.ward import fhir, metrics, openapi
from scorer.ward.access import Access
from scorer.ward.feed import RiskFeed, Subscriber
from scorer.ward.patients import Identify, Patient, Patients
from scorer.ward.summary import in_detail
from scorer.ward.views import Stay, Update, Ward

STATIC = Path(__file__).with_name("static")
_FEED = web.AppKey("feed", RiskFeed)
_ACCESS = web.AppKey("access", Access)
_IDENTIFY = web.AppKey[Identify | None]("identify")
_HEARTBEAT_SECONDS = 1
_STALLED_SECONDS = 30
_LOADING = "the risk topic is still being read"
_UNKNOWN = "no such stay, or it ended long ago"
# The browser may run and load only our own files, whatever text a feed puts on the page.
_POLICY = "default-src 'self'; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"

log = logging.getLogger(__name__)
routes = web.RouteTableDef()


def application(
    feed: RiskFeed, *, identify: Identify | None = None, access: Access | None = None
) -> web.Application:
    """The page and its API. The caller runs the feed, on the same event loop."""
    app = web.Application()
    app[_FEED], app[_IDENTIFY], app[_ACCESS] = feed, identify, access or Access()
    app.add_routes(routes)
    app.router.add_static("/static", STATIC)
    app.on_shutdown.append(_end_updates)
    return app


async def _end_updates(app: web.Application) -> None:
    for subscriber in app[_FEED].subscribers:
        subscriber.closed = True
        subscriber.woken.set()


def _json(body: object, status: int = 200, media: str = "application/json") -> web.Response:
    return web.Response(body=orjson.dumps(body, option=orjson.OPT_UTC_Z), status=status, content_type=media)


def _audit(request: web.Request, opened: str, stay_id: str | None) -> None:
    """Record the visit. What cannot be recorded is not shown."""
    access = request.app[_ACCESS]
    try:
        if access.audit:
            access.audit.record(access.viewer(request), opened, stay_id)
    except OSError as error:
        log.error("cannot write the audit log: %s", error.strerror)
        body = orjson.dumps({"error": "the audit log cannot be written"}).decode()
        raise web.HTTPServiceUnavailable(text=body, content_type="application/json") from None


@routes.get("/")
async def _page(request: web.Request) -> web.FileResponse:
    return web.FileResponse(STATIC / "index.html", headers={"Content-Security-Policy": _POLICY})


@routes.get("/healthz")
async def _alive(request: web.Request) -> web.Response:
    return web.Response(text="ok\n")


@routes.get("/readyz")
async def _ready(request: web.Request) -> web.Response:
    """Ready once the topic is read. It stays ready without the broker, so the page can say NOT LIVE."""
    loaded = request.app[_FEED].loaded
    return web.Response(text="ok\n" if loaded else f"{_LOADING}\n", status=200 if loaded else 503)


@routes.get("/metrics")
async def _metrics(request: web.Request) -> web.Response:
    return web.Response(
        body=metrics.exposition(request.app[_FEED]), content_type="text/plain", charset="utf-8"
    )


_description = cache(openapi.description)


@routes.get("/openapi.json")
async def _openapi(request: web.Request) -> web.Response:
    return _json(_description())


@routes.get("/api/stays")
async def _stays(request: web.Request) -> web.Response:
    feed = request.app[_FEED]
    if not feed.loaded:
        return _json({"error": _LOADING}, 503)
    return _json(Ward(feed.status(), feed.board.marks, feed.board.stays(request.query.get("ward"))))


def _asked_stay(request: web.Request) -> Stay | None:
    feed = request.app[_FEED]
    found = feed.board.stay(request.match_info["stay_id"], time.time())
    if found:
        _audit(request, "stay", found[0].stay_id)
    return in_detail(feed.status(), *found) if found else None


@routes.get("/api/patients")
async def _patients(request: web.Request) -> web.Response:
    if (identify := request.app[_IDENTIFY]) is None:
        return _json(Patients({}))
    if not request.app[_ACCESS].viewer(request).sees_names:
        return _json({"error": "names are shown only after sign-in"}, 403)
    stay_id = request.query.get("stay_id")
    _audit(request, "names", stay_id)
    found = await asyncio.to_thread(
        identify, [stay_id] if stay_id else list(request.app[_FEED].board.in_unit)
    )
    return _json(Patients({stay: Patient(who.record_number, who.name) for stay, who in found.items()}))


@routes.get("/api/stays/{stay_id:[^/]+}")
async def _stay(request: web.Request) -> web.Response:
    if not request.app[_FEED].loaded:
        return _json({"error": _LOADING}, 503)
    stay = _asked_stay(request)
    return _json(stay) if stay else _json({"error": _UNKNOWN}, 404)


@routes.get("/api/stays/{stay_id:[^/]+}/fhir")
async def _risk_assessment(request: web.Request) -> web.Response:
    # Another system would store an old answer as current, since it shows no NOT LIVE banner.
    if (state := request.app[_FEED].status().state) != "live":
        body, status = fhir.operation_outcome("transient", f"the feed of scores is {state}"), 503
    elif stay := _asked_stay(request):
        body, status = fhir.risk_assessment(stay), 200
    else:
        body, status = fhir.operation_outcome("not-found", _UNKNOWN), 404
    return _json(body, status, "application/fhir+json")


@routes.get("/api/updates", allow_head=False)
async def _updates(request: web.Request) -> web.StreamResponse:
    feed, subscriber = request.app[_FEED], Subscriber()
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"})
    await response.prepare(request)
    subscriber.changed = set(feed.board.in_unit) if feed.loaded else set()
    feed.subscribers.add(subscriber)
    try:
        with suppress(ConnectionError, TimeoutError):
            while not subscriber.closed:
                update = orjson.dumps(_next_update(feed, subscriber), option=orjson.OPT_UTC_Z)
                async with asyncio.timeout(_STALLED_SECONDS):
                    await response.write(b"data: " + update + b"\n\n")
                with suppress(TimeoutError):
                    async with asyncio.timeout(_HEARTBEAT_SECONDS):
                        await subscriber.woken.wait()
    finally:
        feed.subscribers.discard(subscriber)
    return response


def _next_update(feed: RiskFeed, subscriber: Subscriber) -> Update:
    changed, subscriber.changed = subscriber.changed, set()
    subscriber.woken.clear()
    in_unit = feed.board.in_unit if feed.loaded else {}
    stays = [in_unit[stay_id] for stay_id in changed if stay_id in in_unit]
    return Update(feed.status(), feed.board.marks, stays, [name for name in changed if name not in in_unit])
