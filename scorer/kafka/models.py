"""The compacted coefficients topic: every model that has scored a row, and notes on which should serve."""

import threading

from confluent_kafka import KafkaError, Producer

from coefficients.model import Model
from coefficients.model_file import from_json, to_json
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
        self._topic = kafka.coefficients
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
        outcomes: list[KafkaError | None] = []
        with self._lock:
            self._producer.produce(
                self._topic, value, key.encode(), on_delivery=lambda error, _: outcomes.append(error)
            )
            if self._producer.flush(_PATIENCE_SECONDS):
                self._producer.purge()
                self._producer.flush(0)
            if outcomes != [None]:
                cause = outcomes[0].str() if outcomes and outcomes[0] else "no answer"
                raise BrokerError(f"cannot write to {self._topic}: {cause}")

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

    def close(self) -> None:
        with self._lock:
            self._reader.close()
