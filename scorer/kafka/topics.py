"""The first contact with a broker: reach it, create the topics that are missing, and check the others."""

import logging
import time
from contextlib import closing
from dataclasses import dataclass

from scorer.kafka.client import Client, Metadata
from scorer.kafka.settings import DEFAULT_PARTITIONS, DEFAULT_TRAINING_DAYS, BrokerError, Kafka
from scorer.kafka.workarounds import EMBEDDED, Workarounds

MAX_MODEL_BYTES = 32 << 20
COMPACTION_DAYS = 7
_PATIENCE_SECONDS = 10
_DAY_MS = 86_400_000
_REQUIRED_SETTINGS = {"cleanup.policy", "message.timestamp.type"}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Cluster:
    """What `connect` found on the broker."""

    id: str
    partitions: dict[str, int]  # of each of the deployment's topics
    events_id: str | None = None  # the events topic's id, which is new if the topic is created again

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
    # Kafka compacts a quiet topic only if it must, and would keep an erased patient for ever.
    erasable = {"max.compaction.lag.ms": str(COMPACTION_DAYS * _DAY_MS)}
    return {
        # The broker's clock stamps each arrival, because a sender's clock may be wrong.
        kafka.events: kept | {"message.timestamp.type": "LogAppendTime"},
        kafka.risk: kept,
        kafka.rejects: kept,
        kafka.coefficients: by_model,
        kafka.patients: by_model | erasable,
        # Only closed segments are compacted, so they are kept short: recovery reads all that is left.
        kafka.changelog: {"cleanup.policy": "compact", "segment.bytes": str(64 << 20)} | erasable,
        kafka.training: {
            "cleanup.policy": "compact,delete",
            "retention.ms": str(DEFAULT_TRAINING_DAYS * _DAY_MS),
            **erasable,
        },
    }


def partitions_of(topic: str, kafka: Kafka, usual: int) -> int:
    return 1 if topic in (kafka.coefficients, kafka.patients) else usual


def connect(kafka: Kafka, partitions: int = DEFAULT_PARTITIONS, replication: int | None = None) -> Cluster:
    """Make sure that the topics exist. Raises `BrokerError` with the cause if the broker is of no use."""
    names = list(topic_configs(kafka))
    with closing(Client(kafka)) as client:
        metadata = _metadata(client, kafka)
        on_request = Cluster(metadata.cluster_id, {}).workarounds.creates_topics_on_request
        if not on_request:
            declare(client, kafka, metadata, partitions, replication)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while missing := [name for name in names if name not in metadata.topics]:
            if time.monotonic() > deadline:
                raise BrokerError(f"topic {missing[0]} does not exist")
            time.sleep(0.05)
            metadata = _metadata(client, kafka, create=on_request)
    counts = {name: len(metadata.topics[name].leaders) for name in names}
    return Cluster(metadata.cluster_id, counts, metadata.topics[kafka.events].id)


def _metadata(client: Client, kafka: Kafka, create: bool = False) -> Metadata:
    try:
        return client.metadata(list(topic_configs(kafka)), _PATIENCE_SECONDS, create)
    except BrokerError as error:
        raise BrokerError(f"cannot reach the broker at {kafka.address}: {error}") from None


def declare(
    client: Client, kafka: Kafka, metadata: Metadata, partitions: int, replication: int | None
) -> None:
    """Create the missing topics, and refuse existing ones whose settings would lose or misjudge data."""
    replication = replication or min(3, len(metadata.brokers))
    if events := metadata.topics.get(kafka.events):
        partitions = len(events.leaders)
    for name, config in topic_configs(kafka).items():
        if name in metadata.topics:
            _check_settings(client, name, config)
            continue
        config = config | {"min.insync.replicas": str(max(1, replication - 1))}
        try:
            count = partitions_of(name, kafka, partitions)
            client.create_topic(name, count, replication, config, _PATIENCE_SECONDS)
        except BrokerError as error:
            raise BrokerError(f"cannot create topic {name}: {error}") from None


def _check_settings(client: Client, name: str, wanted: dict[str, str]) -> None:
    try:
        found = client.topic_config(name, _PATIENCE_SECONDS)
    except BrokerError as error:
        log.warning("cannot check the settings of topic %s: %s", name, error)
        return
    for setting in _REQUIRED_SETTINGS & wanted.keys() & found.keys():
        if set(found[setting].replace(" ", "").split(",")) != set(wanted[setting].split(",")):
            raise BrokerError(f"topic {name} has {setting}={found[setting]}, but needs {wanted[setting]}")


def limit_training(kafka: Kafka, days: int | None) -> None:
    """Set the training topic's retention. Without `days`, only shorten one that is above the default."""
    wanted_ms = (days or DEFAULT_TRAINING_DAYS) * _DAY_MS
    try:
        with closing(Client(kafka)) as client:
            kept_ms = int(client.topic_config(kafka.training, _PATIENCE_SECONDS)["retention.ms"])
            if kept_ms == wanted_ms or (days is None and 0 <= kept_ms < wanted_ms):
                return
            client.set_topic_config(kafka.training, "retention.ms", str(wanted_ms), _PATIENCE_SECONDS)
        log.warning("changed retention.ms of topic %s from %d to %d", kafka.training, kept_ms, wanted_ms)
    except BrokerError as error:
        log.warning("cannot set retention.ms=%d on topic %s: %s", wanted_ms, kafka.training, error)


def limit_compaction_lag(kafka: Kafka) -> None:
    """Give topics that 0.1.0 created the time within which the broker must drop deleted records."""
    name = "max.compaction.lag.ms"
    with closing(Client(kafka)) as client:
        for topic, config in topic_configs(kafka).items():
            if name in config and int(client.topic_config(topic, _PATIENCE_SECONDS)[name]) > int(
                config[name]
            ):
                client.set_topic_config(topic, name, config[name], _PATIENCE_SECONDS)
