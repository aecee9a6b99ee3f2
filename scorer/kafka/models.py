"""The compacted coefficients topic: every model that has scored a row, and notes on which should serve."""

import threading
from contextlib import closing

from coefficients.model.file import from_json, patient_list, to_json, with_patient_list
from coefficients.model.model import Model
from scorer.kafka.storage import Storage, compacted
from scorer.store.store import MODEL_KEY


class ModelArchive:
    """Stores and finds models. Its methods block, and may be called from any thread."""

    def __init__(self, storage: Storage) -> None:
        self.records: dict[str, bytes] = {}  # the newest value of each key, as of the last `refresh`
        self._storage, self._topic = storage, compacted(storage, "coefficients")
        self._lock = threading.RLock()

    def refresh(self) -> None:
        with self._lock:
            self.records = self._topic.latest_values()

    def write(self, key: str, value: bytes | None) -> None:
        """Return once the record is stored. None deletes the key."""
        with self._lock:
            self._topic.write([(key, value)])

    def put(self, model: Model) -> None:
        with self._lock:
            self.refresh()
            if (key := MODEL_KEY + model.version) not in self.records:
                self.write(key, value := to_json(model))
                self.records[key] = value

    def get(self, version: str) -> Model:
        """Raises KeyError if the topic has no such model."""
        with self._lock:
            if MODEL_KEY + version not in self.records:
                self.refresh()
            return from_json(self.records[MODEL_KEY + version])

    def put_patients(self, model: Model) -> None:
        """Its patient list goes to a topic of its own, which is protected as patient data."""
        if listed := patient_list(model):
            with closing(compacted(self._storage, "patients")) as lists:
                lists.write([(model.version, listed)])

    def with_patients(self, model: Model) -> Model:
        """The model with its patient list, if one is stored."""
        with closing(compacted(self._storage, "patients")) as lists:
            listed = lists.latest_values().get(model.version)
        return model if listed is None else with_patient_list(model, listed)

    def close(self) -> None:
        with self._lock:
            self._topic.close()
