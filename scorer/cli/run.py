"""`msofa run`"""

import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from scorer.cli import alerts, gateway, send, serve, ward
from scorer.cli.console import say_unused
from scorer.cli.options import (
    DataOption,
    FrozenOption,
    KeepDaysOption,
    ModelOption,
    RulesOption,
    ScoresOption,
)
from scorer.cli.startup import rare_garbage_collection
from scorer.ward import PORT

if TYPE_CHECKING:
    from scorer.gateway.service import RunningGateway
    from scorer.server.background import Check


def _port(of: str) -> object:
    return typer.Option(min=0, max=65535, help=f"The port of {of}; 0 takes a free one.")


@gateway.receives_feeds
@rare_garbage_collection()
def run(
    data: DataOption,
    keep_days: KeepDaysOption = None,
    gateway_port: Annotated[int, _port("FHIR, events and the gateway's metrics")] = 8081,
    ward_port: Annotated[int, _port("the ward page")] = PORT,
    port: Annotated[int, _port("the metrics")] = 8000,
    model: ModelOption = None,
    rules: RulesOption = "standard",
    scores: ScoresOption = "",
    clock: serve.ClockOption = "wall",
    admit: serve.AdmitOption = "event",
    frozen: FrozenOption = False,
    learn_from_test: serve.LearnFromTestOption = False,
    training_days: serve.TrainingDaysOption = None,
    site: alerts.SiteOption = None,
    high_risk: alerts.HighRiskOption = None,
    rise: alerts.RiseOption = None,
    user_header: ward.UserHeaderOption = None,
    proxy: ward.ProxyOption = "",
    audit_log: ward.AuditLogOption = None,
    mllp: send.MllpOption = None,
    mllp_receiver: send.MllpReceiverOption = "",
    fhir: send.FhirOption = None,
    fhir_systems: send.FhirSystemsOption = "",
    webhook: send.WebhookOption = None,
    send_test: send.SendTestOption = False,
    log_level: serve.LogLevelOption = "info",
    *,
    receiving: gateway.GatewayOptions,
) -> None:
    """Run everything in one process, without Kafka: gateway, scoring, live refit, ward page and metrics."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # until the server sets its own handler

    from coefficients.model.file import load_model
    from scorer.interop.identity import identity_lookup
    from scorer.runtime.http import Listener
    from scorer.runtime.logs import log_as_json
    from scorer.sending.outbox import drop_numbers
    from scorer.server import service
    from scorer.server.scoring import ScoringOptions, scoring
    from scorer.store.history import save_limits
    from scorer.store.store import filling
    from scorer.ward.access import Access
    from scorer.ward.feed import StoreFeed
    from scorer.ward.metrics import exposition
    from scorer.ward.page import WardPage

    say_unused("with --frozen", learn_from_test=learn_from_test and frozen)
    host, identify = receiving.host, receiving.identify
    settings = replace(receiving, codes=receiving.codes or site).settings(gateway_port)
    options = ScoringOptions(load_model(model), rules, scores, clock, admit, receiving.timezone)
    limits = alerts.alert_limits(site or receiving.codes, high_risk, rise)
    targets = send.destinations(mllp, mllp_receiver, fhir, fhir_systems, webhook)
    send.require_identities(targets, identify, "--identify")
    listener = Listener.from_options(host, port)
    log_as_json(log_level)

    @contextmanager
    def other_services(receiver: "RunningGateway") -> Iterator[Sequence["Check"]]:
        access = Access.from_options(user_header, proxy, audit_log or data / "audit.jsonl")
        names = identity_lookup(store.database.path) if identify else None
        with scoring(store, options, listener, frozen, learn_from_test, training_days) as scorer:
            save_limits(store, limits)
            feed = StoreFeed(store, limits, partial(service.current_at, receiver, scorer))
            scorer.worker.processor.metrics.others.append(lambda: exposition(feed))
            scored_at, registry = lambda: scorer.worker.scored_at, scorer.worker.processor.metrics.registry
            with (
                WardPage(feed, ward_port, host, store=store, identify=names, access=access) as page,
                send.sending(store, targets, limits, scored_at, names, send_test, registry) as senders,
            ):
                print(f"{receiver.address}\nward page: {page.url}\nmetrics: {scorer.metrics_url}", flush=True)
                yield [scorer.check, page.check, *senders]

    with filling(data, "run", keep_days) as store:
        if not identify:
            drop_numbers(store)
        service.serve(store, settings, other_services)
