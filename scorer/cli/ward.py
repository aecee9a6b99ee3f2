"""`msofa ward`, and the page's options that `msofa run` shares."""

import signal
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated

import typer

from scorer.cli.alerts import HighRiskOption, RiseOption, SiteOption, alert_limits
from scorer.cli.console import say_unused
from scorer.cli.options import (
    BrokerOption,
    HostOption,
    KeepDaysOption,
    LiveTimezoneOption,
    OptionalDataOption,
    PortOption,
    PrefixOption,
)
from scorer.kafka.settings import DEFAULT_PREFIX, Kafka
from scorer.ward import PORT

UserHeaderOption = Annotated[
    str | None,
    typer.Option("--user-header", metavar="NAME", help="The header in which the proxy names the viewer."),
]
ProxyOption = Annotated[
    str,
    typer.Option(
        "--proxy", metavar="ADDR", help="The sign-in proxy's addresses, with commas. Only they name viewers."
    ),
]
AuditLogOption = Annotated[
    Path | None,
    typer.Option("--audit-log", help="Record who opened which stay. Default: audit.jsonl under --data."),
]


def ward(
    broker: BrokerOption,
    port: PortOption = PORT,
    host: HostOption = "127.0.0.1",
    prefix: PrefixOption = DEFAULT_PREFIX,
    site: SiteOption = None,
    high_risk: HighRiskOption = None,
    rise: RiseOption = None,
    data: OptionalDataOption = None,
    keep_days: KeepDaysOption = None,
    timezone: LiveTimezoneOption = None,
    identities: Annotated[
        str | None,
        typer.Option(metavar="FILE|URL", help="For names: the state or URL of a gateway with --identify."),
    ] = None,
    user_header: UserHeaderOption = None,
    proxy: ProxyOption = "",
    audit_log: AuditLogOption = None,
) -> None:
    """Serve the ward page and its JSON API from the risk topic. Its first line of output is its URL."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        from scorer.interop.identity import identity_lookup
        from scorer.kafka.topics import connect
        from scorer.runtime.http import Listener
        from scorer.runtime.logs import log_as_json
        from scorer.ward.access import Access
        from scorer.ward.feed import TopicFeed
        from scorer.ward.page import WardPage

        if not data and (keep_days or timezone):
            say_unused("without --data", keep_days=keep_days, timezone=timezone)
        kafka, limits = Kafka.from_options(broker, prefix), alert_limits(site, high_risk, rise)
        identify = identity_lookup(identities) if identities else None
        Listener.from_options(host, port)  # a missing token is reported without a wait for the broker
        log_as_json("info")
        connect(kafka)
        store, checks = None, []
        if data:
            from scorer.server.mirror import mirroring

            mirror = stack.enter_context(mirroring(kafka, data, limits, keep_days, timezone))
            store, checks, audit_log = mirror.store, [mirror.check], audit_log or data / "audit.jsonl"
        access = Access.from_options(user_header, proxy, audit_log)
        page = WardPage(TopicFeed(kafka, limits), port, host, store=store, identify=identify, access=access)
        print(stack.enter_context(page).url, flush=True)
        while True:
            for check in (page.check, *checks):
                check()
            time.sleep(0.5)
