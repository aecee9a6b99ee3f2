"""What the stream may refuse, stated from the events that it was sent and nothing of the engine's."""

from collections import defaultdict

from windows.arrays import ALWAYS, DAY, HOUR, MINUTE


class Acceptance:
    def __init__(self, clock, admit):
        self.wall_clock, self.first_event_admits = clock == "wall", admit == "first-event"
        self.now = ALWAYS
        self.kept, self.tests = defaultdict(list), set()  # by stay, each (time, arrival)

    def check(self, events, arrivals, reasons):
        """`reasons` has one entry for each event, which is None if the event was accepted."""
        for each, arrived, reason in zip(events, arrivals, reasons, strict=True):
            assert reason in self._verdicts(each, arrived, reason, events), (each, arrived, reason)
            if reason in (None, "stay_too_long") and each["code"] != "hospital_outcome":
                self.kept[each["stay"]].append((each["time"], arrived))
                if each["code"] == "admit" and each.get("test") and not each.get("retract"):
                    self.tests.add(each["stay"])

    def _verdicts(self, each, arrived, reason, batch):
        time, stay = each["time"], each["stay"]
        is_test = stay in self.tests or (each.get("test") and not each.get("retract"))
        on_wall = self.wall_clock and not is_test
        if on_wall and time > arrived + HOUR:
            return ["ahead_of_time"]
        if each["code"] == "hospital_outcome":
            return [None]
        if on_wall and time < arrived - 1000 * DAY:
            return ["stay_too_long"]
        if reason is None:  # the rows must then equal the file's, which proves that no data was missing
            return [None]
        times = [kept for kept, _ in self.kept[stay]] + [one["time"] for one in batch if one["stay"] == stay]
        far = any(abs(time - other) > 1000 * DAY for other in times)
        return ["stay_too_long"] * far + ["too_late"] * self._may_be_gone(each)

    def _may_be_gone(self, each):
        time, kept = each["time"], self.kept[each["stay"]]
        if each["code"] == "admit" and self.first_event_admits:  # it needs the data from the start on
            return any(arrived <= self.now - 8 * DAY for _, arrived in kept)
        # The age of the oldest data from this time on, and of the newest from up to this time.
        oldest = max((self.now - arrived for at, arrived in kept if at > time - MINUTE), default=0)
        newest = min((self.now - arrived for at, arrived in kept if at <= time), default=oldest)
        return oldest >= 16 * DAY or min(oldest, newest) >= 8 * DAY
