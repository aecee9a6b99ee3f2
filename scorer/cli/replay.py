"""`msofa replay`"""

import math
import signal
import time
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scorer.cli.options import (
    FrozenOption,
    ModelOption,
    OptionalBrokerOption,
    OptionalDataOption,
    PrefixOption,
    RulesOption,
    ScoresOption,
    SourceArgument,
    reads_sources,
)
from scorer.errors import UnusableInput
from scorer.kafka.settings import DEFAULT_PREFIX, Kafka

if TYPE_CHECKING:
    from scorer.io.options import ReadOptions

SpeedOption = Annotated[
    str, typer.Option(metavar="N|max", help="Times faster than life: 3600 plays an hour a second.")
]
MetricsPortOption = Annotated[
    int | None,
    typer.Option(
        min=0, max=65535, help="The worker's metrics. Default: 8000 if it is free; with --data, any."
    ),
]
WardPortOption = Annotated[
    int | None, typer.Option(min=0, max=65535, help="The ward page. Default: 8080 if it is free.")
]


def parse_speed(text: str) -> float | None:
    """None stands for `max`."""
    if text.lower() == "max":
        return None
    try:
        speed = float(text)
    except ValueError:
        speed = math.nan
    if not 0 < speed < math.inf:
        raise UnusableInput(f"--speed takes a number above 0, or max, not {text!r}")
    return speed


def worker_options(frozen: bool, model: str | None, scores: str) -> list[str]:
    return ["--scores", scores, *(["--frozen"] if frozen else []), *(["--model", model] if model else [])]


@reads_sources
def replay(
    source: SourceArgument,
    speed: SpeedOption = "3600",
    broker: OptionalBrokerOption = None,
    data: OptionalDataOption = None,
    out: Annotated[
        Path | None, typer.Option(help="Write the risk topic to a .jsonl, .csv or .parquet file.")
    ] = None,
    frozen: FrozenOption = False,
    model: ModelOption = None,
    model_out: Annotated[
        Path | None, typer.Option(help="Save the model that the live refit ends with.")
    ] = None,
    rules: RulesOption = "standard",
    scores: ScoresOption = "",
    beds: Annotated[int, typer.Option(min=1, help="Stays at a time; the next begins when one ends.")] = 200,
    stay_prefix: Annotated[
        str, typer.Option(help="Put before each stay's id, to play a source again on the same topics.")
    ] = "",
    prefix: PrefixOption = DEFAULT_PREFIX,
    port: MetricsPortOption = None,
    ward_port: WardPortOption = None,
    *,
    reading: "ReadOptions",
) -> None:
    """Play a source as a live ward: onto --broker, into a new store, or else through the embedded broker."""
    speedup = parse_speed(speed)
    if broker and data:
        raise UnusableInput("give --broker or --data, not both")
    if data and model_out:
        raise UnusableInput("--model-out needs the embedded worker: a store learns nothing from test stays")
    if broker and out:
        raise UnusableInput("--out needs the embedded worker; with --broker, read that broker's risk topic")
    if model_out and (broker or frozen):
        raise UnusableInput(
            "--model-out needs the embedded worker, not frozen; with --broker, use `msofa models`"
        )
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    from scorer.cli.console import progress_bars, read_and_report, say, say_unused
    from scorer.replay.player import play_onto, play_through
    from scorer.replay.schedule import schedule
    from windows.events import Events

    def read(codes: frozenset[str] | None) -> Events:
        events = read_and_report(source, replace(reading, codes=codes, entry_times=True)).events
        return replace(events, stay_ids=[stay_prefix + stay_id for stay_id in events.stay_ids])

    if broker:
        from scorer.kafka.topics import connect

        connect(kafka := Kafka.from_options(broker, prefix))
        scoring = {"frozen": frozen, "model": model, "rules": rules != "standard", "scores": scores}
        ports = {"port": port is not None, "ward_port": ward_port is not None}
        say_unused("with --broker, where replay only publishes events", **scoring, **ports)
        planned = schedule(read(None), int(time.time() * 1000), beds)
        with progress_bars() as show:
            play_onto(planned, kafka, speedup, partial(show, "replay"), say)
        say(f"published {len(planned.events):,} events to {kafka.events}")
        return

    from coefficients.model.file import load_model, model_files
    from scorer.io.output import check_output, check_writable, write_together
    from scorer.replay.pipeline import Pipeline
    from scorer.rows.scoring import plan_for, scored_rows
    from scorer.vocabulary.site_file import read_site_file
    from scorer.ward.feed import TopicFeed
    from scorer.ward.page import WardPage

    say_unused("without --broker", prefix=prefix != DEFAULT_PREFIX)
    if out:
        check_output(out, source)
    if model_out:
        check_writable(model_out, source, out)
    starting_model = load_model(model)
    plan, limits = plan_for(starting_model, rules, scores), read_site_file(reading.items).alerts
    if data:
        from scorer.server import trial
        from scorer.server.scoring import ScoringOptions

        trial.require_new_store(data)
        scoring_options = ScoringOptions(starting_model, rules, scores)
    events = read(None if data else plan.codes)  # a store is a source for any later model
    with ExitStack() as stack:
        if data:
            serving = trial.serving(data, scoring_options, limits, port, ward_port, frozen)
            running, page = stack.enter_context(serving)
            metrics_url, play = running.metrics_url, partial(trial.play_into, running)
        else:
            options = [*worker_options(frozen, model, scores), "--rules", rules]
            pipeline = stack.enter_context(Pipeline(options, port))
            page = stack.enter_context(WardPage(TopicFeed(pipeline.kafka, limits), ward_port))
            metrics_url, play = pipeline.metrics_url, partial(play_through, pipeline)
        say(f"metrics: {metrics_url}")
        say(f"ward page: {page.url}")
        row_schema = next(scored_rows(Events.empty(), plan, starting_model)).schema
        planned = schedule(events, int(time.time() * 1000), beds)
        with progress_bars() as show:
            rejected = play(planned, speedup, partial(show, "replay"), out, row_schema)
        wrote = f"; wrote {out}" if out else ""
        say(f"replayed {len(planned.events):,} events of {len(events.stay_ids):,} stays{wrote}")
        for reason, times in rejected.most_common():
            say(f"  the worker rejected {times:,} as {reason}")
        if model_out:
            from scorer.learning.result import final_model

            last_model, verdict = final_model(pipeline.kafka, pipeline.check)
            write_together(model_files(last_model, model_out))
            say(f"wrote {last_model.version} to {model_out}; the last review: {verdict}")
            if last_model.outcome != starting_model.outcome:
                say(f"  it predicts the {last_model.outcome} outcome, unlike --model, so it scored no row")
