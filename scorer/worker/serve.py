"""A worker as a process: its start, its listener and its end."""

import asyncio
import gc
import logging
import os
import signal
import sys
import threading
from contextlib import ExitStack
from dataclasses import replace
from typing import NoReturn

from aiokafka.errors import KafkaError
from prometheus_client import disable_created_metrics

from coefficients.model.model import Model
from scorer.errors import UnusableInput
from scorer.kafka.models import ModelArchive
from scorer.kafka.settings import BrokerError, Kafka
from scorer.kafka.topics import Cluster
from scorer.learning.service import Learning
from scorer.runtime.http import Listener, listening_in_thread
from scorer.runtime.memory import keep_releasing
from scorer.worker.batch import BatchScorer
from scorer.worker.health import Health, status_app
from scorer.worker.loop import Worker
from scorer.worker.metrics import Metrics
from scorer.worker.model_history import ModelHistory
from scorer.worker.settings import WorkerSettings
from scorer.worker.warm_up import warm_up
from windows.engine import hourly_rows
from windows.events import Events
from windows.live.stream_state import StreamState
from windows.plan import Plan

_DRAIN_SECONDS = 8

log = logging.getLogger(__name__)


def serve(
    kafka: Kafka,
    cluster: Cluster,
    listener: Listener,
    settings: WorkerSettings,
    plan: Plan,
    model: Model,
    frozen: bool,
    learn_from_test: bool,
) -> NoReturn:
    if cluster.partitions[kafka.changelog] < (needed := cluster.partitions[kafka.events]):
        raise BrokerError(f"{kafka.changelog} needs {needed} partitions, as {kafka.events} has")
    disable_created_metrics()  # type: ignore[no-untyped-call]
    health, metrics = Health(), Metrics(_score_columns(plan))
    metrics.serving(model)
    with ExitStack() as stack:
        url = stack.enter_context(listening_in_thread(status_app(health, metrics), listener))
        log.info("listening", extra={"url": url})
        archive = ModelArchive(kafka)
        archive.put(model)
        learning = Learning(
            kafka, cluster, model, metrics.registry, frozen=frozen, learn_from_test=learn_from_test
        )
        census = StreamState(plan, clock=settings.clock, admit=settings.admit)
        scorer = BatchScorer(
            kafka, cluster, census, ModelHistory(census, archive), metrics, settings.timezone
        )
        worker = Worker(scorer, settings, learning.wanted, health)
        learning.start(elected=lambda: worker.holds(0))
        stack.callback(learning.stop)
        warm_up(plan, model)
        # A batch makes objects by the hundred thousand, none in a cycle, so look for cycles seldom.
        gc.freeze()
        gc.set_threshold(1_000_000)
        status = asyncio.new_event_loop().run_until_complete(_run(worker, health))
    _exit(status)


async def _run(worker: Worker, health: Health) -> int:
    def drain(signal_number: int, frame: object) -> None:
        worker.stopping = True
        # Without a broker there is no draining, and no need: the next owner starts from the last checkpoint.
        deadline = threading.Timer(_DRAIN_SECONDS, _exit, [0])
        deadline.daemon = True
        deadline.start()

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, drain)
    upkeep = asyncio.gather(health.keep_pulse(), keep_releasing())
    try:
        await worker.run()
    except (UnusableInput, KafkaError) as error:
        log.critical(str(error))
        return 2
    except Exception:
        log.critical("the worker failed", exc_info=True)
        return 1
    finally:
        upkeep.cancel()
    log.info("stopped")
    return 0


def _exit(status: int) -> NoReturn:
    """Faust's thread would keep the interpreter waiting, and all that matters is on the broker."""
    sys.stderr.flush()
    os._exit(status)


def _score_columns(plan: Plan) -> list[str]:
    """The numeric columns that the plan's further scores add to a row."""
    if not plan.scores:
        return []
    rows, without = (
        next(iter(hourly_rows(Events.empty(), each))) for each in (plan, replace(plan, scores=()))
    )
    return [
        name
        for name, kind in rows.kinds.items()
        if name not in without.kinds and kind.form in ("number", "integer", "flag")
    ]
