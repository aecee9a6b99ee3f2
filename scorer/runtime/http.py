"""The guard of every HTTP listener: loopback by default, a token elsewhere, and no foreign web pages."""

import asyncio
import hmac
import ipaddress
import os
import threading
from base64 import b64decode
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from functools import lru_cache, partial

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from scorer.errors import UnusableInput
from scorer.runtime.child import report
from scorer.runtime.secrets import read_secret

LOOPBACK = "127.0.0.1"
MIN_TOKEN_LENGTH = 16
PROBES = ("/healthz", "/readyz")  # they say nothing of patients, and orchestrators send no token


@lru_cache(64)  # this is called for every request
def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@dataclass(frozen=True)
class Listener:
    """Where a server listens, and the token that it asks for."""

    host: str = LOOPBACK
    port: int = 0
    token: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.token is None and not is_loopback(self.host):
            raise UnusableInput(
                f"listening on {self.host!r} needs a token: set MSOFA_TOKEN or MSOFA_TOKEN_FILE"
            )
        if self.token is not None and len(self.token) < MIN_TOKEN_LENGTH:
            raise UnusableInput(f"MSOFA_TOKEN needs at least {MIN_TOKEN_LENGTH} characters")

    @classmethod
    def from_options(cls, host: str, port: int) -> "Listener":
        return cls(host, port, read_secret("MSOFA_TOKEN"))


def cannot_listen(where: str, error: OSError) -> UnusableInput:
    cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
    return UnusableInput(f"cannot listen {where}: {cause}")


def probes(
    readiness_errors: Callable[[], list[str]], liveness_errors: Callable[[], list[str]] = list
) -> list[web.RouteDef]:
    """The routes of `PROBES`. Each answers 503 with its errors, if it has any."""

    async def answer(errors_of: Callable[[], list[str]], request: web.Request) -> web.Response:
        errors = errors_of()
        return web.Response(status=503 if errors else 200, text="\n".join(errors or ["ok"]) + "\n")

    checks = zip(PROBES, (liveness_errors, readiness_errors), strict=True)
    return [web.get(path, partial(answer, errors_of)) for path, errors_of in checks]


@asynccontextmanager
async def listening(app: web.Application, listener: Listener) -> AsyncIterator[str]:
    """Serve the app behind the guard, and yield its URL."""
    app.middlewares.insert(0, _guard(listener.token))
    app.on_response_prepare.append(_add_headers)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)  # paths hold stay ids
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, listener.host, listener.port).start()
        except OSError as error:
            report(cannot_listen=True)
            raise cannot_listen(f"on {listener.host}:{listener.port}", error) from None
        host = f"[{listener.host}]" if ":" in listener.host else listener.host
        report(url=(url := f"http://{host}:{runner.addresses[0][1]}"))
        yield url
    finally:
        await runner.cleanup()


@contextmanager
def listening_in_thread(app: web.Application, listener: Listener) -> Iterator[str]:
    """`listening`, on a thread of its own, so that the caller's work does not delay requests."""
    loop, stack = asyncio.new_event_loop(), AsyncExitStack()
    thread = threading.Thread(target=loop.run_forever, name="http", daemon=True)
    thread.start()
    try:
        yield asyncio.run_coroutine_threadsafe(
            stack.enter_async_context(listening(app, listener)), loop
        ).result()
    finally:
        asyncio.run_coroutine_threadsafe(stack.aclose(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def _guard(token: str | None) -> Middleware:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        # A foreign page can point a name of its own at 127.0.0.1, but that name stays in the Host header.
        if token is None and not is_loopback(host_name(request.host)):
            raise web.HTTPForbidden(text="without a token, this server answers only as localhost\n")
        if _from_foreign_page(request):
            raise web.HTTPForbidden(text="requests from other sites' pages are refused\n")
        if token is not None and request.path not in PROBES:
            offered = _offered_token(request.headers.get("Authorization", ""))
            if not hmac.compare_digest(offered, token.encode(errors="surrogateescape")):
                raise web.HTTPUnauthorized(
                    text="send the token as a bearer token, or as the password of any user name\n",
                    headers={"WWW-Authenticate": 'Basic realm="msofa", charset="UTF-8"'},
                )
        return await handler(request)

    return guard


def host_name(authority: str) -> str:
    return authority[1:].partition("]")[0] if authority.startswith("[") else authority.partition(":")[0]


def _from_foreign_page(request: web.Request) -> bool:
    origin, site = request.headers.get("Origin"), request.headers.get("Sec-Fetch-Site")
    if origin is not None and site != "same-origin":  # a proxy may have rewritten Host
        return origin.partition("://")[2].lower() != request.host.lower()
    followed_link = request.method == "GET" and request.headers.get("Sec-Fetch-Dest") == "document"
    return site in ("cross-site", "same-site") and not followed_link


def _offered_token(authorization: str) -> bytes:
    scheme, _, credentials = authorization.partition(" ")
    if scheme.lower() == "bearer":
        return credentials.strip().encode(errors="surrogateescape")
    try:
        return b64decode(credentials).partition(b":")[2] if scheme.lower() == "basic" else b""
    except ValueError:
        return b""


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.setdefault("Cache-Control", "no-store")
    response.headers.setdefault("X-Content-Type-Options", "nosniff")
    response.headers.setdefault("X-Frame-Options", "DENY")
