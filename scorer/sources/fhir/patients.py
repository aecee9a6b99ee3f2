"""An export's patients, told apart as the gateway tells them, but under their own identifiers."""

from functools import cache

from scorer.interop.messages import Subject
from scorer.interop.patient_index import Ambiguous, Patient, Registry
from scorer.interop.store import Store


class Patients:
    def __init__(self, store: Store) -> None:
        self._registry = Registry(store)
        self.by_pseudonym: dict[str, Patient] = {}
        self.find = cache(self._find)  # for use once all have been entered

    def enter(self, *subjects: Subject) -> Patient:
        """The one patient that these are. The first to have been named by an identifier keeps it."""
        registry, known = self._registry, self.by_pseudonym
        found = [name for one in subjects for name in sorted(registry.find(one), key=lambda at: known[at].id)]
        heir, *others = dict.fromkeys(found or [registry.record(subjects[0], None, 0)])
        patient = known.setdefault(heir, Patient(""))
        for name in others:
            patient.inherit(known.pop(name))
            registry.remove(name, heir)
        for subject in subjects:
            registry.record(subject, heir, 0)
            patient.id = patient.id or next((one.value for one in subject.patient), "")
        return patient

    def _find(self, subject: Subject) -> Patient | None:
        found = self._registry.find(subject)
        if len(found) > 1:
            raise Ambiguous
        return self.by_pseudonym[found[0]] if found else None
