"""Command-line options of the commands that speak to Kafka or listen for HTTP."""

from typing import Annotated

import typer

_BROKER = typer.Option(
    "--broker",
    metavar="ADDR",
    help="Kafka's host:port. TLS and SASL are set by the MSOFA_KAFKA_* variables.",
)
BrokerOption = Annotated[str, _BROKER]
OptionalBrokerOption = Annotated[str | None, _BROKER]
PrefixOption = Annotated[str, typer.Option("--prefix", help="What the topics' names start with.")]
HostOption = Annotated[
    str,
    typer.Option("--host", help="Address to listen on. Beyond loopback, set MSOFA_TOKEN too."),
]
PortOption = Annotated[int, typer.Option("--port", min=0, max=65535, help="HTTP port; 0 takes a free one.")]
PartitionsOption = Annotated[
    int,
    typer.Option("--partitions", min=1, max=4096, help="Partitions of new topics."),
]
