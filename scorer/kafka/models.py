"""The compacted coefficients topic: every model that has scored a row, and notes on which should serve."""

import threading

from confluent_kafka import KafkaError, Producer

from coefficients.model.file import from_json, patient_list, to_json, with_patient_list
from coefficients.model.model import Model
from scorer.kafka.producer import producer_config
from scorer.kafka.reader import TopicReader
from scorer.kafka.settings import BrokerError, Kafka
from scorer.kafka.topics import MAX_MODEL_BYTES

MODEL_KEY = "model/"
_PATIENCE_SECONDS = 30


class ModelArchive:
    """Its methods wait for the broker, and may be called from any thread."""

    def __init__(self, kafka: Kafka) -> None:
        self.records: dict[str, bytes] = {}  # the newest value of each key, as of the last `refresh`
        self._kafka = kafka
        self._reader = TopicReader(kafka, kafka.coefficients)
        # Writing a key twice is harmless, and idempotence would cost half a second at start-up.
        overrides = {"enable.idempotence": False, "max.in.flight": 1, "message.max.bytes": MAX_MODEL_BYTES}
        self._producer = Producer(producer_config(kafka) | overrides)
        self._lock = threading.RLock()

    def refresh(self) -> None:
        with self._lock:
            for records in self._reader.catch_up():
                for record in records:
                    key = (record.key() or b"").decode(errors="replace")
                    if (value := record.value()) is None:
                        self.records.pop(key, None)
                    else:
                        self.records[key] = value

    def write(self, key: str, value: bytes | None) -> None:
        """Return once the broker has the record. None deletes the key."""
        self._write(self._kafka.coefficients, key, value)

    def _write(self, topic: str, key: str, value: bytes | None) -> None:
        outcomes: list[KafkaError | None] = []
        with self._lock:
            self._producer.produce(
                topic, value, key.encode(), on_delivery=lambda error, _: outcomes.append(error)
            )
            if self._producer.flush(_PATIENCE_SECONDS):
                self._producer.purge()
                self._producer.flush(0)
            if outcomes != [None]:
                cause = outcomes[0].str() if outcomes and outcomes[0] else "no answer"
                raise BrokerError(f"cannot write to {topic}: {cause}")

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
            self._write(self._kafka.patients, model.version, listed)

    def with_patients(self, model: Model) -> Model:
        """The model with its patient list, if the broker has one."""
        with TopicReader(self._kafka, self._kafka.patients, cluster=self._reader.cluster) as reader:
            for records in reader.catch_up():
                for record in records:
                    if record.key() == model.version.encode():
                        model = with_patient_list(model, record.value() or b"")
        return model

    def close(self) -> None:
        with self._lock:
            self._reader.close()
