"""`msofa serve`, and `msofa broker` for trials without a Kafka cluster."""

import os
import signal
import sys
import time
from contextlib import suppress
from functools import partial
from typing import Annotated, Literal, NoReturn

import typer

from scorer.cli.console import say_unused
from scorer.cli.options import (
    BrokerOption,
    FrozenOption,
    HostOption,
    LiveTimezoneOption,
    ModelOption,
    PartitionsOption,
    PortOption,
    PrefixOption,
    RulesOption,
    ScoresOption,
)
from scorer.cli.startup import rare_garbage_collection
from scorer.kafka.settings import DEFAULT_PARTITIONS, DEFAULT_PREFIX, DEFAULT_TRAINING_DAYS, Kafka

ClockOption = Annotated[
    Literal["wall", "event"], typer.Option(help="What closes an hour: the time of day, or a stay's events.")
]
AdmitOption = Annotated[
    Literal["event", "first-event"], typer.Option(help="What opens a stay: its admit, or any event.")
]
LearnFromTestOption = Annotated[
    bool, typer.Option("--learn-from-test", help="Let test stays train the model, as on the embedded broker.")
]
TrainingDaysOption = Annotated[
    int | None,
    typer.Option(
        min=30, max=36_500, help=f"How long the live refit keeps a stay. Default: {DEFAULT_TRAINING_DAYS}."
    ),
]
LogLevelOption = Annotated[Literal["info", "warning", "error"], typer.Option(help="The least to log.")]


@rare_garbage_collection()
def serve(
    broker: BrokerOption,
    clock: ClockOption = "wall",
    admit: AdmitOption = "event",
    model: ModelOption = None,
    rules: RulesOption = "standard",
    scores: ScoresOption = "",
    frozen: FrozenOption = False,
    learn_from_test: LearnFromTestOption = False,
    training_days: TrainingDaysOption = None,
    timezone: LiveTimezoneOption = None,
    host: HostOption = "127.0.0.1",
    port: PortOption = 8000,
    prefix: PrefixOption = DEFAULT_PREFIX,
    partitions: PartitionsOption = DEFAULT_PARTITIONS,
    replication: Annotated[
        int | None, typer.Option(min=1, help="Copies of new topics. Default: 3, or the number of brokers.")
    ] = None,
    checkpoint_seconds: Annotated[
        float, typer.Option(min=0.05, max=60, help="Time between checkpoints.")
    ] = 2,
    session_seconds: Annotated[
        float, typer.Option(min=2, max=300, help="How long a worker may be silent before others take over.")
    ] = 10,
    accept_data_loss: Annotated[
        bool,
        typer.Option("--accept-data-loss", help="Go on past deleted input, though scores may be too low."),
    ] = False,
    log_level: LogLevelOption = "info",
) -> None:
    """Run one worker: events in, hourly risk and metrics out. Start more to scale."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # until the worker sets its own handler
    kafka = Kafka.from_options(broker, prefix)

    from coefficients.model.file import load_model
    from scorer.kafka.topics import connect, limit_training
    from scorer.rows.scoring import plan_for
    from scorer.runtime.http import Listener
    from scorer.runtime.logs import log_as_json

    say_unused("with --frozen", learn_from_test=learn_from_test and frozen)
    listener = Listener.from_options(host, port)
    starting_model = load_model(model)
    plan = plan_for(starting_model, rules, scores)
    log_as_json(log_level)
    cluster = connect(kafka, partitions, replication)
    if not cluster.embedded:
        limit_training(kafka, training_days)

    from scorer.learning.service import Learning
    from scorer.worker import serve as process
    from scorer.worker.loop import WorkerSettings
    from scorer.worker.processor import ScoringSettings

    settings = WorkerSettings(checkpoint_seconds, session_seconds, accept_data_loss)
    scoring = ScoringSettings(plan, starting_model, clock, admit, timezone)
    learning = partial(
        Learning,
        kafka,
        starting_model,
        frozen=frozen,
        learn_from_test=learn_from_test,
        training_days=training_days or DEFAULT_TRAINING_DAYS,
        embedded_broker=cluster.embedded,
    )
    _exit(process.serve(kafka, cluster, listener, settings, scoring, learning, lambda: _exit(0)))


def _exit(status: int) -> NoReturn:
    """Exit at once. Faust's thread would keep the interpreter waiting, and all state is on the broker."""
    sys.stderr.flush()
    os._exit(status)


def broker(partitions: PartitionsOption = 4, prefix: PrefixOption = DEFAULT_PREFIX) -> None:
    """Run the embedded Kafka broker, for trials. Its first line of output is its host:port."""
    from scorer.kafka.embedded import EmbeddedBroker

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    prefix = Kafka.from_options("localhost", prefix).prefix
    with suppress(KeyboardInterrupt), EmbeddedBroker(partitions, prefix) as embedded:
        print(embedded.address, flush=True)
        print("For trials: it keeps about 5 MB a partition, in memory. Ctrl-C stops it.", file=sys.stderr)
        while True:
            time.sleep(1)
