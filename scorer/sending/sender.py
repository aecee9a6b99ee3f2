"""Delivers one destination's results: in order for each stay, and with no stay holding up another."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from math import inf

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from scorer.interop.identity import Identity, IdentityLookup, LookupFailed
from scorer.sending.outbox import Outbox
from scorer.sending.planner import Planner
from scorer.sending.results import Result
from scorer.sending.transport import Destination, NotDelivered, Undeliverable
from scorer.store.database import StoreUnavailable
from scorer.store.store import Store
from scorer.vocabulary.alert_limits import AlertLimits

POLL_SECONDS = 0.2
FIRST_WAIT_SECONDS = 0.5
MOST_STRIKES = 10
_LONGEST_PAUSE_SECONDS, _LONGEST_WAIT_SECONDS = 5, 60  # of the destination; of one stay
_UPKEEP_SECONDS = 3600
_OUTCOMES = ("delivered", "failed", "refused", "expired")

log = logging.getLogger(__name__)


@dataclass
class _Retry:
    """The failures of a stay's first result. A strike is one with a success of another stay before it."""

    delivered: int  # the destination's count at the last failure
    failures: int = 0
    strikes: int = 0
    due_at: float = 0


def _backoff(failures: int, longest: float) -> float:
    return float(min(longest, FIRST_WAIT_SECONDS * 2 ** min(failures - 1, 20)))


