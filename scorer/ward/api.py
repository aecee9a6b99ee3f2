"""The ward's HTTP routes."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

import orjson
from aiohttp import web
from aiohttp.typedefs import Handler

from scorer.errors import UnusableInput
from scorer.interop.identity import IdentityLookup
from scorer.runtime.http import probes
from scorer.store.store import Store
from scorer.ward import course, fhir, metrics, openapi
from scorer.ward.access import Access
from scorer.ward.detail import in_detail
from scorer.ward.feed import RiskFeed, Subscriber
from scorer.ward.views import Patient, Patients, Stay, Update, Ward

STATIC = Path(__file__).with_name("static")
_FEED = web.AppKey("feed", RiskFeed)
_ACCESS = web.AppKey("access", Access)
_STORE = web.AppKey[Store | None]("store")
_IDENTIFY = web.AppKey[IdentityLookup | None]("identify")
_FHIR = "application/fhir+json"
_HEARTBEAT_SECONDS = 1
_STALLED_SECONDS = 30
_LOADING = "the rows are still being read"
_NO_STORE = "this server has no store: start it with --data"
_UNKNOWN = "no such stay, or it ended long ago"
# The browser may run and load only our own files, whatever text a feed puts on the page.
_POLICY = "default-src 'self'; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"

routes = web.RouteTableDef()


def application(
    feed: RiskFeed,
    *,
    store: Store | None = None,
    identify: IdentityLookup | None = None,
    access: Access | None = None,
) -> web.Application:
    """The page and its API. The caller runs the feed, on the same event loop."""
    app = web.Application(middlewares=[_unavailable])
    app[_FEED], app[_STORE], app[_IDENTIFY], app[_ACCESS] = feed, store, identify, access or Access()
    # It stays ready without the broker, so that the page can say NOT LIVE.
    app.add_routes([*routes, *probes(lambda: [] if feed.loaded else [_LOADING])])
    app.router.add_static("/static", STATIC)
    app.on_shutdown.append(_end_updates)
    return app


async def _end_updates(app: web.Application) -> None:
    for subscriber in app[_FEED].subscribers:
        subscriber.closed = True
        subscriber.woken.set()


def _json(body: object, status: int = 200, media: str = "application/json") -> web.Response:
    return web.Response(body=orjson.dumps(body, option=orjson.OPT_UTC_Z), status=status, content_type=media)


@web.middleware
async def _unavailable(request: web.Request, handler: Handler) -> web.StreamResponse:
    """The store, the identities or the audit log cannot be used now. The ward's list needs none of them."""
    try:
        return await handler(request)
    except UnusableInput as error:
        if request.match_info.handler is _risk_assessment:
            return _json(fhir.operation_outcome("transient", str(error)), 503, _FHIR)
        return _json({"error": str(error)}, 503)


@routes.get("/")
async def _page(request: web.Request) -> web.FileResponse:
    return web.FileResponse(STATIC / "index.html", headers={"Content-Security-Policy": _POLICY})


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


@routes.get("/api/patients")
async def _patients(request: web.Request) -> web.Response:
    access, identify, stay_id = request.app[_ACCESS], request.app[_IDENTIFY], request.query.get("stay_id")
    if identify is None:
        return _json(Patients({}))
    if not access.viewer(request).sees_names:
        return _json({"error": "names are shown only after sign-in"}, 403)
    access.record(request, "names", stay_id)
    found = await asyncio.to_thread(
        identify, [stay_id] if stay_id else list(request.app[_FEED].board.in_unit)
    )
    return _json(Patients({stay: Patient(who.record_number, who.name) for stay, who in found.items()}))


async def _asked_stay(request: web.Request) -> Stay | None:
    feed, store, stay_id = request.app[_FEED], request.app[_STORE], request.match_info["stay_id"]
    found = feed.board.stay(stay_id, time.time())
    if store and not found:
        found = await asyncio.to_thread(course.stored_stay, store, stay_id, feed.board.marks)
    if not found:
        return None
    request.app[_ACCESS].record(request, "stay", stay_id)
    return in_detail(feed.status(), *found, stored=store is not None)


async def _from_store(request: web.Request, read: Callable[[Store, str], object]) -> web.Response:
    store, stay_id = request.app[_STORE], request.match_info["stay_id"]
    found = await asyncio.to_thread(read, store, stay_id) if store else None
    if found is None:
        return _json({"error": "the store has no such rows" if store else _NO_STORE}, 404)
    request.app[_ACCESS].record(request, "stay", stay_id)
    return _json(found)


@routes.get("/api/stays/{stay_id:[^/]+}/course")
async def _course(request: web.Request) -> web.Response:
    return await _from_store(request, course.course)


@routes.get("/api/stays/{stay_id:[^/]+}/hours/{hour:[0-9]{1,9}}")
async def _readings(request: web.Request) -> web.Response:
    return await _from_store(request, partial(course.readings, hour=int(request.match_info["hour"])))


@routes.get("/api/stays/{stay_id:[^/]+}")
async def _stay(request: web.Request) -> web.Response:
    if not request.app[_FEED].loaded:
        return _json({"error": _LOADING}, 503)
    stay = await _asked_stay(request)
    return _json(stay) if stay else _json({"error": _UNKNOWN}, 404)


@routes.get("/api/stays/{stay_id:[^/]+}/fhir")
async def _risk_assessment(request: web.Request) -> web.Response:
    # Another system would store an old answer as current, since it shows no NOT LIVE banner.
    if (state := request.app[_FEED].status().state) != "live":
        body, status = fhir.operation_outcome("transient", f"the feed of scores is {state}"), 503
    elif stay := await _asked_stay(request):
        body, status = fhir.risk_assessment(stay), 200
    else:
        body, status = fhir.operation_outcome("not-found", _UNKNOWN), 404
    return _json(body, status, _FHIR)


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
