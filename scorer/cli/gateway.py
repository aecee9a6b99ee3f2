"""`msofa gateway`, and the options that `msofa run` shares with it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from scorer.cli.console import say_unused
from scorer.cli.options import (
    BrokerOption,
    HostOption,
    LiveTimezoneOption,
    PortOption,
    PrefixOption,
    ReturnHoursOption,
)
from scorer.io.options import RETURN_HOURS, ReadOptions
from scorer.kafka.settings import DEFAULT_PREFIX, Kafka

if TYPE_CHECKING:
    from scorer.gateway.service import GatewaySettings

MllpPortOption = Annotated[int, typer.Option(min=0, max=65535, help="MLLP port; 0 takes a free one.")]
IcuLocationsOption = Annotated[
    str, typer.Option(help="The wards that are ICUs, with commas; * stands for any text. Required.")
]
CensusOption = Annotated[Path | None, typer.Option(help="A table of the patients already in the unit.")]
CensusDateOrderOption = Annotated[
    Literal["dmy", "mdy"] | None, typer.Option(help="How the census writes a date such as 01/02/2027.")
]
CodesOption = Annotated[Path | None, typer.Option(help="A site's additions to the code map (TOML).")]
IdentifyOption = Annotated[
    bool, typer.Option("--identify", help="Keep record numbers and names, for the page and for sending.")
]
MllpHostOption = Annotated[str | None, typer.Option(help="Address for MLLP, if not that of --host.")]
MllpAllowOption = Annotated[str, typer.Option(help="The senders' addresses or networks, with commas.")]
MllpCertOption = Annotated[Path | None, typer.Option(help="For mutual TLS: the gateway's certificate.")]
MllpKeyOption = Annotated[Path | None, typer.Option(help="For mutual TLS: its private key.")]
MllpClientCaOption = Annotated[
    Path | None, typer.Option(help="For mutual TLS: the authority that signs the senders' certificates.")
]


def gateway_settings(
    *,
    host: str,
    port: int,
    mllp_port: int,
    timezone: str | None,
    icu_locations: str,
    return_hours: float,
    census: Path | None,
    date_order: Literal["dmy", "mdy"] | None,
    codes: Path | None,
    identify: bool,
    mllp_host: str | None,
    mllp_allow: str,
    mllp_cert: Path | None,
    mllp_key: Path | None,
    mllp_client_ca: Path | None,
) -> "GatewaySettings":
    from scorer.gateway.census import read_census
    from scorer.gateway.dispatch import now_ms
    from scorer.gateway.mllp import MllpListener
    from scorer.gateway.service import GatewaySettings
    from scorer.runtime.http import Listener
    from scorer.vocabulary.codes import CodeMap

    http = Listener.from_options(host, port)
    mllp = MllpListener.from_options(
        mllp_host or host, mllp_port, mllp_allow, mllp_cert, mllp_key, mllp_client_ca
    )
    code_map = CodeMap(codes, icu_locations.split(","))
    reading = ReadOptions(timezone=timezone or "UTC", date_order=date_order, return_hours=return_hours)
    patients = read_census(census, code_map, reading, timezone is not None, now_ms()) if census else []
    say_unused("without --census", date_order=date_order and not census)
    return GatewaySettings(http, mllp, code_map, timezone, patients, reading.return_ms, identify)


def gateway(
    broker: BrokerOption,
    mllp_port: MllpPortOption = 2575,
    port: PortOption = 8081,
    timezone: LiveTimezoneOption = None,
    icu_locations: IcuLocationsOption = "",
    return_hours: ReturnHoursOption = RETURN_HOURS,
    census: CensusOption = None,
    codes: CodesOption = None,
    identify: IdentifyOption = False,
    state: Annotated[
        Path | None,
        typer.Option(help="The file that keeps who lies where. Default: in ~/.local/state/msofa."),
    ] = None,
    host: HostOption = "127.0.0.1",
    mllp_host: MllpHostOption = None,
    mllp_allow: MllpAllowOption = "",
    mllp_cert: MllpCertOption = None,
    mllp_key: MllpKeyOption = None,
    mllp_client_ca: MllpClientCaOption = None,
    date_order: CensusDateOrderOption = None,
    prefix: PrefixOption = DEFAULT_PREFIX,
) -> None:
    """Take HL7 v2 over MLLP, and FHIR R4 and events over HTTP, and publish them as events."""
    kafka = Kafka.from_options(broker, prefix)

    from scorer.gateway.service import serve
    from scorer.runtime.logs import log_as_json

    settings = gateway_settings(
        host=host,
        port=port,
        mllp_port=mllp_port,
        timezone=timezone,
        icu_locations=icu_locations,
        return_hours=return_hours,
        census=census,
        date_order=date_order,
        codes=codes,
        identify=identify,
        mllp_host=mllp_host,
        mllp_allow=mllp_allow,
        mllp_cert=mllp_cert,
        mllp_key=mllp_key,
        mllp_client_ca=mllp_client_ca,
    )
    log_as_json("info")
    serve(settings, kafka, state, lambda line: print(line, flush=True))
