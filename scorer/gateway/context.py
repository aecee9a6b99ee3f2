"""What the MLLP and HTTP listeners share: the code map, the time zone, the dispatcher and the metrics."""

import logging
import time
from collections.abc import Sequence
from functools import partial

from scorer.gateway.dispatch import Dispatcher, Unavailable
from scorer.gateway.metrics import GatewayMetrics
from scorer.gateway.sink import EventSink, Outgoing
from scorer.interop.identity_book import drop_identities
from scorer.interop.messages import Findings
from scorer.interop.resends import Sending
from scorer.interop.router import Router
from scorer.interop.store import GatewayState
from scorer.interop.unknowns import KnownNames
from scorer.interop.values import is_mapped
from scorer.interop.visits import RETURN_MS
from scorer.io.options import time_zone
from scorer.vocabulary.codes import CodeMap

_QUIET_SECONDS = 60

log = logging.getLogger(__name__)


class GatewayContext:
    def __init__(
        self,
        codes: CodeMap,
        timezone: str | None,
        store: GatewayState,
        sink: EventSink,
        return_ms: int = RETURN_MS,
        identify: bool = False,
    ) -> None:
        self.codes, self.timezone, self.store, self.identify = codes, timezone, store, identify
        if not identify:
            drop_identities(store)
        self.zone = time_zone(timezone) if timezone else None
        self.metrics = GatewayMetrics()
        self.dispatcher = Dispatcher(store, Router(store, return_ms, identify), sink, self.metrics)
        with store.transaction():
            self.dispatcher.router.unknowns.forget(partial(is_mapped, codes))
        self._warned: dict[str, float] = {}
        self._names = KnownNames()

    async def accept(
        self,
        protocol: str,
        arrived: float,
        content: bytes | None,
        findings: Findings,
        ready: Sequence[Outgoing] = (),
    ) -> list[str]:
        """Store and publish one message. Returns why parts were left out. `content` identifies a resend."""
        sending = None if content is None else Sending.of(content, self.codes, findings)
        if findings.personal:
            self._names.add(findings.personal)
        self.dispatcher.router.unknowns.add(self._names.hide(findings.unmapped))
        try:
            left_out = await self.dispatcher.submit(sending, findings, ready)
        except Unavailable:
            self.metrics.messages[protocol, "unavailable"].inc()
            raise
        self.metrics.count_findings(findings)
        self.metrics.messages[protocol, "accepted"].inc()
        self.metrics.ack_seconds.observe(time.monotonic() - arrived)
        return sorted(left_out.union(findings.skipped, (one.reason for one in findings.omissions)))

    def refuse(self, protocol: str, cause: str) -> None:
        self.metrics.messages[protocol, "unreadable"].inc()
        self.warn(protocol, f"an unreadable message ({protocol}): {cause}")

    def warn(self, kind: str, text: str) -> None:
        """Log a warning, at most once a minute for each kind."""
        if time.monotonic() >= self._warned.get(kind, 0):
            self._warned[kind] = time.monotonic() + _QUIET_SECONDS
            log.warning(text)
