"""Applies an export's updates and deletions, with the code that applies them in the gateway."""

import pickle
from array import array
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from itertools import islice
from tempfile import SpooledTemporaryFile

import numpy as np

from scorer.interop.messages import Reading, Results, Status, Subject
from scorer.interop.patient_index import PatientIndex
from scorer.interop.publication import Publication
from scorer.interop.results import ResultRouter
from scorer.interop.store import scratch_state

_AT_ONCE = 2000
_BYTES_IN_MEMORY = 50_000_000

Version = tuple[str, Results]
Standing = tuple[str, Subject, Reading]  # with where it stood in the files


def _keys(results: Results) -> set[Hashable]:
    """All by which one report can be taken for a version of another."""
    names = {results.restates, *results.aliases, *(one.order for one in results.readings)} - {""}
    names.update(name for name, _ in results.ended)
    return {*names, *((results.subject.patient, one.code, one.time) for one in results.readings)}


def _with_repeats(versions: Iterable[Version]) -> Iterator[tuple[Version, bool]]:
    """Each report, and whether another shares a key with it. They wait on disk until all are read."""
    hashes, batches, unread = array("q"), 0, iter(versions)
    with SpooledTemporaryFile(_BYTES_IN_MEMORY) as file:
        while batch := list(islice(unread, _AT_ONCE)):
            keys = [list(map(hash, _keys(results))) for _, results in batch]
            hashes.extend(key for own in keys for key in own)
            pickle.dump((batch, keys), file)
            batches += 1
        (ordered := np.frombuffer(hashes, np.int64)).sort()
        repeated = set(ordered[1:][ordered[1:] == ordered[:-1]].tolist())
        file.seek(0)
        for _ in range(batches):
            for version, own in zip(*pickle.load(file), strict=True):
                yield version, not repeated.isdisjoint(own)


def standing_readings(versions: Iterable[Version]) -> Iterator[Standing]:
    """Most resources have one version, and stand without the cost of being routed."""
    with scratch_state() as store:
        router = ResultRouter(store, PatientIndex(store), Publication(store), Counter())
        origins: dict[tuple[str, str, str], tuple[str, Subject]] = {}
        for (where, results), has_others in _with_repeats(versions):
            if has_others:
                owner = repr((results.subject.patient or results.subject.visit, results.subject.test))
                router.file(results, owner, 0)
                for one in results.readings:
                    origins[owner, one.order and store.digest(one.order), one.code] = where, results.subject
                continue
            for reading in results.readings:
                if reading.status is not Status.WITHDRAWN and not reading.is_void:
                    yield where, results.subject, reading
        for entry in router.stored.standing():
            where, subject = origins[entry.patient, entry.reading.order, entry.reading.code]
            yield where, subject, entry.reading
