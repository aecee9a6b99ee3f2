"""`msofa gateway`"""

from pathlib import Path
from typing import Annotated, Literal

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


def gateway(
    broker: BrokerOption,
    mllp_port: Annotated[int, typer.Option(min=0, max=65535, help="MLLP port; 0 takes a free one.")] = 2575,
    port: PortOption = 8081,
    timezone: LiveTimezoneOption = None,
    icu_locations: Annotated[
        str, typer.Option(help="The wards that are ICUs, with commas; * stands for any text. Required.")
    ] = "",
    return_hours: ReturnHoursOption = RETURN_HOURS,
    census: Annotated[Path | None, typer.Option(help="A table of the patients already in the unit.")] = None,
    codes: Annotated[Path | None, typer.Option(help="A site's additions to the code map (TOML).")] = None,
    state: Annotated[
        Path | None,
        typer.Option(help="The file that keeps who lies where. Default: in ~/.local/state/msofa."),
    ] = None,
    host: HostOption = "127.0.0.1",
    mllp_host: Annotated[str | None, typer.Option(help="Address for MLLP, if not that of --host.")] = None,
    mllp_allow: Annotated[str, typer.Option(help="The senders' addresses or networks, with commas.")] = "",
    mllp_cert: Annotated[Path | None, typer.Option(help="For mutual TLS: the gateway's certificate.")] = None,
    mllp_key: Annotated[Path | None, typer.Option(help="For mutual TLS: its private key.")] = None,
    mllp_client_ca: Annotated[
        Path | None, typer.Option(help="For mutual TLS: the authority that signs the senders' certificates.")
    ] = None,
    date_order: Annotated[
        Literal["dmy", "mdy"] | None, typer.Option(help="How the census writes a date such as 01/02/2027.")
    ] = None,
    prefix: PrefixOption = DEFAULT_PREFIX,
) -> None:
    """Take HL7 v2 over MLLP, and FHIR R4 and events over HTTP, and publish them as events."""
    kafka = Kafka.from_options(broker, prefix)

    from scorer.gateway.census import read_census
    from scorer.gateway.dispatch import now_ms
    from scorer.gateway.mllp import MllpListener
    from scorer.gateway.service import GatewaySettings, serve
    from scorer.runtime.http import Listener
    from scorer.runtime.logs import log_as_json
    from scorer.vocabulary.codes import CodeMap

    http = Listener.from_options(host, port)
    mllp = MllpListener.from_options(
        mllp_host or host, mllp_port, mllp_allow, mllp_cert, mllp_key, mllp_client_ca
    )
    code_map = CodeMap(codes, icu_locations.split(","))
    reading = ReadOptions(timezone=timezone or "UTC", date_order=date_order, return_hours=return_hours)
    patients = read_census(census, code_map, reading, timezone is not None, now_ms()) if census else []
    say_unused("without --census", date_order=date_order and not census)
    log_as_json("info")
    settings = GatewaySettings(kafka, http, mllp, code_map, timezone, state, patients, reading.return_ms)
    serve(settings, lambda line: print(line, flush=True))
