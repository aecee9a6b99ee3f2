"""librdkafka's in-process cluster: the real protocol on loopback, for demos, replays and tests.

This is the only file that calls librdkafka's mock interface, which may change in any release.
"""

import ctypes
import time
from contextlib import AbstractContextManager
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_void_p
from functools import cache
from typing import Any

import confluent_kafka

from scorer.kafka.settings import DEFAULT_PREFIX, BrokerError, Kafka
from scorer.kafka.topics import partitions_of, topic_configs

# confluent-kafka can start the cluster, but not shape its topics or shorten its 3 s wait for a group.
_SIGNATURES: dict[str, tuple[Any, list[Any]]] = {
    "conf_new": (c_void_p, []),
    "conf_set": (c_int, [c_void_p, c_char_p, c_char_p, c_char_p, c_size_t]),
    "new": (c_void_p, [c_int, c_void_p, c_char_p, c_size_t]),
    "destroy": (None, [c_void_p]),
    "mock_cluster_new": (c_void_p, [c_void_p, c_int]),
    "mock_cluster_destroy": (None, [c_void_p]),
    "mock_cluster_bootstraps": (c_char_p, [c_void_p]),
    "mock_group_initial_rebalance_delay_ms": (None, [c_void_p, c_int]),
    "mock_topic_create": (c_int, [c_void_p, c_char_p, c_int, c_int]),
    "mock_partition_delete_records": (c_int, [c_void_p, c_char_p, c_int, c_int64, c_void_p]),
    "mock_broker_set_down": (c_int, [c_void_p, c_int]),
    "mock_broker_set_up": (c_int, [c_void_p, c_int]),
}


@cache
def _librdkafka() -> ctypes.CDLL:
    library = ctypes.CDLL(confluent_kafka.cimpl.__file__)  # it is linked to librdkafka
    for name, (result, arguments) in _SIGNATURES.items():
        function = getattr(library, f"rd_kafka_{name}")
        function.restype, function.argtypes = result, arguments
    return library


def _let_it_idle() -> None:
    """The cluster's thread notices a command a second late if it comes straight after the last."""
    time.sleep(0.005)


class EmbeddedBroker(AbstractContextManager["EmbeddedBroker"]):
    """It lives in memory, compacts nothing, and keeps only the newest 5 MB or so of each partition."""

    def __init__(self, partitions: int = 4, prefix: str = DEFAULT_PREFIX) -> None:
        self._library = library = _librdkafka()
        error = ctypes.create_string_buffer(512)
        config = library.rd_kafka_conf_new()
        library.rd_kafka_conf_set(config, b"log_level", b"0", error, len(error))
        self._client = library.rd_kafka_new(0, config, error, len(error))
        self._cluster = self._client and library.rd_kafka_mock_cluster_new(self._client, 1)
        if not self._cluster:
            raise BrokerError(f"cannot start the embedded broker: {error.value.decode() or 'no free port'}")
        library.rd_kafka_mock_group_initial_rebalance_delay_ms(self._cluster, 50)
        self.address: str = library.rd_kafka_mock_cluster_bootstraps(self._cluster).decode()
        self.kafka = Kafka(self.address, prefix)
        for name in topic_configs(self.kafka):
            self.create_topic(name, partitions_of(name, self.kafka, partitions))

    def create_topic(self, name: str, partitions: int) -> None:
        """Any other topic appears, with 4 partitions, when a producer first asks for it."""
        _let_it_idle()
        self._library.rd_kafka_mock_topic_create(self._cluster, name.encode(), partitions, 1)

    def set_reachable(self, reachable: bool) -> None:
        """Drop every connection and refuse new ones, or take them again. The records stay."""
        library = self._library
        switch = library.rd_kafka_mock_broker_set_up if reachable else library.rd_kafka_mock_broker_set_down
        switch(self._cluster, 1)

    def delete_records(self, topic: str, partition: int, before: int) -> None:
        """Delete the records before an offset, as retention would."""
        delete = self._library.rd_kafka_mock_partition_delete_records
        if delete(self._cluster, topic.encode(), partition, before, ctypes.byref(c_int64())):
            raise BrokerError(f"cannot delete records of {topic}")

    def close(self) -> None:
        if self._cluster:
            _let_it_idle()
            self._library.rd_kafka_mock_cluster_destroy(self._cluster)
            self._library.rd_kafka_destroy(self._client)
            self._cluster = None

    def __exit__(self, *exception: object) -> None:
        self.close()
