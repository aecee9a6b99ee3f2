"""The gateway as a process: both listeners around one dispatcher, until it is told to stop."""

import asyncio
import gc
import logging
import signal
from collections.abc import Callable, Coroutine, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import uvloop

from scorer.errors import UnusableInput
from scorer.gateway import mllp, web
from scorer.gateway.claim import Claim
from scorer.gateway.context import GatewayContext
from scorer.gateway.dispatch import Unavailable
from scorer.interop.messages import Findings, Message
from scorer.interop.patient_index import PatientIndex
from scorer.interop.resends import Sending
from scorer.interop.store import Store, default_path
from scorer.interop.unknowns import NEEDS_ICU_LOCATIONS, locations_seen
from scorer.interop.visits import RETURN_MS
from scorer.kafka.producer import EventProducer
from scorer.kafka.settings import Kafka
from scorer.runtime import http
from scorer.vocabulary.codes import CodeMap

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class GatewaySettings:
    kafka: Kafka
    http: http.Listener
    mllp: mllp.MllpListener
    codes: CodeMap
    timezone: str | None = None
    state: Path | None = None
    census: Sequence[list[Message]] = ()
    return_ms: int = RETURN_MS


async def _listen(
    settings: GatewaySettings, context: GatewayContext, state: Path, announce: Callable[[str], None]
) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    try:
        await asyncio.gather(
            *(context.dispatcher.submit(Sending(repr(row)), Findings(row)) for row in settings.census)
        )
    except Unavailable:
        raise UnusableInput(f"the census was not taken: {context.dispatcher.failure}") from None
    async with (
        mllp.listening(context, settings.mllp) as port,
        http.listening(web.application(context), settings.http) as url,
    ):
        announce(f"HL7 over MLLP on {settings.mllp.host}:{port}, FHIR at {url}/fhir")
        log.info("%d stays are open; the state is in %s", context.dispatcher.router.open_stays(), state)
        await stop.wait()


async def _run_until_one_ends(*jobs: Coroutine[None, None, None]) -> None:
    tasks = [asyncio.create_task(job) for job in jobs]
    ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    ended.pop().result()  # what is in flight has not been acknowledged, and so will come again


def _locations_in(state: Path) -> str:
    if not state.exists():
        return ""
    with closing(Store(state)) as store:
        return locations_seen(PatientIndex(store).locations())


def serve(settings: GatewaySettings, announce: Callable[[str], None]) -> None:
    """Run until SIGINT or SIGTERM. `announce` gets a line with the addresses once both listeners are up."""
    # aiohttp logs the requests that it cannot parse, and they may hold anything.
    logging.getLogger("aiohttp").setLevel(logging.CRITICAL)
    gc.freeze()
    gc.set_threshold(50_000)  # a batch makes many short-lived objects, and hardly any cycles
    with closing(EventProducer(settings.kafka, hold_back="once-scored")) as broker:
        state = settings.state or default_path(broker.cluster.id, settings.kafka.prefix)
        if not settings.codes.names_icus:
            raise UnusableInput(f"the gateway {NEEDS_ICU_LOCATIONS}{_locations_in(state)}")
        with closing(Store(state)) as store:
            opened_at = store.fact("version")
            context = GatewayContext(settings.codes, settings.timezone, store, broker, settings.return_ms)
            dispatcher, conflicts = context.dispatcher, context.metrics.conflicts
            with closing(Claim(settings.kafka, store.digest("state"), opened_at, conflicts)) as claim:
                claim.renew(dispatcher.saved_version)
                listen = _listen(settings, context, state, announce)
                keep = claim.keep(lambda: dispatcher.saved_version)
                uvloop.run(_run_until_one_ends(dispatcher.run(), listen, keep))
