"""The gateway's producer."""

import time
from collections.abc import Sequence

from scorer.kafka.producer import EventProducer, WorkerProgress
from scorer.kafka.settings import Kafka


class Broker:
    """On the embedded broker it holds back for the workers, but only once there are any.

    Without them the topic is being read by other means, if at all, and waiting would stall every sender.
    """

    def __init__(self, kafka: Kafka) -> None:
        self._kafka, self._producer = kafka, EventProducer(kafka, hold_back=False)
        self.cluster = cluster = self._producer.cluster
        self._workers = WorkerProgress(kafka, cluster.partitions[kafka.events]) if cluster.embedded else None
        self._next_look = 0.0

    def publish(self, stay_ids: Sequence[str], messages: Sequence[bytes], timeout: float) -> None:
        self._producer.publish(stay_ids, messages, timeout)
        if self._workers and time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + 0.5
            if any(self._workers.committed()):
                holding_back = EventProducer(self._kafka)
                self.close()
                self._producer, self._workers = holding_back, None

    def close(self) -> None:
        self._producer.close()
        if self._workers:
            self._workers.close()
