"""The learner: it follows the risk topic, and reviews the model each hour that has new outcomes."""

import logging
import time
from collections.abc import Callable

from coefficients.model.model import Model
from coefficients.refit.review import review
from scorer.kafka.reader import RecordsLost, TopicReader
from scorer.kafka.settings import Kafka
from scorer.learning.follower import Follower
from scorer.learning.lineage import Lineage
from scorer.learning.store import TrainingStore

_SAVE_SECONDS = 2.0

log = logging.getLogger(__name__)


class Learner:
    """`report` takes the figures for the metrics. `confirm` returns only while it is elected."""

    def __init__(
        self,
        kafka: Kafka,
        lineage: Lineage,
        learn_from_test: bool,
        report: Callable[[dict[str, float]], None],
        confirm: Callable[[], None] = lambda: None,
    ) -> None:
        self._kafka, self._lineage, self._report, self._confirm = kafka, lineage, report, confirm
        self._store = TrainingStore(kafka, lineage.base, learn_from_test)
        self.follower = Follower(sorted(lineage.base.inputs), learn_from_test)
        self.follower.stays, self.progress = self._store.load()
        self.follower.now = self.progress.now
        self._saved = self.progress.model_copy(deep=True)
        self.progress.review_due = bool(self.follower.stays)
        self._reader = TopicReader(kafka, kafka.risk, self.progress.offsets)
        self._reviewed = (0, self.follower.outcomes)
        self._review_at = self._save_at = 0.0
        self._listed: dict[str, Model] = {}

    def step(self) -> None:
        self._read()
        follower = self.follower
        # An outcome counts only once its stay has settled, which may be hours later.
        self.progress.review_due |= (follower.now, follower.outcomes) != self._reviewed
        if self.progress.review_due and (started := time.monotonic()) >= self._review_at:
            self._review()
            # Hours pass quickly in a replay, and reading must keep up.
            self._review_at = started + (time.monotonic() - started) * (2 if self.progress.review_due else 5)
        if time.monotonic() >= self._save_at:
            self.save()

    def _read(self) -> None:
        try:
            records = self._reader.poll(0.2, most=50_000)
        except RecordsLost:
            log.warning("rows were deleted before the live refit read them; it goes on without them")
            self._reader.close()
            # Rows that are read twice do no harm.
            self._reader = TopicReader(self._kafka, self._kafka.risk)
            return
        self.follower.read((record.key, record.value) for record in records)
        self.progress.offsets |= {record.partition: record.offset + 1 for record in records}

    def _review(self) -> None:
        follower, lineage, progress = self.follower, self._lineage, self.progress
        self._reviewed = (follower.now, follower.outcomes)
        lineage.archive.refresh()
        played, figures, outdated = review(
            self._with_patients(lineage.serving()),
            self._with_patients(lineage.origin()),
            follower.stays.values(),
            follower.now,
            progress.contest,
            not lineage.pinned,
        )
        if played.winner:
            self._confirm()
            if lineage.promote(played.winner):
                log.info(
                    "model promoted", extra={"version": played.winner.version, "verdict": played.verdict}
                )
        for stay in played.judged:
            stay.judged = True
            follower.changed.add(stay.stay_id)
        follower.forget(outdated)
        progress.contest, progress.review_due = played.contest, played.unfinished
        progress.verdict = played.verdict or progress.verdict
        if not lineage.frozen:
            figures |= {"refit_evidence": played.contest.evidence, "refit_margin": played.contest.margin}
        self._report(
            figures | {"followed_stays": len(follower.stays), "unreadable_rows": follower.unreadable}
        )

    def _with_patients(self, model: Model) -> Model:
        if model.version not in self._listed:
            self._listed[model.version] = self._lineage.archive.with_patients(model)
        return self._listed[model.version]

    def save(self) -> None:
        follower = self.follower
        self.progress.now = follower.now
        if follower.changed or self.progress != self._saved:
            self._confirm()
            self._store.save({name: follower.stays.get(name) for name in follower.changed}, self.progress)
            follower.changed.clear()
            self._saved = self.progress.model_copy(deep=True)
        self._save_at = time.monotonic() + _SAVE_SECONDS

    def close(self) -> None:
        self._reader.close()
