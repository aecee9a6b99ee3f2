"""Scoring on the store, with its metrics and the live refit."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path
from typing import Literal

from coefficients.model.model import Model
from scorer.errors import UnusableInput
from scorer.kafka.settings import DEFAULT_TRAINING_DAYS
from scorer.learning.service import Learning
from scorer.rows.scoring import plan_for
from scorer.runtime.http import Listener, listening_in_thread
from scorer.server.background import Check, in_thread, upkeep
from scorer.store.history import stored_model
from scorer.store.store import Store, now_ms
from scorer.worker.metrics import status_app
from scorer.worker.processor import ScoringSettings, warm_up
from scorer.worker.store_driver import StoreWorker

_BACKLOG = 200_000  # events that `publish` lets wait for the worker


@dataclass(frozen=True)
class ScoringOptions:
    """As the user gave them. The store remembers them, so that other commands compute as the server does."""

    model: Model
    rules: str = "standard"
    scores: str = ""
    clock: Literal["wall", "event"] = "wall"
    admit: Literal["event", "first-event"] = "event"
    timezone: str | None = None

    def settings(self) -> ScoringSettings:
        plan = plan_for(self.model, self.rules, self.scores)
        return ScoringSettings(plan, self.model, self.clock, self.admit, self.timezone)

    def save(self, store: Store) -> None:
        rules = str(self.settings().plan.rules)
        if (earlier := store.setting("rules")) not in (None, rules):
            raise UnusableInput(
                f"{store.directory} is scored under --rules {earlier}: other rules need another --data"
            )
        entries = (entry.partition("=") for entry in self.scores.split(","))
        scores = ",".join(
            f"{name}={Path(file.strip()).resolve()}" if file else name for name, _, file in entries
        )
        store.save_settings(
            model=self.model.version,
            rules=rules,
            scores=scores,
            clock=self.clock,
            admit=self.admit,
            timezone=self.timezone,
        )

    @classmethod
    def saved(cls, store: Store) -> "ScoringOptions":
        names = ("rules", "scores", "clock", "admit", "timezone")
        return cls(stored_model(store, store.setting("model")), *map(store.setting, names))


@dataclass(frozen=True)
class RunningScoring:
    store: Store
    worker: StoreWorker
    metrics_url: str
    checks: Sequence[Check]

    def check(self) -> None:
        for check in self.checks:
            check()

    def publish(self, stay_ids: Sequence[str], messages: Sequence[bytes]) -> None:
        """Add events without a gateway, as a replay does."""
        if self.store.events.append(stay_ids, messages, repeat(now_ms())) > self.worker.position + _BACKLOG:
            self.wait_until_scored()

    def wait_until_scored(self) -> None:
        now = time.monotonic()
        while self.worker.scored_at < now:
            self.check()
            time.sleep(0.01)


@contextmanager
def scoring(
    store: Store,
    options: ScoringOptions,
    listener: Listener,
    frozen: bool = False,
    learn_from_test: bool = False,
    training_days: int | None = None,
) -> Iterator[RunningScoring]:
    """Score the store's events in a thread, for the length of the block. The caller must be `filling` it."""
    settings = options.settings()
    worker = StoreWorker(store, settings)
    options.save(store)
    days = training_days or store.setting("training_days") or DEFAULT_TRAINING_DAYS
    store.save_settings(training_days=days)
    metrics = worker.processor.metrics
    learning = Learning(
        store,
        options.model,
        metrics.registry,
        frozen=frozen,
        learn_from_test=learn_from_test,
        training_days=days,
    )

    def score() -> None:
        warm_up(settings.plan, settings.model)
        worker.run(learning.wanted, learning.paused)

    with ExitStack() as stack:
        url = stack.enter_context(listening_in_thread(status_app(worker.health, metrics), listener))
        learning.start(elected=lambda: worker.scored_at > 0)  # until then, recovery needs the CPU
        stack.callback(learning.stop)
        checks = [stack.enter_context(job) for job in (in_thread(score, worker.stopping), upkeep(store))]
        yield RunningScoring(store, worker, f"{url}/metrics", checks)
