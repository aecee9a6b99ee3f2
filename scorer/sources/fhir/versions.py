"""Applies an export's updates and deletions, with the code that applies them in the gateway."""

from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import closing

from scorer.interop.messages import Reading, Results, Status, Subject
from scorer.interop.patient_index import PatientIndex
from scorer.interop.publication import Publication
from scorer.interop.results import ResultRouter
from scorer.interop.store import GatewayState

Standing = tuple[str, Subject, Reading]  # with where it stood in the files


def _keys(results: Results) -> set[Hashable]:
    """All by which one report can be taken for a version of another."""
    names = {results.restates, *results.aliases, *(one.order for one in results.readings)} - {""}
    names.update(name for name, _ in results.ended)
    return {*names, *((results.subject.patient, one.code, one.time) for one in results.readings)}


def _routed(versions: list[tuple[str, Results]]) -> Iterator[Standing]:
    with closing(GatewayState(None, key=b"")) as store:
        router = ResultRouter(store, PatientIndex(store), Publication(store), Counter())
        origins: dict[tuple[str, str, str], tuple[str, Subject]] = {}
        for where, results in versions:
            owner = repr((results.subject.patient or results.subject.visit, results.subject.test))
            router.file(results, owner, 0)
            for one in results.readings:
                key = owner, one.order and store.digest(one.order), one.code
                origins[key] = where, results.subject
        for entry in router.stored.standing():
            where, subject = origins[entry.patient, entry.reading.order, entry.reading.code]
            yield where, subject, entry.reading


def standing_readings(versions: list[tuple[str, Results]]) -> Iterator[Standing]:
    """Most resources have one version, and stand without the cost of being stored."""
    counts = Counter(key for _, results in versions for key in _keys(results))
    versioned = []
    for where, results in versions:
        if any(counts[key] > 1 for key in _keys(results)):
            versioned.append((where, results))
            continue
        for reading in results.readings:
            if reading.status is not Status.WITHDRAWN and not reading.is_void:
                yield where, results.subject, reading
    yield from _routed(versioned)
