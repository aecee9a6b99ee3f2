"""The learner: it follows the risk topic, and reviews the model each hour that has new outcomes."""

import logging
import time
from collections.abc import Callable

from coefficients.model.model import Model
from coefficients.refit.review import review
from scorer.kafka.client import RecordsLost
from scorer.kafka.storage import Storage, allow_compaction, risk_reader
from scorer.learning.follower import Follower
from scorer.learning.lineage import Lineage
from scorer.learning.store import TrainingStore

_SAVE_SECONDS = 2.0
_COMPACTION_SECONDS = 6 * 3600

log = logging.getLogger(__name__)


class Learner:
    """Reads, reviews and saves, one `step` at a time.

    `report` receives the figures for the metrics. `confirm` is called before each write, and must block
    while this learner's worker is not the elected one.
    """

    def __init__(
        self,
        storage: Storage,
        lineage: Lineage,
        learn_from_test: bool,
        training_days: int,
        report: Callable[[dict[str, float]], None],
        confirm: Callable[[], None] = lambda: None,
    ) -> None:
        self._storage, self._lineage, self._report, self._confirm = storage, lineage, report, confirm
        self._store = TrainingStore(storage, lineage.base, learn_from_test)
        self.follower = Follower(sorted(lineage.base.inputs), learn_from_test, lineage.frozen)
        stays, self.progress = self._store.load()
        self.follower.resume(stays)
        self._training_days = training_days
        self.follower.now = self.progress.now
        self._saved = self.progress.model_copy(deep=True)
        self.progress.review_due = bool(self.follower.stays)
        self._reader = risk_reader(storage, self.progress.offsets)
        self._reviewed = (0, self.follower.outcomes)
        self._review_at = self._save_at = 0.0
        self._compaction_at = time.monotonic() + _COMPACTION_SECONDS
        self._models_with_patients: dict[str, Model] = {}

    def step(self) -> None:
        self._read()
        follower = self.follower
        # An outcome counts only once its stay has settled, which may be hours later.
        self.progress.review_due |= (follower.now, follower.outcomes) != self._reviewed
        if self.progress.review_due and (started := time.monotonic()) >= self._review_at:
            self._review()
            # Reviews take at most a fifth of the time, or half with a backlog, so that reading keeps up.
            self._review_at = started + (time.monotonic() - started) * (2 if self.progress.review_due else 5)
        if time.monotonic() >= self._save_at:
            self.save()
        if time.monotonic() >= self._compaction_at:
            self._compaction_at = time.monotonic() + _COMPACTION_SECONDS
            allow_compaction(self._storage)

    def _read(self) -> None:
        try:
            records = self._reader.poll(0.2, most=50_000)
        except RecordsLost:
            log.warning("rows were deleted before the live refit read them; it goes on without them")
            self._reader.close()
            # Rows that are read twice do no harm.
            self._reader = risk_reader(self._storage, {})
            return
        erasures = self.follower.erasures
        self.follower.read(record.value for record in records)
        if self.follower.erasures != erasures:
            self._models_with_patients.clear()
            self.progress.review_due = True
        self.progress.offsets |= self._reader.next_offsets

    def _review(self) -> None:
        follower, lineage, progress = self.follower, self._lineage, self.progress
        self._reviewed = (follower.now, follower.outcomes)
        follower.expire(self._training_days)
        lineage.archive.refresh()
        result, figures, outdated = review(
            self._with_patients(lineage.serving()),
            self._with_patients(lineage.origin()),
            follower.stays.values(),
            follower.now,
            progress.contest,
            not lineage.pinned,
            lineage.frozen,
        )
        if result.winner:
            self._confirm()
            if lineage.promote(result.winner):
                serves = lineage.serving().version == result.winner.version
                log.warning(
                    "model promoted" if serves else "a refit of another outcome waits to be pinned",
                    extra={"version": result.winner.version, "verdict": result.verdict},
                )
        for stay in result.judged:
            stay.judged = True
            follower.changed.add(stay.stay_id)
        follower.forget(outdated)
        progress.contest, progress.review_due = result.contest, result.unfinished
        progress.verdict = result.verdict or progress.verdict
        if not lineage.frozen:
            figures |= {"refit_evidence": result.contest.evidence, "refit_margin": result.contest.margin}
        self._report(
            figures | {"followed_stays": len(follower.stays), "unreadable_rows": follower.unreadable}
        )

    def _with_patients(self, model: Model) -> Model:
        if model.version not in self._models_with_patients:
            self._models_with_patients[model.version] = self._lineage.archive.with_patients(model)
        return self._models_with_patients[model.version]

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
