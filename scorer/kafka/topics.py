"""The first contact with a broker: reach it, create the topics that are missing, and check the others."""

import logging
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource, ResourceType  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewTopic

from scorer.kafka.settings import DEFAULT_PARTITIONS, DEFAULT_TRAINING_DAYS, BrokerError, Kafka
from scorer.kafka.workarounds import EMBEDDED, Workarounds

MAX_MODEL_BYTES = 32 << 20
_PATIENCE_SECONDS = 10
_DAY_MS = 86_400_000

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Cluster:
    """What `connect` found on the broker."""

    id: str
    partitions: dict[str, int]  # of each of the deployment's topics

    @property
    def embedded(self) -> bool:
        """Whether this is librdkafka's test cluster, which keeps only about 5 MB a partition."""
        return self.id.startswith("mockCluster")

    @property
    def workarounds(self) -> Workarounds:
        return EMBEDDED if self.embedded else Workarounds()


def topic_configs(kafka: Kafka) -> dict[str, dict[str, str]]:
    kept = {"cleanup.policy": "delete", "retention.ms": str(14 * _DAY_MS), "retention.bytes": "-1"}
    by_model = {"cleanup.policy": "compact", "max.message.bytes": str(MAX_MODEL_BYTES)}
    return {
        # The broker's clock stamps each arrival, because a sender's clock may be wrong.
        kafka.events: kept | {"message.timestamp.type": "LogAppendTime"},
        kafka.risk: kept,
        kafka.rejects: kept,
        kafka.coefficients: by_model,
        kafka.patients: by_model,
        # Only closed segments are compacted, so they are kept short: recovery reads all that is left.
        kafka.changelog: {"cleanup.policy": "compact", "segment.bytes": str(64 << 20)},
        kafka.training: {
            "cleanup.policy": "compact,delete",
            "retention.ms": str(DEFAULT_TRAINING_DAYS * _DAY_MS),
        },
    }


def partitions_of(topic: str, kafka: Kafka, usual: int) -> int:
    return 1 if topic in (kafka.coefficients, kafka.patients) else usual


def connect(kafka: Kafka, partitions: int = DEFAULT_PARTITIONS, replication: int | None = None) -> Cluster:
    """Make sure that the topics exist. Raises `BrokerError` with the cause if the broker is of no use."""
    errors: list[KafkaError] = []
    config: dict[str, Any] = kafka.client_config() | {"error_cb": errors.append}
    try:
        admin = AdminClient(config)
    except KafkaException as error:
        raise BrokerError(f"the Kafka settings are unusable: {error.args[0].str()}") from None
    metadata = _metadata(admin, kafka, errors)
    names = topic_configs(kafka)
    if Cluster(metadata.cluster_id or "", {}).workarounds.creates_topics_on_request:
        asker = Producer(kafka.client_config())
        for name in names.keys() - metadata.topics.keys():
            asker.list_topics(name, timeout=_PATIENCE_SECONDS)
    else:
        declare(admin, kafka, metadata, partitions, replication)
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while missing := [name for name in names if not _partitions(metadata, name)]:
        if time.monotonic() > deadline:
            raise BrokerError(f"topic {missing[0]} does not exist, or this user may not see it")
        time.sleep(0.05)
        metadata = _metadata(admin, kafka, errors)
    return Cluster(metadata.cluster_id or "", {name: _partitions(metadata, name) for name in names})


def _partitions(metadata: Any, name: str) -> int:
    return len(metadata.topics[name].partitions) if name in metadata.topics else 0


def _metadata(admin: AdminClient, kafka: Kafka, errors: list[KafkaError]) -> Any:
    deadline, timeout = time.monotonic() + _PATIENCE_SECONDS, 1.0
    while (left := deadline - time.monotonic()) > 0:
        with suppress(KafkaException):
            return admin.list_topics(timeout=min(timeout, left))
        admin.poll(0)
        timeout *= 2
        if any(error.code() in (KafkaError._AUTHENTICATION, KafkaError._SSL) for error in errors):
            break
    causes = [error.str() for error in errors if error.code() != KafkaError._ALL_BROKERS_DOWN]
    cause = " ".join(causes[-1].split()) if causes else f"no answer in {_PATIENCE_SECONDS} s"
    raise BrokerError(f"cannot reach the broker at {kafka.address}: {cause}")


def declare(
    admin: AdminClient, kafka: Kafka, metadata: Any, partitions: int, replication: int | None
) -> None:
    """Create the missing topics, and refuse existing ones whose clean-up would lose data."""
    replication = replication or min(3, len(metadata.brokers))
    partitions = _partitions(metadata, kafka.events) or partitions
    configs = topic_configs(kafka)
    missing = [
        NewTopic(
            name,
            num_partitions=partitions_of(name, kafka, partitions),
            replication_factor=replication,
            config=config | {"min.insync.replicas": str(max(1, replication - 1))},
        )
        for name, config in configs.items()
        if name not in metadata.topics
    ]
    created = admin.create_topics(missing, request_timeout=_PATIENCE_SECONDS) if missing else {}
    for name, outcome in created.items():
        try:
            outcome.result()
        except KafkaException as error:
            if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise BrokerError(f"cannot create topic {name}: {error.args[0].str()}") from None

    existing = [ConfigResource(ResourceType.TOPIC, name) for name in configs if name in metadata.topics]
    described = admin.describe_configs(existing, request_timeout=_PATIENCE_SECONDS) if existing else {}
    for topic, outcome in described.items():
        try:
            policy = outcome.result()["cleanup.policy"].value
        except KafkaException as error:
            log.warning("cannot check the settings of topic %s: %s", topic.name, error.args[0].str())
            continue
        needed = configs[topic.name]["cleanup.policy"]
        if set(policy.replace(" ", "").split(",")) != set(needed.split(",")):
            raise BrokerError(f"topic {topic.name} has cleanup.policy={policy}, but needs {needed}")


def limit_training(kafka: Kafka, days: int | None) -> None:
    """Set the training topic's retention. Without `days`, only shorten one that is above the default."""
    admin, wanted_ms = AdminClient(kafka.client_config()), (days or DEFAULT_TRAINING_DAYS) * _DAY_MS
    topic = ConfigResource(ResourceType.TOPIC, kafka.training)
    try:
        (described,) = admin.describe_configs([topic], request_timeout=_PATIENCE_SECONDS).values()
        kept_ms = int(described.result()["retention.ms"].value)
        if kept_ms == wanted_ms or (days is None and 0 <= kept_ms < wanted_ms):
            return
        topic.add_incremental_config(
            ConfigEntry("retention.ms", str(wanted_ms), incremental_operation=AlterConfigOpType.SET)
        )
        (altered,) = admin.incremental_alter_configs([topic], request_timeout=_PATIENCE_SECONDS).values()
        altered.result()
        log.warning("changed retention.ms of topic %s from %d to %d", kafka.training, kept_ms, wanted_ms)
    except KafkaException as error:
        log.warning(
            "cannot set retention.ms=%d on topic %s: %s", wanted_ms, kafka.training, error.args[0].str()
        )
