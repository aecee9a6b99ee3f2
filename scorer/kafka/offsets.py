"""Where a topic's partitions begin and end, and how far the workers have scored them."""

from collections.abc import Collection, Mapping
from contextlib import suppress

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, Consumer, KafkaException, TopicPartition

from scorer.kafka.settings import TIMEOUT_SECONDS, BrokerError, Kafka


def offset_ranges(
    consumer: Consumer, topic: str, partitions: Collection[int], timeout: float
) -> dict[int, range]:
    """The offsets that the broker holds, by partition."""

    def ask(edge: int) -> dict[int, int]:
        # Kafka reads these two values as "earliest" and "latest". One request covers all partitions.
        answers = consumer.offsets_for_times([TopicPartition(topic, at, edge) for at in partitions], timeout)
        if error := next((answer.error for answer in answers if answer.error), None):
            raise KafkaException(error)
        return {answer.partition: answer.offset for answer in answers}

    try:
        firsts, ends = ask(OFFSET_BEGINNING), ask(OFFSET_END)
    except KafkaException as error:
        raise BrokerError(f"cannot read {topic}: {error.args[0].str()}") from None
    return {at: range(firsts[at], ends[at]) for at in partitions}


class TopicOffsets:
    """Asks the broker about one topic's offsets. It never joins the workers' group."""

    def __init__(self, kafka: Kafka, topic: str, partitions: int) -> None:
        # Under `read_committed`, a partition would seem to end at an open transaction.
        config = kafka.consumer_config(kafka.group) | {"isolation.level": "read_uncommitted"}
        self._consumer, self._topic, self._partitions = Consumer(config), topic, range(partitions)

    def ranges(self, timeout: float = TIMEOUT_SECONDS) -> dict[int, range]:
        return offset_ranges(self._consumer, self._topic, self._partitions, timeout)

    def ends(self) -> dict[int, int]:
        return {partition: held.stop for partition, held in self.ranges().items()}

    def committed(self) -> dict[int, int]:
        """The first offset not yet scored, by partition. Workers commit only after they publish the rows."""
        asked = [TopicPartition(self._topic, at) for at in self._partitions]
        try:
            return {at.partition: max(0, at.offset) for at in self._consumer.committed(asked, timeout=2)}
        except KafkaException as error:
            raise BrokerError(f"cannot read the workers' offsets: {error.args[0].str()}") from None

    def scored_up_to(self, ends: Mapping[int, int]) -> bool:
        """Whether the workers have committed these offsets. False while the broker does not answer."""
        with suppress(BrokerError):
            committed = self.committed()
            return all(committed[partition] >= end for partition, end in ends.items())
        return not ends

    def close(self) -> None:
        self._consumer.close()
