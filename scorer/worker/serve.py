"""Starting a worker, with its HTTP listener, and stopping it on a signal."""

import asyncio
import gc
import logging
import signal
import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Protocol

from aiokafka.errors import KafkaError
from prometheus_client import CollectorRegistry

from coefficients.model.model import Model
from scorer.errors import UnusableInput
from scorer.kafka.client import NoAnswer
from scorer.kafka.models import ModelArchive
from scorer.kafka.settings import BrokerError, Kafka
from scorer.kafka.topics import Cluster
from scorer.runtime.http import Listener, listening_in_thread
from scorer.runtime.memory import keep_releasing
from scorer.worker.checkpoints import NEW_PREFIX
from scorer.worker.loop import Worker, WorkerSettings
from scorer.worker.metrics import WorkerHealth, status_app
from scorer.worker.processor import Processor, ScoringSettings, warm_up

_DRAIN_SECONDS = 8

log = logging.getLogger(__name__)


class ModelSource(Protocol):
    """Tells the worker which model should serve. The command passes the live refit."""

    def wanted(self) -> Model: ...

    def start(self, elected: Callable[[], bool]) -> None: ...

    def stop(self) -> None: ...


def serve(
    kafka: Kafka,
    cluster: Cluster,
    listener: Listener,
    settings: WorkerSettings,
    scoring: ScoringSettings,
    model_source: Callable[[CollectorRegistry], ModelSource],
    give_up: Callable[[], None],
) -> int:
    """Score until SIGTERM or SIGINT, and return the exit status. Calls `give_up` if draining hangs."""
    if cluster.partitions[kafka.changelog] < (needed := cluster.partitions[kafka.events]):
        raise BrokerError(
            f"{kafka.events} has {needed} partitions, and {kafka.changelog} has fewer. New topics need the "
            f"same number. If partitions were added to topics in use, {NEW_PREFIX}"
        )
    health, archive = WorkerHealth(), ModelArchive(kafka)
    processor = Processor.of(kafka, cluster, scoring, partial(_find_model, archive, health))
    with ExitStack() as stack:
        url = stack.enter_context(listening_in_thread(status_app(health, processor.metrics), listener))
        log.info("listening", extra={"url": url})
        archive.put(scoring.model)
        models = model_source(processor.metrics.registry)
        worker = Worker(kafka, processor, settings, models.wanted, health)
        models.start(elected=lambda: worker.holds(0))
        stack.callback(models.stop)
        warm_up(scoring.plan, scoring.model)
        # A batch makes objects by the hundred thousand, none in a cycle, so look for cycles seldom.
        gc.freeze()
        gc.set_threshold(1_000_000)
        return asyncio.new_event_loop().run_until_complete(_run(worker, give_up))


def _find_model(archive: ModelArchive, health: WorkerHealth, version: str) -> Model:
    """Waits for the broker, since scoring cannot go on without the model."""
    while True:
        try:
            return archive.get(version)
        except NoAnswer as error:
            log.warning("waiting for the broker", extra={"cause": str(error)})
            health.beat()


async def _run(worker: Worker, give_up: Callable[[], None]) -> int:
    def drain(signal_number: int, frame: object) -> None:
        worker.stopping = True
        # Without a broker there is no draining, and no need: the next owner starts from the last checkpoint.
        deadline = threading.Timer(_DRAIN_SECONDS, give_up)
        deadline.daemon = True
        deadline.start()

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, drain)
    upkeep = asyncio.create_task(keep_releasing())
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
