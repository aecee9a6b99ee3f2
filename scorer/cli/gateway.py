"""`msofa gateway`, and the options that `msofa run` shares with it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scorer.cli.alerts import SiteOption
from scorer.cli.console import say_unused
from scorer.cli.options import (
    BrokerOption,
    HostOption,
    LiveTimezoneOption,
    PortOption,
    PrefixOption,
    ReturnHoursOption,
    option_group,
)
from scorer.io.options import RETURN_HOURS, Order, ReadOptions
from scorer.kafka.settings import DEFAULT_PREFIX, Kafka

if TYPE_CHECKING:
    from scorer.gateway.service import GatewaySettings


@dataclass(frozen=True)
class GatewayOptions:
    """Each field is an option of both commands."""

    icu_locations: Annotated[
        str, typer.Option(help="The wards that are ICUs, with commas; * stands for any text. Required.")
    ] = ""
    timezone: LiveTimezoneOption = None
    return_hours: ReturnHoursOption = RETURN_HOURS
    census: Annotated[Path | None, typer.Option(help="A table of the patients already in the unit.")] = None
    date_order: Annotated[
        Order | None, typer.Option(help="How the census writes a date such as 01/02/2027.")
    ] = None
    codes: Annotated[Path | None, typer.Option(help="A site's additions to the code map (TOML).")] = None
    identify: Annotated[
        bool, typer.Option("--identify", help="Keep record numbers and names, for the page and for sending.")
    ] = False
    host: HostOption = "127.0.0.1"
    mllp_port: Annotated[int, typer.Option(min=0, max=65535, help="MLLP port; 0 takes a free one.")] = 2575
    mllp_host: Annotated[str | None, typer.Option(help="Address for MLLP, if not that of --host.")] = None
    mllp_allow: Annotated[str, typer.Option(help="The senders' addresses or networks, with commas.")] = ""
    mllp_cert: Annotated[Path | None, typer.Option(help="For mutual TLS: the gateway's certificate.")] = None
    mllp_key: Annotated[Path | None, typer.Option(help="For mutual TLS: its private key.")] = None
    mllp_client_ca: Annotated[
        Path | None, typer.Option(help="For mutual TLS: the authority that signs the senders' certificates.")
    ] = None

    def settings(self, port: int) -> "GatewaySettings":
        from scorer.gateway.census import read_census
        from scorer.gateway.mllp import MllpListener
        from scorer.gateway.service import GatewaySettings
        from scorer.runtime.http import Listener
        from scorer.store.store import now_ms
        from scorer.vocabulary.codes import CodeMap

        http = Listener.from_options(self.host, port)
        tls = self.mllp_cert, self.mllp_key, self.mllp_client_ca
        mllp = MllpListener.from_options(self.mllp_host or self.host, self.mllp_port, self.mllp_allow, *tls)
        codes, zone, census = CodeMap(self.codes, self.icu_locations.split(",")), self.timezone, self.census
        reading = ReadOptions(
            timezone=zone or "UTC", date_order=self.date_order, return_hours=self.return_hours
        )
        patients = read_census(census, codes, reading, zone is not None, now_ms()) if census else []
        say_unused("without --census", date_order=self.date_order and not census)
        return GatewaySettings(http, mllp, codes, zone, patients, reading.return_ms, self.identify)


receives_feeds = option_group("receiving", GatewayOptions)


@receives_feeds
def gateway(
    broker: BrokerOption,
    port: PortOption = 8081,
    state: Annotated[
        Path | None,
        typer.Option(help="The file that keeps who lies where. Default: in ~/.local/state/msofa."),
    ] = None,
    prefix: PrefixOption = DEFAULT_PREFIX,
    site: SiteOption = None,
    *,
    receiving: GatewayOptions,
) -> None:
    """Take HL7 v2 over MLLP, and FHIR R4 and events over HTTP, and publish them as events."""
    kafka = Kafka.from_options(broker, prefix)

    from scorer.gateway.service import serve
    from scorer.runtime.logs import log_as_json

    settings = replace(receiving, codes=receiving.codes or site).settings(port)
    log_as_json("info")
    serve(settings, kafka, state, lambda line: print(line, flush=True))
