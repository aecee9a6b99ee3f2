"""`msofa demo`"""

import signal
from contextlib import suppress
from typing import Annotated

import typer

from scorer.cli.options import ModelOption, ScoresOption
from scorer.cli.replay import MetricsPortOption, SpeedOption, WardPortOption, parse_speed, worker_options


def demo(
    beds: Annotated[int, typer.Option(min=1, max=2000, help="How many beds the ward has.")] = 20,
    speed: SpeedOption = "900",
    hours: Annotated[
        int | None, typer.Option(min=0, help="Stop after this many simulated hours. Default: at Ctrl-C.")
    ] = None,
    seed: Annotated[int, typer.Option(help="The same seed gives the same patients.")] = 1,
    model: ModelOption = None,
    scores: ScoresOption = "",
    port: MetricsPortOption = None,
    ward_port: WardPortOption = None,
) -> None:
    """Run a ward of synthetic patients through the whole pipeline, with the ward page and metrics."""
    speedup = parse_speed(speed)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        print("Starting a broker and a worker. The first start compiles the engine.", flush=True)
        from scorer.cli.demo_table import show_ward
        from scorer.demo.run import play_ward
        from scorer.replay.pipeline import Pipeline
        from scorer.ward.page import WardPage

        # Frozen, since invented outcomes have nothing to teach a model.
        options = worker_options(frozen=True, model=model, scores=scores)
        with Pipeline(options, port) as pipeline, WardPage(pipeline.kafka, ward_port) as page:
            print(f"ward page: {page.url}\nmetrics: {pipeline.metrics_url}", flush=True)
            show_ward(play_ward(pipeline, page, beds, seed, speedup, hours), page.stays)
