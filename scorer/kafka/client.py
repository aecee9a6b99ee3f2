"""Blocking requests to a Kafka cluster, over aiokafka's connections.

Nothing runs in the background. Each call asks the broker, and tries again until it has an answer or its
time is up. So an answer is always fresh.
"""

import asyncio
import ssl
import threading
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import starmap
from typing import Any, NamedTuple, TypeVar

from aiokafka import errors
from aiokafka.conn import collect_hosts, create_conn
from aiokafka.protocol.admin import CreateTopicsRequest, DescribeConfigsRequest, SaslHandShakeRequest
from aiokafka.protocol.commit import OffsetCommitRequest, OffsetFetchRequest
from aiokafka.protocol.coordination import FindCoordinatorRequest
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.offset import OffsetRequest
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.protocol.transaction import InitProducerIdRequest

from scorer.kafka.aiokafka_private import MetadataRequest, PartitionRecords, SetConfigRequest
from scorer.kafka.settings import TIMEOUT_SECONDS, BrokerError, Kafka

_ATTEMPT_SECONDS = 10  # after which another broker is tried
_METADATA_SECONDS = 1  # how long the partitions and their leaders are taken as known
_FETCH_BYTES, _PARTITION_FETCH_BYTES = 16 << 20, 1 << 20
_EARLIEST, _LATEST = -2, -1
_READ_UNCOMMITTED, _READ_COMMITTED = 0, 1
_TOPIC_RESOURCE = 2
# Kafka's protocol lists these error codes as retriable, and aiokafka does not.
_ALSO_RETRIABLE = {9, 13, 74, 75, 78}

T = TypeVar("T")
Address = tuple[str, int]


class NoAnswer(BrokerError):
    """The broker gave no usable answer in time. The message is the last cause."""


class Refused(BrokerError):
    """The broker refused a request, and would refuse it again. The message is its reason."""


class RecordsLost(BrokerError):
    """The broker deleted records before they were read."""


class TopicMetadata(NamedTuple):
    id: str | None  # new whenever the topic is created; None before Kafka 2.8
    leaders: dict[int, int]  # the broker of each partition


class Metadata(NamedTuple):
    cluster_id: str
    brokers: dict[int, Address]
    controller: int
    topics: dict[str, TopicMetadata]  # those that exist, of the ones asked for


class Committed(NamedTuple):
    """What a consumer group last committed for a partition."""

    offset: int
    metadata: str


def is_retriable(error: errors.KafkaError) -> bool:
    timed_out = isinstance(error, errors.KafkaTimeoutError)
    return error.retriable or timed_out or getattr(error, "errno", None) in _ALSO_RETRIABLE


def _check(code: int, message: str | None = None) -> None:
    if code:
        known = errors.for_code(code)
        error = known(*filter(None, [message])) if known.errno == code else errors.KafkaError(f"error {code}")
        error.errno = code
        raise error


def _describe(error: BaseException) -> str:
    if isinstance(error, TimeoutError):
        return "no answer"
    if isinstance(error, ConnectionRefusedError):
        return "the connection was refused"
    if isinstance(error, errors.KafkaConnectionError) and isinstance(error.__cause__, ssl.SSLError):
        error = error.__cause__
    return " ".join(str(error).split())


def _in_event_loop() -> bool:
    with suppress(RuntimeError):
        return asyncio.get_running_loop().is_running()
    return False


