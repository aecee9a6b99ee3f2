"""A retracted event leaves no trace: a feed that had mistakes ends up like one that never had them."""

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from tests.windows.building import event
from tests.windows.live.feeding import Feed

DAY, YEAR = 24, 365 * 24
READINGS = [
    ("map", 55),
    ("platelets", 40),
    ("gcs_verbal", 2),
    ("gcs_verbal", "intubated"),
    ("dopamine", 9),
    ("urine", 30),
    ("culture", None),
    ("antibiotic", None),
    ("tick", None),
]
MISTAKES = [*READINGS, *[("admit", None), ("discharge", "dead")] * 3, ("hospital_outcome", "dead")]
SLIPS = [-57 * YEAR, -20 * DAY, -3 * DAY, -2.5, 0, 0.5, 3 * DAY, 20 * DAY, 72 * YEAR]


class TwoFeeds(RuleBasedStateMachine):
    @initialize(clock=st.sampled_from(["wall", "event"]), admit=st.sampled_from(["event", "first-event"]))
    def start(self, clock, admit):
        self.clean, self.troubled = self.feeds = [Feed(clock=clock, admit=admit) for _ in range(2)]
        self.hour, self.mistakes, self.count = 0, [], 0
        self.opening = [event(0, "admit")] * (admit == "event") + [event(0, "map", 80)]

    def send_to_both(self, *events):
        for feed in self.feeds:
            assert "too_late" not in feed.send(*self.opening, *events, arrived=self.hour)
        self.opening = []

    @rule(reading=st.sampled_from(READINGS), late=st.sampled_from([0, 0.3, 30, 7 * DAY]))
    def chart(self, reading, late):
        self.send_to_both(event(max(self.hour - late, 0), *reading))

    @rule(mistake=st.sampled_from(MISTAKES), slip=st.sampled_from(SLIPS), twice=st.booleans())
    def mistype(self, mistake, slip, twice):
        for later in range(1 + twice):
            self.count += 1
            made = event(self.hour + slip + later, *mistake, id=str(self.count))
            made |= {"test": True} if mistake[0] == "admit" and twice else {}
            self.troubled.send(made, arrived=self.hour)
            self.mistakes.append((self.hour, made))

    @precondition(lambda self: self.mistakes)
    @rule(retried=st.booleans())
    def retract(self, retried):
        for _, made in self.mistakes:
            self.troubled.send({**made, "retract": True, "version": 1}, *[made] * retried, arrived=self.hour)
        self.mistakes = []

    @rule(hours=st.sampled_from([1, 30, 4 * DAY, 7 * DAY]), charted=st.booleans())
    def wait(self, hours, charted):
        if self.mistakes and self.hour + hours >= self.mistakes[0][0] + 8 * DAY:
            self.retract(retried=False)
        self.send_to_both()
        for step in [DAY] * (hours // DAY) + [hours % DAY]:
            self.hour += step
            if charted:
                self.send_to_both(event(self.hour, "platelets", 90 + self.hour % 70))
            for feed in self.feeds:
                assert feed.advance(self.hour) == []

    @rule()
    def restart(self):
        self.troubled.save()
        self.troubled.restart()

    @invariant()
    def no_trace(self):
        assert self.mistakes or self.troubled.published == self.clean.published

    def teardown(self):
        if hasattr(self, "feeds"):
            self.retract(retried=False)
            self.chart(READINGS[0], late=0)
            self.no_trace()


TestTwoFeeds = TwoFeeds.TestCase
TestTwoFeeds.settings = settings(
    max_examples=25,
    stateful_step_count=20,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
