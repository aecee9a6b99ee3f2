"""A partition's log and its owners, without a broker, so that a test decides every batch."""

import json
from collections import namedtuple
from datetime import timedelta

from coefficients.model.file import load_model
from coefficients.model.model import Recalibration
from scorer.kafka.settings import Kafka
from scorer.kafka.topics import Cluster, topic_configs
from scorer.rows.scoring import plan_for
from scorer.worker.batch import BatchScorer
from scorer.worker.checkpoint import next_checkpoint
from scorer.worker.control import Control, ControlHeaders
from scorer.worker.fetching import Fetched
from scorer.worker.metrics import Metrics
from scorer.worker.model_history import ModelHistory
from scorer.worker.partition import Shard
from scorer.worker.recovery import recover
from tests.support.workers import START
from windows.live.stream_state import StreamState

Record = namedtuple("Record", "offset timestamp value headers")
KAFKA = Kafka("unused:1")
CLUSTER = Cluster("cluster", dict.fromkeys(topic_configs(KAFKA), 1))
MARKS = ControlHeaders.of(CLUSTER.id, KAFKA.events)
OLD = load_model()
NEW = OLD.changed(recalibration=Recalibration(intercept=1, slope=1))


class Archive(dict):
    get = dict.__getitem__


ARCHIVE = Archive({model.version: model for model in (OLD, NEW)})


class Log(list):
    def add(self, value, headers=(), hour=0):
        timestamp = int((START + timedelta(hours=hour)).timestamp() * 1000)
        self.append(Record(len(self), timestamp, value, list(headers)))
        return len(self) - 1

    def control(self, kind, hour=0, marks=MARKS, **fields):
        return self.add(
            Control(control=kind, **fields).model_dump_json().encode(), marks.control_headers(0), hour
        )


class Owner:
    def __init__(self, log, changelog, epoch, clock="event", partition=0, partitions=1):
        self.log, self.changelog, self.published = log, changelog, {KAFKA.risk: [], KAFKA.rejects: []}
        self.passed_on = []
        cluster = Cluster(CLUSTER.id, dict.fromkeys(CLUSTER.partitions, partitions))
        census = StreamState(plan_for(OLD), clock=clock)
        eras = ModelHistory(census, ARCHIVE)
        eras.load(OLD.version)
        self.scorer, self.shard = (
            BatchScorer(KAFKA, cluster, census, eras, Metrics(), None),
            Shard(partition, epoch, 0, OLD.version),
        )
        recover(self.shard, changelog, partitions, census, eras)
        list(self.scorer.flush({partition: self.shard}))

    def score(self, count=10**9):
        records = self.log[self.shard.position : self.shard.position + count]
        fetched = Fetched(self.shard.position + len(records))
        fetched.add(records)
        at = self.shard.partition
        for parcels in self.scorer.score({at: self.shard}, {at: fetched}):
            for parcel in parcels:
                if parcel.topic == KAFKA.events:
                    self.passed_on += zip(parcel.values, parcel.headers, strict=True)
                else:
                    self.published[parcel.topic] += map(json.loads, parcel.values)
        return self

    def checkpoint(self):
        parcel = next_checkpoint(self.shard, self.scorer)
        self.changelog.update(zip(parcel.keys, parcel.values, strict=True))