class Sender:
    """Each has its own thread and its own place in the rows, so a dead destination holds up no other."""

    def __init__(
        self,
        store: Store,
        destination: Destination,
        limits: AlertLimits,
        current_at: Callable[[], float],
        identify: IdentityLookup | None = None,
        takes_test: bool = False,
    ) -> None:
        self.destination, self.stopping = destination, threading.Event()
        self._identify = identify if destination.is_record else None
        self._outbox = Outbox(store, destination.name)
        self._planner = Planner(
            store, self._outbox, limits, current_at, takes_hours=destination.is_record, takes_test=takes_test
        )
        self._retries: dict[str, _Retry] = {}
        self._failures, self._paused_until, self._upkeep_at = 0, 0.0, 0.0
        self._started, self._last_failure = time.monotonic(), ""
        self.outcomes = Counter(dict.fromkeys(_OUTCOMES, 0))
        self._measure()

    def run(self) -> None:
        """Until `stopping` is set. A message that is on its way is then finished, so that it goes once."""
        with closing(self.destination):
            while not self.stopping.is_set():
                try:
                    is_busy = self.step()
                except StoreUnavailable as error:
                    self._log_failure(str(error))
                    is_busy = False
                self.stopping.wait(0 if is_busy else POLL_SECONDS)

    def step(self) -> bool:
        """Read rows and send for a moment. Returns whether more can be done at once."""
        self._save()  # after a full disk, nothing more is sent until what was sent is on record
        if time.monotonic() >= self._upkeep_at:
            self._upkeep_at = time.monotonic() + _UPKEEP_SECONDS
            self._planner.forget_old(time.time())
            self.outcomes["expired"] += self._outbox.forget_old(time.time())
        is_up_to_date = self._planner.step()
        self._save()
        self._measure()  # a receiver may now keep us waiting
        until = time.monotonic() + POLL_SECONDS
        while (stay_id := self._next_stay()) is not None and time.monotonic() < until:
            self._send_first(stay_id)
            self._save()
        self._measure()
        return stay_id is not None or not is_up_to_date

    def _save(self) -> None:
        if not self._outbox.save():
            self._planner.start_again()
            self._outbox.load()
            self._retries.clear()

    def _next_stay(self) -> str | None:
        """Stays with an alert go first. Then those that have not failed, and of those the longest waiting."""
        now = time.monotonic()
        if now < self._paused_until or self.stopping.is_set():
            return None
        ready = (
            (not self._outbox.alerts[stay_id], due_at, queue[0][0], stay_id)
            for stay_id, queue in self._outbox.waiting.items()
            if (due_at := self._retries[stay_id].due_at if stay_id in self._retries else 0) <= now
        )
        return first[-1] if (first := min(ready, default=None)) else None

    def _send_first(self, stay_id: str) -> None:
        _, result = self._outbox.waiting[stay_id][0]
        if result.alert and not self._planner.update_alert(result):
            return self._settle(stay_id, "expired")
        if any(older.status == "final" for older in self._outbox.refused_versions(result).values()):
            if result.status == "deleted":  # the record has nothing to delete, or to correct
                return self._settle(stay_id, "expired")
            result.status = "final"
        try:
            self.destination.send(result, self._identity(result))
        except Undeliverable as error:
            self._refuse(stay_id, error)
        except NotDelivered as error:
            self._fail(stay_id, error)
        else:
            self._failures, self._last_failure = 0, ""
            self._settle(stay_id, "delivered")

    def _identity(self, result: Result) -> Identity:
        """It is looked up for each try, since a merge may have changed it."""
        if self._identify is None:
            return Identity()
        try:
            identity = self._identify([result.stay_id]).get(result.stay_id)
        except LookupFailed as error:
            raise NotDelivered(str(error)) from None
        stay = self._outbox.stay(result.stay_id)
        if identity and (numbers := replace(identity, family_name="", given_name="")) != stay.identity:
            stay.identity = numbers
            self._outbox.set_stay(result.stay_id, stay)
        if (identity := identity or stay.identity) is None:
            raise NotDelivered("the gateway does not know the patient: it needs --identify")
        return identity

    def _settle(self, stay_id: str, outcome: str, refusal: str | None = None) -> None:
        self._outbox.settle(stay_id, refusal)
        self._retries.pop(stay_id, None)
        self.outcomes[outcome] += 1

    def _refuse(self, stay_id: str, error: NotDelivered) -> None:
        facts = {"destination": self.destination.name, "cause": str(error)}
        log.error("a result is set aside: see `msofa send --refused list`", extra=facts)
        self._settle(stay_id, "refused", f"{error} {error.answer}".strip())

    def _fail(self, stay_id: str, error: NotDelivered) -> None:
        """An outage is waited out for ever. A result that keeps failing while others pass is set aside."""
        delivered, now = self.outcomes["delivered"], time.monotonic()
        retry = self._retries.setdefault(stay_id, _Retry(delivered))
        retry.strikes += delivered > retry.delivered
        if retry.strikes >= MOST_STRIKES:
            self._refuse(stay_id, error)
            return
        retry.delivered, retry.failures = delivered, retry.failures + 1
        retry.due_at = now + _backoff(retry.failures, _LONGEST_WAIT_SECONDS)
        if self._failures:  # the first failure may be that of one stay
            self._paused_until = now + _backoff(self._failures, _LONGEST_PAUSE_SECONDS)
        self._failures += 1
        self.outcomes["failed"] += 1
        self._log_failure(str(error))

    def _log_failure(self, cause: str) -> None:
        if cause != self._last_failure:
            log.warning("sending waits", extra={"destination": self.destination.name, "cause": cause})
        self._last_failure = cause

    def _measure(self) -> None:
        """Another thread reads these, so it never sees the queues while they change."""
        queues = self._outbox.waiting.values()
        self.waiting, self.refused = sum(map(len, queues)), sum(map(len, self._outbox.refused.values()))
        self._oldest = min((queue[0][1].queued_at for queue in queues), default=inf)

    def delay_seconds(self) -> float:
        """The age of the oldest result that waits, or of the oldest row that may be unread."""
        unread = time.monotonic() - max(self._started, self._planner.checked_at)
        return max(unread, time.time() - self._oldest)

    @property
    def unreadable(self) -> int:
        return self._planner.unreadable


class SenderMetrics(Collector):
    """Any thread may collect them."""

    def __init__(self, senders: Sequence[Sender]) -> None:
        self._senders = senders

    def collect(self) -> list[Metric]:
        by = ["destination"]
        waiting = GaugeMetricFamily("msofa_send_waiting", "Results that wait to be sent.", labels=by)
        refused = GaugeMetricFamily("msofa_send_refused", "Results that are set aside.", labels=by)
        delay = GaugeMetricFamily("msofa_send_delay_seconds", "How far sending is behind.", labels=by)
        tries = CounterMetricFamily("msofa_send", "Tries, by their outcome.", labels=[*by, "outcome"])
        for sender in self._senders:
            name = sender.destination.name
            waiting.add_metric([name], sender.waiting)
            refused.add_metric([name], sender.refused)
            delay.add_metric([name], sender.delay_seconds())
            for outcome, count in {**sender.outcomes, "unreadable": sender.unreadable}.items():
                tries.add_metric([name, outcome], count)
        return [waiting, refused, delay, tries]
