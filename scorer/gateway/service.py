"""The gateway as a component with any event sink, and as a process that publishes to Kafka."""

import asyncio
import gc
import logging
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, closing
from dataclasses import dataclass
from pathlib import Path

import uvloop

from scorer.errors import UnusableInput
from scorer.gateway import mllp, web
from scorer.gateway.claim import Claim
from scorer.gateway.context import GatewayContext
from scorer.gateway.dispatch import Unavailable
from scorer.gateway.sink import EventSink, PendingBatch
from scorer.gateway.watch import TopicWatch, default_state
from scorer.interop.messages import Findings
from scorer.interop.patient_index import PatientIndex
from scorer.interop.resends import Sending
from scorer.interop.store import GatewayState, naming_errors
from scorer.interop.unknowns import NEEDS_ICU_LOCATIONS, locations_seen
from scorer.interop.visits import RETURN_MS
from scorer.kafka.producer import EventProducer
from scorer.kafka.settings import Kafka
from scorer.runtime import http
from scorer.vocabulary.codes import CodeMap

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class GatewaySettings:
    http: http.Listener
    mllp: mllp.MllpListener
    codes: CodeMap
    timezone: str | None = None
    census: Sequence[Findings] = ()
    return_ms: int = RETURN_MS
    identify: bool = False


@dataclass(frozen=True)
class RunningGateway:
    context: GatewayContext
    address: str  # a line for the user, with the addresses of both listeners
    task: "asyncio.Task[None]"  # the dispatcher, which ends only on a fault

    async def ended(self) -> None:
        """Raises the fault that stops the gateway."""
        await asyncio.shield(self.task)


async def _take_census(context: GatewayContext, rows: Sequence[Findings]) -> None:
    try:
        await asyncio.gather(*(context.dispatcher.submit(Sending(repr(row.messages)), row) for row in rows))
    except Unavailable:
        raise UnusableInput(f"the census was not taken: {context.dispatcher.failure}") from None


def _require_icu_locations(codes: CodeMap, store: GatewayState) -> None:
    if not codes.names_icus:
        seen = locations_seen(PatientIndex(store).locations())
        raise UnusableInput(f"the gateway {NEEDS_ICU_LOCATIONS}{seen}")


@asynccontextmanager
async def running(
    settings: GatewaySettings, store: GatewayState, sink: EventSink
) -> AsyncIterator[RunningGateway]:
    """Take the census, and listen. What is in flight at the end has no acknowledgement, so it comes again."""
    _require_icu_locations(settings.codes, store)
    # aiohttp logs the requests that it cannot parse, and they may hold anything.
    logging.getLogger("aiohttp").setLevel(logging.CRITICAL)
    context = GatewayContext(
        settings.codes, settings.timezone, store, sink, settings.return_ms, settings.identify
    )
    task = asyncio.create_task(context.dispatcher.run())
    try:
        await _until_one_ends(_take_census(context, settings.census), asyncio.shield(task))
        async with (
            mllp.listening(context, settings.mllp) as port,
            http.listening(web.application(context, bool(settings.http.token)), settings.http) as url,
        ):
            address = f"HL7 over MLLP on {settings.mllp.host}:{port}, FHIR at {url}/fhir"
            yield RunningGateway(context, address, task)
    finally:
        task.cancel()
        await asyncio.wait([task])


async def _until_one_ends(*jobs: Awaitable[object]) -> None:
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        ended.pop().result()
    finally:
        for task in tasks:
            task.cancel()


async def _publish_to_kafka(
    settings: GatewaySettings,
    kafka: Kafka,
    state: Path | None,
    announce: Callable[[str], None],
    stack: ExitStack,
) -> None:
    connections = AsyncExitStack()  # those that belong to this event loop

    def new_producer() -> EventProducer:
        producer = stack.enter_context(EventProducer(kafka, hold_back="once-scored"))
        connections.push_async_callback(producer.disconnect)
        return producer

    def on_loss() -> None:
        claim.report("lost_topics")
        outbox.producer = new_producer()  # the old one goes by the old topic's partitions and offsets

    producer = new_producer()
    path = state or default_state(kafka, producer.cluster.id)
    stack.enter_context(naming_errors(path))
    store = stack.enter_context(
        closing(GatewayState(path if settings.codes.names_icus or path.exists() else None))
    )
    outbox, opened_at, stop = PendingBatch(store, producer), store.fact("version"), asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    had_stays = bool(store.one("select 1 from published"))
    async with connections, running(settings, store, outbox) as gateway:
        dispatcher, conflicts = gateway.context.dispatcher, gateway.context.metrics.conflicts
        claim = stack.enter_context(closing(Claim(kafka, store.digest("state"), opened_at, conflicts)))
        claim.renew(dispatcher.saved_version)
        watch = stack.enter_context(closing(TopicWatch(kafka, store, dispatcher, on_loss)))
        await watch.check(had_stays and claim.is_new_to_broker)
        announce(gateway.address)
        log.info("%d stays are open; the state is in %s", dispatcher.router.open_stays(), path)
        keep = claim.keep(lambda: dispatcher.saved_version)
        await _until_one_ends(gateway.ended(), keep, watch.keep(), stop.wait())


def serve(
    settings: GatewaySettings, kafka: Kafka, state: Path | None, announce: Callable[[str], None]
) -> None:
    """Run until SIGINT or SIGTERM. `announce` gets a line with the addresses once both listeners are up."""
    gc.freeze()
    gc.set_threshold(50_000)  # a batch makes many short-lived objects, and hardly any cycles
    with ExitStack() as stack:  # closed after the loop, which waits for its threads
        uvloop.run(_publish_to_kafka(settings, kafka, state, announce, stack))
