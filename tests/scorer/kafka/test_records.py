"""Whatever a producer can put on a topic is read, in bounded pieces."""

import random
import struct
import tracemalloc
from contextlib import closing

import pytest
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.util import calc_crc32c
from confluent_kafka import Producer

from scorer.kafka.aiokafka_private import PartitionRecords
from scorer.kafka.client import Client, RecordsLost
from scorer.kafka.producer import RecordWriter
from scorer.kafka.reader import TopicReader
from scorer.kafka.settings import Kafka
from tests.support.kafka import add_partitions, create_again, odd_records, producer_config
from tests.support.waiting import until


def values(reader):
    return [record.value for records in reader.catch_up() for record in records]


def batch(offset, texts, producer=-1, control=False):
    builder = DefaultRecordBatchBuilder(2, 0, producer >= 0, producer, 0, 0, 1 << 20)
    for at, text in enumerate(texts):
        builder.append(at, 1, None, text, [])
    raw = builder.build()
    raw[22] |= 0x20 * control
    struct.pack_into(">q", raw, 0, offset)
    struct.pack_into(">I", raw, 17, calc_crc32c(bytes(raw[21:])))
    return bytes(raw)


@pytest.mark.parametrize("seed", range(20))
def test_only_committed_records_are_taken_from_any_offset_in_any_pieces(seed):
    chance, data, offset = random.Random(seed), b"", 0
    aborted, visible, open_ones = [], [], {}
    while offset < 60 or open_ones:
        producer = chance.choice([-1, 1, 2])
        if producer in open_ones and chance.random() < 0.4:
            offsets = open_ones.pop(producer)
            if chance.random() < 0.5:
                aborted.append((producer, offsets[0]))
            else:
                visible += offsets
            data, offset = data + batch(offset, [b"end"], producer, control=True), offset + 1
        elif offset < 60:
            offsets = list(range(offset, offset + chance.randint(1, 4)))
            (visible if producer < 0 else open_ones.setdefault(producer, [])).extend(offsets)
            data, offset = data + batch(offset, [b"%d" % at for at in offsets], producer), offsets[-1] + 1
    start, found = chance.randrange(3), []
    unread = PartitionRecords(data + batch(offset, [b"cut short"])[:-3], aborted, start)
    while not unread.exhausted:
        found += [int(record.value) for record in unread.take(chance.randint(1, 5))]
        assert all(at in found for at in visible if start <= at < unread.next_fetch_offset)
    assert found == sorted(at for at in visible if at >= start)
    assert unread.next_fetch_offset == offset


def test_no_record_stops_a_reader(kafka):
    sent = odd_records(kafka, kafka.risk, b"odd")
    with TopicReader(kafka, kafka.risk) as reader:
        assert values(reader) == sent


def test_compressed_records_are_unpacked_a_few_at_a_time(kafka):
    with closing(RecordWriter(kafka, kafka.risk)) as writer:
        writer.write([("A", b" " * 900_000), (" " * 900_000, b"")] * 50)
    tracemalloc.start()
    with TopicReader(kafka, kafka.risk) as reader:
        assert sum(map(len, reader.catch_up())) == 100
    assert tracemalloc.get_traced_memory()[1] < 15e6
    tracemalloc.stop()


def test_a_reader_sees_only_committed_transactions(apache_kafka):
    kafka = apache_kafka
    producer = Producer(
        producer_config(kafka) | {"transactional.id": kafka.prefix, "message.timeout.ms": 30_000}
    )
    producer.init_transactions()
    for value, end in ((b"1", producer.abort_transaction), (b"2", producer.commit_transaction), (b"3", None)):
        producer.begin_transaction()
        producer.produce(kafka.risk, value, partition=0)
        producer.flush()
        if end:
            end()
    with TopicReader(kafka, kafka.risk) as reader, closing(Client(kafka)) as client:
        assert values(reader) == [b"2"]
        assert client.offsets(kafka.risk, 30, past_open_transactions=True)[0].stop == 5
        producer.commit_transaction()
        assert until(lambda: values(reader)) == [b"3"]


def test_a_reader_follows_new_partitions_and_notices_a_new_topic(apache_kafka):
    kafka = apache_kafka
    with TopicReader(kafka, kafka.risk) as reader:
        assert reader.poll() == []
        add_partitions(kafka, kafka.risk, 6)
        producer = Producer(producer_config(kafka))
        producer.produce(kafka.risk, b"new", partition=5)
        producer.flush()
        assert [record.value for record in until(reader.poll)] == [b"new"]
        create_again(kafka, kafka.risk)
        with pytest.raises(RecordsLost):
            until(reader.poll)


def test_a_batch_that_cannot_be_parsed_is_one_unreadable_record():
    raw = bytearray(batch(0, [b"a", b"b"]))
    raw[61] = 0x7E  # the first record's length
    struct.pack_into(">I", raw, 17, calc_crc32c(bytes(raw[21:])))
    taken = PartitionRecords(bytes(raw) + batch(2, [b"c"]), None, 0).take(10)
    assert [(each.offset, each.value) for each in taken] == [
        (1, b"a record batch that cannot be parsed"),
        (2, b"c"),
    ]


def test_a_write_whose_answer_is_lost_is_stored_once(apache_kafka, monkeypatch):
    ask, lost = Client._ask, []

    async def losing_one_answer(client, address, request):
        answer = await ask(client, address, request)
        if isinstance(request, ProduceRequest) and not lost:
            lost.append(answer)
            raise ConnectionResetError
        return answer

    monkeypatch.setattr(Client, "_ask", losing_one_answer)
    with closing(RecordWriter(apache_kafka, apache_kafka.risk)) as writer:
        writer.write([("A", b"1"), ("A", b"2")])
        writer.write([("A", b"3")])
    with TopicReader(apache_kafka, apache_kafka.risk) as reader:
        assert (len(lost), values(reader)) == (1, [b"1", b"2", b"3"])


def test_a_broker_that_is_cut_off_from_its_peers_does_not_name_the_leader():
    def answer(epoch, leader, topic_id=1):
        return {"id_high": topic_id, "partitions": [{"partition": 0, "epoch": epoch, "leader": leader}]}

    with closing(Client(Kafka("unused:1"))) as client:
        views = [answer(4, 1), answer(5, 2), answer(4, 1), answer(0, 3, topic_id=2)]
        assert [client._with_newest_leaders(view).leaders[0] for view in views] == [1, 2, 2, 3]
