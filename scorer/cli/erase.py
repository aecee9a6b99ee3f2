"""`msofa erase`"""

import sqlite3
import sys
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scorer.cli.console import say_note, say_unused
from scorer.cli.options import OptionalBrokerOption, OptionalDataOption, PrefixOption
from scorer.errors import UnusableInput
from scorer.kafka.settings import DEFAULT_PREFIX, Kafka

if TYPE_CHECKING:
    from scorer.interop.patient_index import PatientRecord
    from scorer.interop.store import GatewayState
    from scorer.store.store import Store


def _gateway_state(
    stored: "Store | None", kafka: Kafka | None, state: Path | None, stack: ExitStack
) -> "GatewayState | None":
    """Opens all that will be changed, so that a wrong option stops the command before anything is erased."""
    from scorer.gateway.watch import default_state
    from scorer.interop.store import GatewayState, has_state
    from scorer.kafka.client import Client

    if stored and has_state(connection := stored.database.connect()):
        in_store = GatewayState(connection)
        if kafka:
            raise UnusableInput(
                f"`msofa run` fills {stored.directory}, and uses no broker: leave out --broker or --data"
            )
        return in_store
    if kafka is None:
        return None
    with closing(Client(kafka)) as client:
        found = client.metadata([kafka.events], timeout=10)
    if kafka.events not in found.topics:
        raise UnusableInput(f"the broker has no topic {kafka.events}: check --prefix")
    if state and not state.is_file():
        raise UnusableInput(f"{state} does not exist")
    path = state or default_state(kafka, found.cluster_id)
    return stack.enter_context(closing(GatewayState(path, visitor=True))) if path.is_file() else None


def _describe(patients: list["PatientRecord"], stay_ids: list[str], stored: "Store | None") -> None:
    from scorer.interop.publication import iso

    for stay in (stay for patient in patients for stay in patient.stays):
        end = (
            "STILL OPEN: once erased, it is no longer scored"
            if stay.end is None
            else f"until {iso(stay.end)}"
        )
        print(f"stay {stay.id}: from {iso(stay.start)}, {end}")
    for stay_id in (stay_id for patient in patients for stay_id in patient.cancelled_stays):
        print(f"stay {stay_id}: cancelled")
    known = {stay_id for patient in patients for stay_id in patient.stay_ids}
    for stay_id in sorted(set(stay_ids) - known):
        if stored and not any(log.of_stay(stay_id) for log in (stored.events, stored.risk, stored.rejects)):
            print(f"stay {stay_id}: NOT FOUND, so check the id. Only training data may still hold it")
        else:
            print(f"stay {stay_id}: the gateway does not know it, so name the patient's other stays too")


def _erase_stays(stay_ids: list[str], data: Path | None, kafka: Kafka | None) -> None:
    from scorer.kafka.topics import COMPACTION_DAYS
    from scorer.server.erasure import erase_from_topics, erase_stays

    if data:
        erase_stays(data, stay_ids)
        print(f"erased from the store in {data}: events, rows, checkpoints and training data")
    if kafka and stay_ids:
        pending = erase_from_topics(kafka, stay_ids)
        print(
            "deleted from the compacted topics, the workers and the ward servers"
            + (", except:" if pending else "")
        )
        for line in pending:
            print(f"  {line}")
        print(f"waits for compaction, {COMPACTION_DAYS} days or more: the bytes in the compacted topics")
        print(f"waits for retention, 14 days by default: {kafka.events}, {kafka.risk} and {kafka.rejects}")


def erase(
    stays: Annotated[
        list[str] | None,
        typer.Argument(metavar="[STAY]...", help="Any of the patient's stay ids.", show_default=False),
    ] = None,
    record_number: Annotated[
        str | None, typer.Option(help="In place of a stay: the patient's number.")
    ] = None,
    authority: Annotated[
        str | None, typer.Option(help="The number's issuer, if several have given it.")
    ] = None,
    data: OptionalDataOption = None,
    broker: OptionalBrokerOption = None,
    prefix: PrefixOption = DEFAULT_PREFIX,
    state: Annotated[Path | None, typer.Option(help="With --broker: the gateway's state file.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list the patient's stays.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask, on a terminal.")] = False,
) -> None:
    """Remove one patient, with all their stays. The servers may go on running."""
    if bool(stays) == bool(record_number):
        raise UnusableInput("name either a stay or --record-number")
    if not all(one.strip() for one in stays or ()):  # the store's own records go under the empty id
        raise UnusableInput("a stay's id is empty")
    if not (data or broker) or (state and not broker):
        raise UnusableInput("give --data, or --broker with the gateway's --state")
    say_unused("without --record-number", authority=authority and not record_number)
    kafka, stay_ids = (
        Kafka.from_options(broker, prefix) if broker else None,
        [one.strip() for one in stays or ()],
    )

    from scorer.interop import erasure
    from scorer.store.store import Store

    with ExitStack() as stack:
        stored = stack.enter_context(Store(data)) if data else None  # once, since opening checks all of it
        store = _gateway_state(stored, kafka, state, stack)
        if store is None and record_number:
            raise UnusableInput(
                "only a gateway's state knows record numbers, and none was found: see --state"
            )
        if store is None:
            say_note("no gateway's state was found, so none is changed: see --state")
        patients = erasure.find_patients(store, stay_ids, record_number, authority) if store else []
        _describe(patients, stay_ids, stored)
        if dry_run or not (yes or not sys.stdin.isatty() or typer.confirm("Erase this patient for good?")):
            print("nothing is erased")
            return
        try:
            if store:
                stay_ids = erasure.erase(store, [patient.id for patient in patients], stay_ids)
                if kafka:  # in a store, the state is scrubbed with the rest
                    store.scrub()
                if patients:
                    print("erased from the gateway's state: numbers, names, moves and results")
            _erase_stays(stay_ids, data, kafka)
        except (UnusableInput, sqlite3.Error) as error:
            again = f" with the stays {' '.join(stay_ids)}" if stay_ids else ""
            raise UnusableInput(f"{error}. The erasure is not complete: run it again{again}") from None
    print(
        "not erased: backups, Prometheus' series, the audit log, exported files, and what was sent elsewhere"
    )
