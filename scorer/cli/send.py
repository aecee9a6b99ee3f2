"""`msofa send`, and the options that `msofa run` shares."""

import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from scorer.cli.alerts import HighRiskOption, RiseOption, SiteOption, alert_limits
from scorer.cli.console import say, say_unused
from scorer.cli.options import DataOption, HostOption, OptionalBrokerOption, PortOption, PrefixOption
from scorer.cli.serve import LogLevelOption
from scorer.errors import UnusableInput
from scorer.kafka.settings import DEFAULT_PREFIX, Kafka

if TYPE_CHECKING:
    from prometheus_client import CollectorRegistry

    from scorer.interop.identity import IdentityLookup
    from scorer.sending.transport import Destination
    from scorer.server.background import Check
    from scorer.store.store import Store
    from scorer.vocabulary.alert_limits import AlertLimits

MllpOption = Annotated[
    str | None,
    typer.Option(
        "--mllp", metavar="HOST:PORT", help="Send hours and alerts as HL7. tls://HOST:PORT uses TLS."
    ),
]
MllpReceiverOption = Annotated[
    str, typer.Option("--mllp-receiver", metavar="APP/FACILITY", help="MSH-5 and MSH-6 of what is sent.")
]
FhirOption = Annotated[
    str | None, typer.Option("--fhir", metavar="URL", help="Send hours and alerts to this FHIR server.")
]
FhirSystemsOption = Annotated[
    str,
    typer.Option(
        "--fhir-systems",
        metavar="ISSUER=URI",
        help="The FHIR systems of record and visit numbers, with commas.",
    ),
]
WebhookOption = Annotated[str | None, typer.Option("--webhook", metavar="URL", help="Post alerts as JSON.")]
SendTestOption = Annotated[
    bool, typer.Option("--send-test", help="Also send the hours of test stays, marked as test data.")
]

_KEEP_DAYS = 30  # of the copy of the risk topic, as long as the senders remember a stay


def destinations(
    mllp: str | None, mllp_receiver: str, fhir: str | None, fhir_systems: str, webhook: str | None
) -> list["Destination"]:
    from scorer.sending.fhir import FhirDestination
    from scorer.sending.hl7 import MllpDestination
    from scorer.sending.transport import Webhook

    say_unused("without --mllp", mllp_receiver=mllp_receiver and not mllp)
    say_unused("without --fhir", fhir_systems=fhir_systems and not fhir)
    found: list[Destination] = []
    if mllp:
        found.append(MllpDestination(mllp, mllp_receiver))
    if fhir:
        found.append(FhirDestination(fhir, fhir_systems))
    if webhook:
        found.append(Webhook(webhook))
    return found


def require_identities(targets: Sequence["Destination"], given: object, option: str) -> None:
    if not given and (records := [one.name for one in targets if one.is_record]):
        raise UnusableInput(f"--{records[0]} needs {option}, to name the patient of each result")


@contextmanager
def sending(
    store: "Store",
    targets: Sequence["Destination"],
    limits: "AlertLimits",
    current_at: Callable[[], float],
    identify: "IdentityLookup | None",
    send_test: bool,
    registry: "CollectorRegistry",
) -> Iterator[list["Check"]]:
    """Send to each destination in a thread, for the length of the block."""
    from scorer.sending.sender import Sender, SenderMetrics
    from scorer.server.background import in_thread

    senders = [Sender(store, target, limits, current_at, identify, send_test) for target in targets]
    if senders:
        registry.register(SenderMetrics(senders))
    with ExitStack() as stack:
        checks = [stack.enter_context(in_thread(sender.run, sender.stopping)) for sender in senders]
        for sender in senders:  # all are told before the first is waited for
            stack.callback(sender.stopping.set)
        yield checks


def _handle_refused(data: Path, action: str) -> None:
    import orjson

    from scorer.sending.outbox import refused_results
    from scorer.store.store import Store

    with Store(data) as store:
        found = refused_results(store, action)
    for destination, result in found:
        line = {name: getattr(result, name) for name in ("stay_id", "hour", "window_end", "refusal")}
        kind = "alert" if result.alert else result.status
        print(
            orjson.dumps({"destination": destination, "id": result.message_id, "kind": kind} | line).decode()
        )
    done = {"list": "set aside", "retry": "queued again", "drop": "dropped"}[action]
    say(f"refused results {done}: {len(found):,}")


def send(
    data: DataOption,
    broker: OptionalBrokerOption = None,
    prefix: PrefixOption = DEFAULT_PREFIX,
    mllp: MllpOption = None,
    mllp_receiver: MllpReceiverOption = "",
    fhir: FhirOption = None,
    fhir_systems: FhirSystemsOption = "",
    webhook: WebhookOption = None,
    identities: Annotated[
        str | None, typer.Option(metavar="FILE|URL", help="The state or URL of a gateway with --identify.")
    ] = None,
    send_test: SendTestOption = False,
    site: SiteOption = None,
    high_risk: HighRiskOption = None,
    rise: RiseOption = None,
    refused: Annotated[
        Literal["list", "retry", "drop"] | None,
        typer.Option(help="Only handle the results that were refused, and exit."),
    ] = None,
    host: HostOption = "127.0.0.1",
    port: PortOption = 8082,
    log_level: LogLevelOption = "info",
) -> None:
    """Send closed hours and alerts from the risk topic to the patient record, or alerts to a webhook."""
    if refused:
        return _handle_refused(data, refused)
    if not (targets := destinations(mllp, mllp_receiver, fhir, fhir_systems, webhook)):
        raise UnusableInput("give --mllp, --fhir or --webhook")
    if not broker:
        raise UnusableInput("give --broker. Without Kafka, give the same options to `msofa run`")
    require_identities(targets, identities, "--identities")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # until the service sets its own handler

    import asyncio
    import logging

    from prometheus_client import CollectorRegistry

    from scorer.interop.identity import identity_lookup
    from scorer.runtime.http import Listener
    from scorer.runtime.logs import log_as_json
    from scorer.sending.agent import RiskAgent
    from scorer.sending.outbox import drop_numbers
    from scorer.sending.service import serve
    from scorer.server.background import upkeep
    from scorer.store.store import filling

    kafka, limits = Kafka.from_options(broker, prefix), alert_limits(site, high_risk, rise)
    identify = identity_lookup(identities) if identities else None
    listener, registry, status = Listener.from_options(host, port), CollectorRegistry(), 0
    log_as_json(log_level)
    with filling(data, "send", _KEEP_DAYS) as store, ExitStack() as stack:
        if not identify:
            drop_numbers(store)
        agent, check = RiskAgent(kafka, store), stack.enter_context(upkeep(store))
        with sending(
            store, targets, limits, lambda: agent.current_at, identify, send_test, registry
        ) as checks:
            serving = serve(agent, registry, listener, [check, *checks], partial(print, flush=True))
            try:
                asyncio.new_event_loop().run_until_complete(serving)
            except UnusableInput as error:
                logging.getLogger(__name__).critical(str(error))
                status = 2
            except Exception:
                logging.getLogger(__name__).critical("the sender failed", exc_info=True)
                status = 1
    sys.stderr.flush()
    os._exit(status)  # without a broker, Faust's thread would keep the interpreter waiting
