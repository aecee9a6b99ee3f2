"""The options that several commands share. Nothing heavy is imported here, so help stays quick."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from scorer.io.options import RETURN_HOURS, Mark, Order, ReadOptions, RepeatedHour, time_zone

Command = Callable[..., None]


def _known_timezone(name: str | None) -> str | None:
    if name is not None:
        time_zone(name)
    return name


_SOURCE_HELP = (
    "An events file, HL7 messages, a store, a hospital's tables (see `msofa map`), or a folder of MIMIC-III, "
    "MIMIC-IV, eICU, Challenge 2012 or 2019, CLIF, MEDS or FHIR."
)
SourceArgument = Annotated[Path, typer.Argument(metavar="SOURCE", help=_SOURCE_HELP, show_default=False)]
SourcesArgument = Annotated[
    list[Path], typer.Argument(metavar="SOURCE...", help=_SOURCE_HELP, show_default=False)
]
ModelOption = Annotated[
    str | None, typer.Option("--model", help="A model file, or a shipped model's name. Default: the starter.")
]
RulesOption = Annotated[
    str, typer.Option("--rules", help="A preset (standard, mimic-code), named settings, or both.")
]
ScoresOption = Annotated[
    str,
    typer.Option("--scores", help="Further published scores, such as saps2,qsofa or a2best2=POINTS.toml."),
]
ColumnsOption = Annotated[
    str,
    typer.Option("--columns", help="Further statistics as columns, such as lactate_max,heart_rate_last."),
]
RejectsOption = Annotated[
    Path | None, typer.Option("--rejects", help="Write each rejected event's place and cause to this file.")
]
LiveTimezoneOption = Annotated[
    str | None,
    typer.Option(
        "--timezone",
        help="The zone of times without an offset, such as Europe/Berlin. Unless set, they are rejected.",
        callback=_known_timezone,
    ),
]
ReturnHoursOption = Annotated[
    float,
    typer.Option(
        "--return-hours",
        help="For HL7 and FHIR: a patient who is back in the ICU within this time continues the stay.",
    ),
]
FrozenOption = Annotated[
    bool, typer.Option("--frozen", help="Keep the model fixed: monitor it, but never refit.")
]

# For the commands that speak to Kafka or listen for HTTP.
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

# For the commands that use a store.
_DATA = typer.Option("--data", metavar="DIR", help="The folder of the store.", show_default=False)
DataOption = Annotated[Path, _DATA]
OptionalDataOption = Annotated[Path | None, _DATA]
KeepDaysOption = Annotated[
    int | None,
    typer.Option(
        "--keep-days",
        min=14,
        max=36_500,
        help="How long the store keeps a stay after its last record. Default: as last set, or 365.",
    ),
]

# For `evaluate`, `recalibrate` and `develop`.
DataArgument = Annotated[
    Path,
    typer.Argument(
        metavar="SOURCE|TABLE",
        help="Events or a database folder; or rows written by `msofa score`, or a site's own table.",
        show_default=False,
    ),
]
OutcomeOption = Annotated[
    str | None,
    typer.Option("--outcome", help="icu, hospital, or a table's column. Default: the model's own."),
]
CohortOption = Annotated[
    Literal["all", "sepsis3"] | None,
    typer.Option("--cohort", help="All stays, or those that meet Sepsis-3. Default: the model's own."),
]
IdOption = Annotated[
    str | None,
    typer.Option("--id", help="A table's column that identifies a stay, if its name does not say so."),
]


def _reading(
    timezone: Annotated[
        str, typer.Option(help="The zone of times without an offset, such as Europe/Berlin.")
    ] = "UTC",
    date_order: Annotated[
        Order | None,
        typer.Option(help="Whether 03/04/2027 is in April (dmy) or March (mdy)."),
    ] = None,
    repeated_hour: Annotated[
        RepeatedHour | None,
        typer.Option(help="How to read a local time in the hour that is repeated when the clocks go back."),
    ] = None,
    midnight: Annotated[
        bool, typer.Option("--midnight", help="In a table, read a date without a time of day as midnight.")
    ] = False,
    decimal: Annotated[
        Mark | None, typer.Option(help="The decimal mark, where 1,200 could be either.")
    ] = None,
    encoding: Annotated[str, typer.Option(help="A text file's encoding.")] = "utf-8",
    sheet: Annotated[str | None, typer.Option(help="The sheet to read, if a workbook has several.")] = None,
    items: Annotated[Path | None, typer.Option(help="A site's file: its map, codes and words.")] = None,
    icu_locations: Annotated[
        str, typer.Option(help="For HL7, FHIR and maps: the ICU wards, with commas; * is any text.")
    ] = "",
    return_hours: ReturnHoursOption = RETURN_HOURS,
) -> None:
    """Never called: `reads_sources` copies these parameters to each command that reads a source."""


def option_group(
    name: str, build: Callable[..., object], declared: Callable[..., object] | None = None
) -> Callable[[Command], Command]:
    """Replace a command's keyword parameter `name` by the options that are the parameters of `declared`.

    The command gets what `build` makes of them. Without `declared`, the parameters are those of `build`.
    """
    options = inspect.signature(declared or build).parameters.values()
    added = [option.replace(kind=option.KEYWORD_ONLY) for option in options]

    def decorate(command: Command) -> Command:
        own = [option for option in inspect.signature(command).parameters.values() if option.name != name]

        @wraps(command)
        def run(**given: Any) -> None:
            group = build(**{option.name: given.pop(option.name) for option in added})
            command(**given, **{name: group})

        run.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        run.__annotations__ = {option.name: option.annotation for option in (*own, *added)}
        return run

    return decorate


reads_sources = option_group("reading", ReadOptions, _reading)
