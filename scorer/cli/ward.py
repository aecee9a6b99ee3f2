"""`msofa ward`, and the page's options that `msofa run` shares."""

import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from scorer.cli.options import BrokerOption, HostOption, PortOption, PrefixOption
from scorer.kafka.settings import DEFAULT_PREFIX, Kafka
from scorer.ward import HIGH_RISK, PORT, RISE

HighRiskOption = Annotated[
    float, typer.Option("--high-risk", min=0, max=1, help="The risk from which a stay is marked as high.")
]
RiseOption = Annotated[
    float, typer.Option("--rise", min=0.001, max=1, help="The rise in risk within 6 hours that is marked.")
]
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
    high_risk: HighRiskOption = HIGH_RISK,
    rise: RiseOption = RISE,
    user_header: UserHeaderOption = None,
    proxy: ProxyOption = "",
    audit_log: AuditLogOption = None,
) -> None:
    """Serve the ward page and its JSON API from the risk topic. Its first line of output is its URL."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        from scorer.kafka.topics import connect
        from scorer.ward.access import Access
        from scorer.ward.feed import TopicFeed
        from scorer.ward.page import WardPage
        from scorer.ward.views import Marks

        kafka, access = Kafka.from_options(broker, prefix), Access.from_options(user_header, proxy, audit_log)
        page = WardPage(TopicFeed(kafka, Marks(high_risk, rise)), port, host, access=access)
        connect(kafka)
        with page:
            print(page.url, flush=True)
            while True:
                page.check()
                time.sleep(0.5)
