"""Finds one patient in the gateway's state, and removes all that it holds of them."""

from collections.abc import Collection

import orjson

from scorer.errors import UnusableInput
from scorer.interop.patient_index import TEST, VISIT, PatientIndex, PatientRecord
from scorer.interop.store import GatewayState


def _with_number(store: GatewayState, number: str, authority: str | None) -> PatientRecord:
    """A real patient comes before a test patient with the same number."""
    query = "select patient, authority from identifiers where value = ? and authority != ?"
    for digest in (store.digest(number), store.digest(TEST, number)):
        rows = store.execute(query, (digest, VISIT)).fetchall()
        rows = [row for row in rows if authority is None or row[1] == authority.casefold()]
        if len({patient for patient, _ in rows}) > 1:
            issuers = ", ".join(sorted({repr(issuer) for _, issuer in rows}))
            raise UnusableInput(f"several patients have this number: choose with --authority ({issuers})")
        if rows:
            return PatientIndex(store).get(rows[0][0])
    raise UnusableInput(
        "the gateway knows no patient with this number. It forgets a patient 190 days after the last "
        "message: name the stays by their ids instead"
    )


def find_patients(
    store: GatewayState, stay_ids: Collection[str], number: str | None, authority: str | None
) -> list[PatientRecord]:
    """The patient with this number, or else those with these stays."""
    if number:
        return [_with_number(store, number.strip(), authority)]
    query = "select id from patients where instr(cast(record as text), ?)"
    names = {name for stay_id in stay_ids for name in store.column(query, stay_id)}
    patients = map(PatientIndex(store).get, sorted(names))
    return [patient for patient in patients if not set(patient.stay_ids).isdisjoint(stay_ids)]


def erase(store: GatewayState, patient_ids: Collection[str], stay_ids: Collection[str]) -> list[str]:
    """Returns the stays that are erased: these, and the patients' own. A gateway may be running meanwhile."""
    stays = set(stay_ids)
    with store.transaction():
        index = PatientIndex(store)
        for patient_id in patient_ids:
            stays.update(index.get(patient_id).stay_ids)
            rows = "select rowid, id from readings where patient = ?"
            store.execute(f"delete from aliases where (row, id) in ({rows})", (patient_id,))
            store.execute("delete from readings where patient = ?", (patient_id,))
            index.forget(patient_id)
        for row, messages in store.execute("select rowid, messages from outbox").fetchall():
            kept = [line for line in messages.splitlines() if orjson.loads(line)["stay_id"] not in stays]
            store.execute("delete from outbox where rowid = ?", (row,))
            if kept:
                store.execute("insert into outbox (rowid, messages) values (?, ?)", (row, b"\n".join(kept)))
        store.set_fact("erasures", (store.fact("erasures") or 0) + 1)
    return sorted(stays)
