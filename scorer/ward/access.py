"""Who is looking at the page, whether they may see names, and the audit log of what they opened."""

import logging
import os
import re
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from pathlib import Path

import orjson
from aiohttp import HttpVersion11, web

from scorer.errors import UnusableInput
from scorer.runtime.http import host_name, is_loopback
from scorer.runtime.text import split_names

REPEAT_SECONDS = 300  # an open page asks again at every new row, which is no new visit
_OF_A_PROXY = re.compile("forwarded|via$|x-(forwarded|real|original|arr)-", re.IGNORECASE)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Viewer:
    """Whoever sent a request."""

    user: str | None
    address: str | None
    sees_names: bool


def _is_local(request: web.Request) -> bool:
    """A proxy on this machine connects from loopback too, and may add no header of its own.

    But the page's requests say where the browser found the page, and a proxy passes that on.
    """
    pages = (page.partition("://")[2].partition("/")[0] for page in request.headers.getall("Referer", ()))
    return (
        all(map(is_loopback, (request.remote or "", *map(host_name, (request.host, *pages)))))
        and request.version >= HttpVersion11  # nginx speaks 1.0 by default, and no browser does
        and not any(map(_OF_A_PROXY.match, request.headers))
    )


class AuditLog:
    """One JSON object a line. The file is opened for each line, so it can be rotated at any time."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._written_at: dict[tuple[Viewer, str, str | None], float] = {}
        try:
            self._append(b"")
        except OSError as error:
            raise UnusableInput(f"cannot write the audit log {path}: {error.strerror}") from None

    def record(self, viewer: Viewer, opened: str, stay_id: str | None) -> None:
        """Raises OSError if the line cannot be written."""
        now, visit = time.monotonic(), (viewer, opened, stay_id)
        while self._written_at and next(iter(self._written_at.values())) <= now - REPEAT_SECONDS:
            del self._written_at[next(iter(self._written_at))]
        if visit not in self._written_at:
            who = {"time": datetime.now(UTC), "user": viewer.user, "address": viewer.address}
            line = who | {"opened": opened, "stay_id": stay_id}
            self._append(orjson.dumps(line, option=orjson.OPT_UTC_Z | orjson.OPT_APPEND_NEWLINE))
            self._written_at[visit] = now

    def _append(self, line: bytes) -> None:
        with open(self._path, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(line)


@dataclass(frozen=True)
class Access:
    """The sign-in proxy and the audit log, if the site has them."""

    user_header: str | None = None
    proxies: tuple[IPv4Network | IPv6Network, ...] = ()
    audit: AuditLog | None = None

    @classmethod
    def from_options(cls, user_header: str | None, proxies: str, audit_log: Path | None) -> "Access":
        try:
            networks = tuple(map(ip_network, split_names(proxies)))
        except ValueError as error:
            raise UnusableInput(f"--proxy takes IP addresses or networks, with commas: {error}") from None
        if any(network.prefixlen == 0 for network in networks):
            raise UnusableInput("--proxy covers every address, so anyone could claim to be any user")
        if (user_header is not None) != bool(networks):
            raise UnusableInput("--user-header and --proxy go together: only that proxy may name the user")
        if user_header is not None and not re.fullmatch(r"[\w-]+", user_header, re.ASCII):
            raise UnusableInput("--user-header takes the name of a header, such as X-Forwarded-User")
        if user_header is not None and audit_log is None:
            raise UnusableInput(
                "--user-header needs --audit-log, the file that records who opened which stay"
            )
        return cls(user_header, networks, AuditLog(audit_log) if audit_log else None)

    def viewer(self, request: web.Request) -> Viewer:
        """Names are for a user whom the proxy has signed in or, with no proxy, for this machine alone."""
        address = request.remote
        if self.user_header is None:
            return Viewer(None, address, _is_local(request))
        named = request.headers.getall(self.user_header, [])
        # A proxy that adds its header to the browser's own leaves two, and either may be the false one.
        if len(named) == 1 and address and any(ip_address(address) in proxy for proxy in self.proxies):
            user = named[0].strip().encode(errors="surrogateescape").decode(errors="backslashreplace")
            return Viewer(user or None, address, bool(user))
        return Viewer(None, address, False)

    def record(self, request: web.Request, opened: str, stay_id: str | None) -> None:
        """Record a visit, or raise UnusableInput: what cannot be recorded is not shown."""
        try:
            if self.audit:
                self.audit.record(self.viewer(request), opened, stay_id)
        except OSError as error:
            log.error("cannot write the audit log: %s", error.strerror)
            raise UnusableInput("the audit log cannot be written") from None