class Client:
    """Threads may share a client, and then take turns. Its methods raise `NoAnswer` or `Refused`.

    Give its coroutines to `run`. Or await them one at a time on your own event loop, which spares a thread:
    then make no blocking call, and await `disconnect` before that loop ends.
    """

    def __init__(self, kafka: Kafka) -> None:
        self._kafka, self._sign_in = kafka, kafka.security.for_aiokafka()
        self._servers: list[Address] = [(host, port) for host, port, _ in collect_hosts(kafka.address)]
        self._connections: dict[Address, Any] = {}
        self._brokers: dict[int, Address] = {}
        self._topics: dict[str, tuple[float, TopicMetadata]] = {}  # each with the time when it was asked for
        self._epochs: dict[str, dict[int, tuple[int, int]]] = {}  # by topic id and partition, with the leader
        self._questions = 0
        self._coordinators: dict[str, Address] = {}
        self._loop, self._lock = asyncio.new_event_loop(), threading.Lock()

    def metadata(self, topics: Sequence[str], timeout: float, create: bool = False) -> Metadata:
        """With `create`, a broker that allows it creates the missing topics with its own defaults."""
        return self._call(lambda: self._metadata(topics, create), timeout)

    def topic(self, name: str, timeout: float = TIMEOUT_SECONDS) -> TopicMetadata:
        """The answer is at most a second old."""
        return self._known_topic(name) or self._call(lambda: self._topic(name), timeout)

    def offsets(self, topic: str, timeout: float, past_open_transactions: bool = False) -> dict[int, range]:
        """The offsets that each partition holds. By default a partition ends at an open transaction."""
        isolation = _READ_UNCOMMITTED if past_open_transactions else _READ_COMMITTED

        async def edge(partitions: Collection[int], which: int) -> dict[int, int]:
            def request(led: list[int]) -> Any:
                return OffsetRequest(-1, isolation, [(topic, [(partition, which) for partition in led])])

            found = {}
            for partition, error, _, offset in await self._ask_leaders(topic, partitions, request):
                _check(error)
                found[partition] = offset
            return found

        async def ask() -> dict[int, range]:
            partitions = (await self._topic(topic)).leaders
            firsts, ends = await edge(partitions, _EARLIEST), await edge(partitions, _LATEST)
            return {partition: range(firsts[partition], ends[partition]) for partition in partitions}

        return self._call(ask, timeout)

    def fetch(
        self, topic: str, positions: Mapping[int, int], wait: float, timeout: float
    ) -> dict[int, PartitionRecords]:
        """The committed records from these offsets on. Each broker waits up to `wait` seconds for one."""

        def request(led: list[int]) -> Any:
            wanted = [(partition, positions[partition], _PARTITION_FETCH_BYTES) for partition in led]
            return FetchRequest(int(wait * 1000), 1, _FETCH_BYTES, _READ_COMMITTED, [(topic, wanted)])

        async def ask() -> dict[int, PartitionRecords]:
            found = {}
            for partition, error, *rest in await self._ask_leaders(topic, positions, request):
                if error == errors.OffsetOutOfRangeError.errno:
                    raise RecordsLost(f"the broker deleted records of {topic} before they were read")
                _check(error)
                if data := rest[-1]:
                    # Where this list stands depends on the answer's version.
                    aborted = next((field for field in rest if isinstance(field, list)), None)
                    found[partition] = PartitionRecords(data, aborted, positions[partition])
            return found

        return self._call(ask, timeout)

    def produce(self, topic: str, batches: Mapping[int, bytes], timeout: float) -> dict[int, int]:
        return self.run(self.send(topic, batches, timeout))

    async def send(self, topic: str, batches: Mapping[int, bytes], timeout: float) -> dict[int, int]:
        """Store one record batch in each partition, on all replicas. Gives each batch's first offset."""
        stored: dict[int, int] = {}

        def request(led: list[int]) -> Any:
            sent = [(partition, batches[partition]) for partition in led]
            return ProduceRequest(None, -1, _ATTEMPT_SECONDS * 1000, [(topic, sent)])

        async def ask() -> dict[int, int]:
            answers: list[Any] = []
            try:
                await self._ask_leaders(topic, batches.keys() - stored.keys(), request, answers)
            finally:  # what one broker has stored is not sent again because another failed
                stored.update((partition, offset) for partition, error, offset, *_ in answers if not error)
            for _, error, *_ in answers:
                _check(error)
            return stored

        return await self._retry(ask, timeout)

    async def partition_count(self, topic: str, timeout: float) -> int:
        return len((await self._retry(lambda: self._topic(topic), timeout)).leaders)

    async def new_producer_id(self, timeout: float) -> tuple[int, int]:
        """An id and its epoch. Batches that carry them are stored once and in order, however often sent."""

        async def ask() -> tuple[int, int]:
            answer = await self._ask(self._servers[0], InitProducerIdRequest(None, 0))
            _check(answer.error_code)
            return answer.producer_id, answer.producer_epoch

        return await self._retry(ask, timeout)

    def committed(self, group: str, topic: str, timeout: float) -> dict[int, Committed]:
        """For every partition. One without a commit has offset 0."""

        async def ask() -> dict[int, Committed]:
            partitions = list((await self._topic(topic)).leaders)
            answer = await self._ask_coordinator(group, OffsetFetchRequest(group, [(topic, partitions)]))
            _check(getattr(answer, "error_code", 0))
            committed = {}
            for partition, offset, metadata, error in answer.topics[0][1]:
                _check(error)
                committed[partition] = Committed(max(0, offset), metadata or "")
            return committed

        return self._call(ask, timeout)

    def commit(self, group: str, topic: str, partition: int, what: Committed, timeout: float) -> None:
        """For a group that has no members."""

        async def ask() -> None:
            request = OffsetCommitRequest(group, -1, "", -1, [(topic, [(partition, *what)])])
            _check((await self._ask_coordinator(group, request)).topics[0][1][0][1])

        self._call(ask, timeout)

    def create_topic(
        self, name: str, partitions: int, replication: int, config: Mapping[str, str], timeout: float
    ) -> None:
        """It is no error if the topic exists."""

        async def ask() -> None:
            controller = self._brokers.get((await self._metadata([])).controller, self._servers[0])
            topic: Any = (name, partitions, replication, [], list(config.items()))
            answer = await self._ask(controller, CreateTopicsRequest([topic], int(timeout * 1000), False))
            with suppress(errors.TopicAlreadyExistsError):
                _check(*answer.topic_errors[0][1:])

        self._call(ask, timeout)

    def topic_config(self, name: str, timeout: float) -> dict[str, str]:
        async def ask() -> dict[str, str]:
            answer = await self._ask(
                self._servers[0], DescribeConfigsRequest([(_TOPIC_RESOURCE, name, None)])
            )
            error, message, _, _, entries = answer.resources[0]
            _check(error, message)
            return {setting: value for setting, value, *_ in entries}

        return self._call(ask, timeout)

    def set_topic_config(self, name: str, setting: str, value: str, timeout: float) -> None:
        async def ask() -> None:
            answer = await self._ask(
                self._servers[0], SetConfigRequest(_TOPIC_RESOURCE, name, setting, value)
            )
            _check(*answer.resources[0][:2])

        self._call(ask, timeout)

    def close(self) -> None:
        with self._lock:
            if not self._loop.is_closed():
                self._run(self.disconnect())
                self._loop.close()

    def run(self, job: Awaitable[T]) -> T:
        with self._lock:
            return self._run(job)

    def _call(self, ask: Callable[[], Awaitable[T]], timeout: float) -> T:
        return self.run(self._retry(ask, timeout))

    def _run(self, job: Awaitable[T]) -> T:
        if not _in_event_loop():
            return self._loop.run_until_complete(job)
        with ThreadPoolExecutor(1) as thread:  # a thread can run only one event loop at a time
            return thread.submit(self._loop.run_until_complete, job).result()

    async def _retry(self, ask: Callable[[], Awaitable[T]], timeout: float) -> T:
        deadline, pause, cause = time.monotonic() + timeout, 0.0, "no answer"
        while (left := deadline - time.monotonic()) > 0:
            try:
                async with asyncio.timeout(min(left, _ATTEMPT_SECONDS)):
                    return await ask()
            except (OSError, EOFError, errors.KafkaError) as error:
                await self.disconnect()
                if self._is_final(error):
                    raise Refused(_describe(error)) from None
                cause = cause if isinstance(error, TimeoutError) else _describe(error)
            self._servers.append(self._servers.pop(0))
            await asyncio.sleep(min(pause, max(0, deadline - time.monotonic())))
            pause = min(0.5, 2 * pause + 0.02)
        raise NoAnswer(cause)

    def _is_final(self, error: Exception) -> bool:
        if isinstance(error, ssl.SSLError | errors.SaslAuthenticationFailed):
            return not self._brokers  # a broker that accepted us before is starting or stopping
        return isinstance(error, errors.KafkaError) and not is_retriable(error)

    async def disconnect(self) -> None:
        """Forget the connections and the leaders, any of which may be the cause of an error."""
        for connection in self._connections.values():
            connection.close()
        self._connections, self._topics, self._coordinators = {}, {}, {}
        await asyncio.sleep(0)  # the sockets close in the loop's next round

    async def _ask(self, address: Address, request: Any) -> Any:
        if address not in self._connections:
            self._connections[address] = await create_conn(*address, client_id="msofa", **self._sign_in)
        return await self._connections[address].send(request)

    async def _ask_coordinator(self, group: str, request: Any) -> Any:
        if group not in self._coordinators:
            found = await self._ask(self._servers[0], FindCoordinatorRequest(group, 0))
            _check(found.error_code)
            self._coordinators[group] = (found.host, found.port)
        return await self._ask(self._coordinators[group], request)

    async def _ask_leaders(
        self,
        topic: str,
        partitions: Iterable[int],
        request: Callable[[list[int]], Any],
        answers: list[Any] | None = None,
    ) -> list[Any]:
        """Ask each broker once, about the partitions that it leads. Gives an answer for each partition.

        `answers` is filled as they come, so it also has those from before a failure.
        """
        found = [] if answers is None else answers

        async def ask(leader: int, led: list[int]) -> None:
            answer = await self._ask(self._brokers[leader], request(led))
            found.extend(part for _, parts in answer.topics for part in parts)

        leaders, led = (await self._topic(topic)).leaders, defaultdict(list)
        for partition in partitions:
            if (leader := leaders.get(partition)) not in self._brokers:
                raise errors.LeaderNotAvailableError(topic)
            led[leader].append(partition)
        if len(led) == 1:
            await ask(*led.popitem())
        else:
            outcomes = await asyncio.gather(*starmap(ask, led.items()), return_exceptions=True)
            for error in filter(None, outcomes):
                raise error
        return found

    def _known_topic(self, name: str) -> TopicMetadata | None:
        asked_at, known = self._topics.get(name, (0, None))
        return known if time.monotonic() - asked_at < _METADATA_SECONDS else None

    async def _topic(self, name: str) -> TopicMetadata:
        if found := self._known_topic(name) or (await self._metadata([name])).topics.get(name):
            return found
        raise errors.UnknownTopicOrPartitionError(name)

    async def _metadata(self, names: Sequence[str], create: bool = False) -> Metadata:
        asked_at = time.monotonic()
        try:
            answer = (await self._ask(self._servers[0], MetadataRequest(names, create))).to_object()
        except errors.KafkaConnectionError:
            if not (self._brokers or self._kafka.security.username):
                await self._refuse_if_sasl_is_needed()
            raise
        if not answer["brokers"]:  # a broker that is starting
            raise errors.MetadataEmptyBrokerList
        self._brokers = {each["node_id"]: (each["host"], each["port"]) for each in answer["brokers"]}
        # A broker that is cut off from the others goes on giving its last view, so the next question goes to
        # another broker, and the leader of the highest epoch holds.
        self._questions += 1
        live = sorted(self._brokers.values())
        self._servers = list(dict.fromkeys([*live[self._questions % len(live) :], *live, *self._servers]))
        topics = {}
        for topic in answer["topics"]:
            if topic["error_code"] == errors.TopicAuthorizationFailedError.errno:
                raise Refused(f"this user may not see topic {topic['topic']}")
            if topic["partitions"]:
                topics[topic["topic"]] = self._with_newest_leaders(topic)
        self._topics |= {name: (asked_at, topic) for name, topic in topics.items()}
        return Metadata(answer["cluster_id"] or "", self._brokers, answer["controller_id"], topics)

    def _with_newest_leaders(self, topic: dict[str, Any]) -> TopicMetadata:
        halves = [topic.get(half, 0) for half in ("id_high", "id_low")]
        topic_id = b"".join(half.to_bytes(8, signed=True) for half in halves).hex() if any(halves) else None
        newest = self._epochs.setdefault(topic_id, {}) if topic_id else {}
        for each in topic["partitions"]:
            if (epoch := each.get("epoch", -1)) >= newest.get(each["partition"], (epoch,))[0]:
                newest[each["partition"]] = (epoch, each["leader"])
        return TopicMetadata(topic_id, {partition: leader for partition, (_, leader) in newest.items()})

    async def _refuse_if_sasl_is_needed(self) -> None:
        """A SASL port drops any other request without a word, but names its mechanisms if asked."""
        await self.disconnect()
        answer = await self._ask(self._servers[0], SaslHandShakeRequest("PLAIN"))
        if mechanisms := ", ".join(answer.enabled_mechanisms):
            raise Refused(
                f"it needs a SASL sign-in ({mechanisms}): set MSOFA_KAFKA_USERNAME and MSOFA_KAFKA_PASSWORD"
            )
