"""`msofa ward`"""

import signal
import time
from contextlib import suppress
from typing import Annotated

import typer

from scorer.cli.options import BrokerOption, HostOption, PortOption, PrefixOption
from scorer.kafka.settings import DEFAULT_PREFIX, Kafka
from scorer.ward import HIGH_RISK, PORT, RISE


def ward(
    broker: BrokerOption,
    port: PortOption = PORT,
    host: HostOption = "127.0.0.1",
    prefix: PrefixOption = DEFAULT_PREFIX,
    high_risk: Annotated[
        float, typer.Option(min=0, max=1, help="The risk from which a stay is marked as high.")
    ] = HIGH_RISK,
    rise: Annotated[
        float, typer.Option(min=0.001, max=1, help="The rise in risk within 6 hours that is marked.")
    ] = RISE,
) -> None:
    """Serve the ward page and its JSON API from the risk topic. Its first line of output is its URL."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        from scorer.ward.page import WardPage
        from scorer.ward.views import Marks

        with WardPage(Kafka.from_options(broker, prefix), port, host, Marks(high_risk, rise)) as page:
            print(page.url, flush=True)
            while True:
                page.check()
                time.sleep(0.5)
