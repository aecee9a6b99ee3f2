"""A partition's log and its owners, without a broker, so that a test decides every batch."""

import json
from collections import namedtuple
from datetime import timedelta

from coefficients.model.file import load_model
from coefficients.model.model import Recalibration
from scorer.kafka.settings import Kafka
from scorer.kafka.topics import Cluster, topic_configs
from scorer.rows.scoring import plan_for
from scorer.worker.checkpoints import next_checkpoint, recover, start_from_beginning
from scorer.worker.control import Control, ControlHeaders
from scorer.worker.metrics import WorkerMetrics
from scorer.worker.partition import Fetched, OwnedPartition
from scorer.worker.processor import ModelHistory, Processor
from tests.support.workers import START
from windows.live.stream_state import StreamState

FetchedRecord = namedtuple("FetchedRecord", "offset timestamp value headers")
KAFKA = Kafka("unused:1")
CLUSTER = Cluster("cluster", dict.fromkeys(topic_configs(KAFKA), 1))
HEADERS = ControlHeaders.of(CLUSTER.id, KAFKA.events)
OLD = load_model()
NEW = OLD.changed(recalibration=Recalibration(intercept=1, slope=1))


ARCHIVE = {model.version: model for model in (OLD, NEW)}


class Log(list):
    def add(self, value, headers=(), hour=0):
        timestamp = int((START + timedelta(hours=hour)).timestamp() * 1000)
        self.append(FetchedRecord(len(self), timestamp, value, list(headers)))
        return len(self) - 1

    def control(self, kind, hour=0, control_headers=HEADERS, **fields):
        return self.add(
            Control(control=kind, **fields).model_dump_json().encode(), control_headers.for_control(0), hour
        )


class Owner:
    def __init__(self, log, changelog, epoch, clock="event", partition=0, partitions=1):
        self.log, self.changelog, self.published = log, changelog, {KAFKA.risk: [], KAFKA.rejects: []}
        self.passed_on = []
        cluster = Cluster(CLUSTER.id, dict.fromkeys(CLUSTER.partitions, partitions))
        state = StreamState(plan_for(OLD), clock=clock)
        history = ModelHistory(state, ARCHIVE.__getitem__)
        history.load(OLD.version)
        self.processor, self.owned = (
            Processor(KAFKA, cluster, state, history, WorkerMetrics(), None),
            OwnedPartition(partition, epoch, 0, OLD.version),
        )
        if not recover(self.owned, changelog, self.processor):
            start_from_beginning(self.owned, OLD.version, {}, self.processor)
        list(self.processor.flush({partition: self.owned}))

    def score(self, count=10**9):
        records = self.log[self.owned.position : self.owned.position + count]
        fetched = Fetched(self.owned.position + len(records))
        fetched.add(records)
        at = self.owned.partition
        for batches in self.processor.score({at: self.owned}, {at: fetched}):
            for batch in batches:
                if batch.topic == KAFKA.events:
                    self.passed_on += zip(batch.values, batch.headers, strict=True)
                else:
                    self.published[batch.topic] += map(json.loads, batch.values)
        return self

    def checkpoint(self):
        batch = next_checkpoint(self.owned, self.processor)
        self.changelog.update(zip(batch.keys, batch.values, strict=True))
