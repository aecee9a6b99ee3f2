"""The clinical rules restated slowly and plainly, one stay and one hour at a time, to check the engine by."""

import math
from bisect import bisect_left, bisect_right
from functools import cache
from itertools import pairwise
from operator import itemgetter
from statistics import median_low

MINUTE, HOUR = 60_000, 3_600_000
DAY = 24 * HOUR
ORGANS = ("respiration", "coagulation", "liver", "cardiovascular", "cns", "renal")
DRUG_LIMITS = {"norepinephrine": 10, "epinephrine": 10, "dopamine": 100, "dobutamine": 100}
MEASUREMENTS = {"pao2", "fio2", "platelets", "bilirubin", "creatinine", "urine", "map", "heart_rate", "gcs"}
MEASUREMENTS |= {"gcs_eye", "gcs_verbal", "gcs_motor", "sbp", "dbp", "oxygen_flow"}
INFUSIONS = (*DRUG_LIMITS, "vasopressin", "phenylephrine", "sedation")
ORGAN_OF = {"pao2": "respiration", "platelets": "coagulation", "map": "cardiovascular", "urine": "renal"}
UNSCORED = ("vasopressin", "phenylephrine", "other_vasoactive", "rrt", "ecmo", "circulatory_support")
GCS_PARTS = {"gcs_eye": 4, "gcs_verbal": 5, "gcs_motor": 6}
UNKNOWN = 1e-200
LEVELS = {"none": 0, "noninvasive": 1, "invasive": 2, "off": 0, "on": 1, "running": 1, "unknown": UNKNOWN}


def ceil_to(time, step):
    return -(-time // step) * step


def lung_points(ratio, support):
    return (ratio < 400) + (ratio < 300) + support * ((ratio < 200) + (ratio < 100))


def standing(events):
    for clear in [event for event in events if event.get("id") == "*"]:
        minute = ceil_to(clear["time"], MINUTE) - MINUTE
        events = [
            event
            for event in events
            if event["code"] != clear["code"]
            or not minute < event["time"] <= clear["time"] - bool(event.get("id"))
        ]
    winners = {}
    for event in events:
        if event.get("id"):
            key = event["id"], event["code"], event["time"]
            if key not in winners or event.get("version", 0) >= winners[key].get("version", 0):
                winners[key] = event
    kept = [event for event in winners.values() if not event.get("retract")]

    def content(event):
        return (
            event["code"],
            event["time"],
            event["value"],
            event["unit"],
            event.get("until"),
            event.get("bed"),
        )

    seen = set(map(content, kept))
    for event in events:
        if not event.get("id") and content(event) not in seen:
            seen.add(content(event))
            kept.append(event)
    return sorted(kept, key=lambda event: event["time"])


class Stay:
    def __init__(self, events, rules):
        self.rules, self.by_code, self.known_periods = rules, {}, {}
        for slow in ("weight", "periods", "fio2", "raw", "part_times"):
            setattr(self, slow, cache(getattr(self, slow)))
        events = standing(events)
        for event in events:
            self.by_code.setdefault(event["code"], []).append(event)
        self.times = [
            event["time"] for event in events if event["code"] not in ("hospital_outcome", "refused")
        ]
        self.measured = [event["time"] for event in events if event["code"] in MEASUREMENTS]
        self.admitted = min(self.when("admit") or self.times, default=None)
        self.discharged = min(self.when("discharge"), default=None)

    def of(self, code, first=-math.inf, last=math.inf):
        events, time = self.by_code.get(code, []), itemgetter("time")
        return events[bisect_left(events, first, key=time) : bisect_right(events, last, key=time)]

    def when(self, code, first=-math.inf, last=math.inf):
        return [event["time"] for event in self.of(code, first, last)]

    def window(self, code, end):
        return self.of(code, end - DAY + 1, end)

    def latest(self, code, time, within=math.inf):
        events = self.of(code, time - within, time)
        return [event["value"] for event in events if event["time"] == events[-1]["time"]]

    def weight(self, end):
        def trusted(weights):
            in_use = weights[0] if weights else None
            for before, weight in pairwise(weights):
                if any(abs(weight - known) <= 0.15 * known for known in (in_use, before)):
                    in_use = weight
            return in_use

        weights = [
            value for _, value in sorted((one["time"], one["value"]) for one in self.of("weight", last=end))
        ]
        of_adult, age = (
            trusted([kg for kg in weights if 25 <= kg <= 350]),
            max(self.latest("age", end), default=None),
        )
        return (of_adult or trusted(weights)) if age is None else trusted(weights) if age < 16 else of_adult

    def lapses(self, event):
        is_rate = event["value"] != 0 if event["code"] in DRUG_LIMITS else event["value"] == "running"
        return is_rate and "until" not in event

    def lapsed(self, code, end):
        last = max(self.when(code, last=end), default=end)
        return end - last >= DAY and any(map(self.lapses, self.of(code, last, last)))

    def periods(self, code, end):
        """(from, to, level) of a setting, as known at `end`."""
        weight = self.weight(end)

        def level(event):
            value = LEVELS.get(event["value"], event["value"])
            if code in DRUG_LIMITS and value not in (0, UNKNOWN):
                if event["unit"] == "ug/min":
                    value = round(value / weight, 9) if weight else UNKNOWN
                if event["unit"] == "mL/h" or value > DRUG_LIMITS[code]:
                    value = UNKNOWN
            return value

        def ends(event):
            return event["time"] + DAY if self.lapses(event) else event.get("until", math.inf)

        def level_at(moment):
            begun = [event for event in events if event["time"] <= moment]
            for time in sorted({event["time"] for event in begun}, reverse=True):
                rows = [event for event in begun if event["time"] == time]
                holding = [
                    row
                    for row in rows
                    if ends(row) > moment and ("until" in row or time == begun[-1]["time"])
                ]
                if holding or any("until" not in row for row in rows):
                    return max(map(level, holding), default=0)
            return 0

        events = self.of(code, last=end)
        key = code, len(events), weight
        if key not in self.known_periods:
            changes = sorted({math.inf, *(event["time"] for event in events), *map(ends, events)})
            self.known_periods[key] = [(since, to, level_at(since)) for since, to in pairwise(changes)]
        return [period for period in self.known_periods[key] if period[2] > 0 and period[0] <= end]

    def highest(self, code, end, length=DAY):
        return max((level for _, to, level in self.periods(code, end) if to > end - length), default=0)

    def counted_doses(self, drug, end):
        run_start, previous_end, doses = None, -math.inf, []
        delay = HOUR if self.rules.drugs_count == "after-60-minutes" else 0
        for since, to, dose in self.periods(drug, end):
            run_start = since if since - previous_end > 5 * MINUTE else run_start
            previous_end = to
            if to >= run_start + delay <= end and to > end - DAY:
                doses.append(dose)
        return doses

    def gases(self, end):
        return [(ratio, support) for _, ratio, support, _ in self.pairings(end) if ratio]

    def pairings(self, end):
        """(time, ratio or None, support, whether it is complete) of each gas."""
        for gas in sorted(self.window("pao2", end), key=itemgetter("time", "value")):
            support = self.highest("ventilation", gas["time"], 0) >= (
                1 if self.rules.respiratory_support == "any" else 2
            )
            room_air = self.rules.gas_without_fio2 == "room-air"
            charted = self.latest("fio2", gas["time"], 4 * HOUR)
            known = self.fio2(gas["time"], support)[0] if room_air else max(charted, default=None)
            fio2 = known or 21
            ratio = round(gas["value"] / (fio2 / 100), 6)
            counts = (gas["value"] <= 7.13 * fio2 - 20 and (known or ratio < 400)) if room_air else known
            yield gas["time"], ratio if counts else None, support, bool(counts and known)

    def fio2(self, time, support=False):
        """The FiO2 or None, and whether a flow gives it."""
        flow = max(self.latest("oxygen_flow", time, 4 * HOUR), default=None)
        holds = DAY if support or (flow or 0) > 15 else 4 * HOUR
        charted = max(self.latest("fio2", time, holds), default=None)
        if flow is None:
            return charted, False
        estimate = 21 + 3 * min(flow, 15)
        if charted:
            then = self.when("fio2", last=time)[-1]
            turned_up = min(flow, 15) > max(self.latest("oxygen_flow", then, 4 * HOUR), default=math.inf)
            later = self.when("oxygen_flow", last=time)[-1] > then
            if not (later and estimate > charted and (charted == 21 or turned_up)):
                return charted, False
        return estimate, True

    def medians(self, code, end):
        minutes, bins = {}, {}
        for event in self.window(code, end):
            minutes.setdefault(ceil_to(event["time"], MINUTE), []).append(event)
        for minute, events in minutes.items():
            last = [event["value"] for event in events if event["time"] == events[-1]["time"]]
            bins.setdefault(ceil_to(minute, 5 * MINUTE), []).extend(last)
        return {time: median_low(values) for time, values in bins.items()}

    def maps(self, end, estimate=True):
        means, systolic = self.medians("map", end), self.medians("sbp", end)
        for time, low in self.medians("dbp", end).items():
            if estimate and systolic.get(time, 0) > low:
                means.setdefault(time, (systolic[time] + 2 * low) / 3)
        return list(means.values())

    def gcs_part(self, part, time):
        """Its latest value: 0 for `intubated`, and None if it was not understood."""
        sent = [
            (-one["time"], 0, 0 if one["value"] == "intubated" else one["value"])
            for one in self.of(part, time - 6 * HOUR, time)
        ]
        sent += [
            (-one["time"], 1, None)
            for one in self.of("refused", time - 6 * HOUR, time)
            if one["value"] == part
        ]
        return min(sent, default=(GCS_PARTS[part],))[-1]

    def part_times(self):
        times = {time for part in GCS_PARTS for time in self.when(part)}
        return times | {event["time"] for event in self.of("refused") if event["value"] in GCS_PARTS}

    def lacks_a_part(self, time):
        sent = {one["value"] for one in self.of("refused", time - 6 * HOUR, time)}
        sent |= {part for part in GCS_PARTS if self.of(part, time - 6 * HOUR, time)}
        return not sent >= GCS_PARTS.keys() and not self.of("gcs", time, time)

    def assessments(self):
        """(time, charted, counted, carried) of every GCS. It counts as None if it is no evidence."""
        part_times, testable = self.part_times(), None
        for time in sorted(part_times | set(self.when("gcs"))):
            parts = [(self.gcs_part(part, time), normal) for part, normal in GCS_PARTS.items()]
            points, most = (sum(pair[side] - 1 for pair in parts if pair[0]) for side in (0, 1))
            unknown = points == most and any(value is None for value, _ in parts)
            eye, verbal, motor = (
                1 + (normal - 1) * points // max(most, 1) if value is None else value
                for value, normal in parts
            )
            totals, by_parts = self.latest("gcs", time, 0), eye + max(verbal, 1) + motor
            if (unknown and not totals) or (points == most and self.lacks_a_part(time)):
                continue
            intubated = verbal == 0 and time in part_times and not unknown
            charted = min(totals, default=by_parts)
            refused = {one["value"] for one in self.of("refused", time - 1, time) if one["time"] == time}
            complete = all(time in self.when(part) or part in refused for part in ("gcs_eye", "gcs_motor"))
            if intubated and (complete or charted > 11):
                charted = by_parts
            sedated = self.highest("ventilation", time, 0) == 2 and self.highest("sedation", time)
            if not intubated and not (sedated and charted < 15 and self.rules.intubated_gcs == "carry"):
                testable = charted
                yield time, charted, charted, False
                continue
            awake = self.of("sedation", last=time - DAY) and not self.highest("sedation", time)
            drugged = self.highest("sedation", time) or time < self.admitted + DAY
            at_best = 15 if drugged else min(charted + 4, 15)
            kept = testable or at_best
            if self.highest("ventilation", time - DAY, 0) == 2:
                kept = min(kept, at_best)
            if (eye, motor, charted) == (4, 6, by_parts) or self.rules.intubated_gcs == "normal":
                yield time, charted, 15, False
            elif awake or kept <= charted:
                yield time, charted, charted, False
            elif drugged and not testable:
                yield time, charted, None, False
            else:
                yield time, charted, kept, True

    def refused(self, end, gcs):
        organs = {ORGAN_OF.get(one["value"], "cns") for one in self.window("refused", end)}
        gases = list(self.pairings(end))
        scored = [gas for gas in gases if gas[1]]
        worst = max(scored, key=lambda gas: (lung_points(*gas[1:3]), -gas[1], gas[0]), default=None)
        with_worst = [gas for gas in gases if worst and gas[0] == worst[0]]
        if not all(complete for *_, complete in gases[-1:] + with_worst[-1:]):
            organs.add("respiration")
        times = sorted(time for time in self.part_times() | {*self.when("gcs")} if end - DAY < time <= end)
        lowest = sorted((-counted, time) for time, _, counted, _ in gcs if counted)
        if any(map(self.lacks_a_part, times[-1:] + [time for _, time in lowest[-1:]])):
            organs.add("cns")
        return [organ for organ in ORGANS if organ in organs]

    def urine(self, end):
        readings = [event for event in self.window("urine", end) if event["time"] > self.admitted]
        if not readings or self.window("irrigation", end):
            return None, 0
        cover = readings[-1]["time"] - max([self.admitted, *self.when("urine", last=end - DAY)])
        if not HOUR <= cover <= 36 * HOUR:
            return None, 0
        return round(sum(event["value"] for event in readings) * DAY / cover, 6), cover

    def evidence(self, end, gcs):
        points = {organ: [] for organ in ORGANS}
        points["respiration"] += [lung_points(*gas) for gas in self.gases(end)]
        for event in self.window("platelets", end):
            points["coagulation"].append(sum(event["value"] < cut for cut in (150, 100, 50, 20)))
        for organ, code, mg, umol in (
            ("liver", "bilirubin", (1.2, 2, 6, 12), (20, 33, 102, 204.000001)),
            ("renal", "creatinine", (1.2, 2, 3.5, 5), (110, 171, 300, 440.000001)),
        ):
            for event in self.window(code, end):
                points[organ].append(
                    sum(event["value"] >= cut for cut in (mg if event["unit"] == "mg/dL" else umol))
                )
        points["cardiovascular"] += [
            int(value < 70) for value in self.maps(end, self.rules.missing_map != "unmeasured")
        ]
        for drug in DRUG_LIMITS:
            for dose in self.counted_doses(drug, end):
                if self.rules.doses == "rounded":
                    dose = round(dose, 3 if drug.endswith("epinephrine") else 1)
                by_drug = {"dobutamine": 2, "dopamine": 2 + (dose > 5) + (dose > 15)}
                points["cardiovascular"].append(by_drug.get(drug, 3 + (dose > 0.1)))
        points["cns"] += [
            sum(counted < cut for cut in (15, 13, 10, 6)) for _, _, counted, _ in gcs if counted
        ]
        urine, cover = self.urine(end)
        if cover >= 18 * HOUR and end - self.admitted >= DAY:
            points["renal"].append(4 if urine < 200 else 3 if urine < 500 else 0)
        return points

    def suspicions(self):
        """(time, when it was known)"""
        cultures = self.when("culture") + (
            self.when("screening_culture") if self.rules.cultures == "any" else []
        )
        for given in self.when("antibiotic"):
            if self.rules.antibiotics != "any" and not self.admitted <= given <= (
                self.discharged or math.inf
            ):
                continue
            partners = sorted(taken for taken in cultures if given - 72 * HOUR <= taken <= given + DAY)
            for taken in partners if self.rules.infection_pairs == "every" else partners[:1]:
                yield min(given, taken), max(given, taken)

    def onsets(self, sofa, hour_zero):
        """(when it was known, hour), given each window end's SOFA."""
        for suspected, known in set(self.suspicions()):
            lowest = 0 if self.rules.sepsis_baseline == "zero" else math.inf
            for end in range(ceil_to(suspected - 2 * DAY, HOUR), suspected + DAY + 1, HOUR):
                score = 0 if end < hour_zero else sofa.get(end)
                if score is not None:
                    lowest = min(lowest, score)
                    if score >= lowest + 2:
                        yield max(known, end), (end - hour_zero) // HOUR
                        break

    def raw(self, end, gcs):
        def values(code, per_mg=1):
            return [
                event["value"] / (per_mg if event["unit"] == "umol/L" else 1)
                for event in self.window(code, end)
            ]

        doses = {drug: self.highest(drug, end) for drug in DRUG_LIMITS}
        return {
            "pao2": min(values("pao2"), default=None),
            "fio2": max(
                values("fio2")
                + [
                    fio2
                    for fio2, by_flow in map(self.fio2, self.when("oxygen_flow", end - DAY + 1, end))
                    if by_flow
                ],
                default=None,
            ),
            "ventilated": self.highest("ventilation", end) > 0,
            "platelets": min(values("platelets"), default=None),
            "bilirubin": max(values("bilirubin", 17.1), default=None),
            "creatinine": max(values("creatinine", 88.4), default=None),
            "urine": self.urine(end)[0],
            "gcs": min((charted for _, charted, _, _ in gcs), default=None),
            "map": min(self.maps(end), default=None),
            "pf_ratio": min((ratio for ratio, _ in self.gases(end)), default=None),
            **{drug: None if dose == UNKNOWN else dose for drug, dose in doses.items()},
        }

    def held(self, end, assessments):
        def raw(until):
            return self.raw(until, tuple(each for each in assessments if until - DAY < each[0] <= until))

        names = ("pao2", "fio2", "platelets", "bilirubin", "creatinine", "urine", "gcs", "map")
        times = {name: self.when(name, last=end) for name in names}
        times["gcs"] += [each[0] for each in assessments if each[0] <= end]
        for name, code in (("map", "dbp"), ("fio2", "oxygen_flow"), *(("gcs", part) for part in GCS_PARTS)):
            times[name] += self.when(code, last=end)
        last = {name: ceil_to(max(times[name]), HOUR) for name in names if times[name]}
        charted = max((time for name, time in last.items() if name != "map"), default=0)
        now, held = raw(end), {}
        for name, time in last.items():
            until = time if name == "urine" else min(max(charted, time), time + 23 * HOUR)
            if until < end < time + 4 * DAY and (value := raw(until)[name]) not in (None, now[name]):
                held[name] = value
        for drug in DRUG_LIMITS:
            if self.lapsed(drug, end) and now[drug] == 0:
                age = end - self.when(drug, last=end)[-1]
                if age < 4 * DAY and (dose := self.highest(drug, end, age)):
                    held[drug] = -1 if dose == UNKNOWN else dose
        return {f"{name}_held": held.get(name) for name in (*names, *DRUG_LIMITS)} | {"held": list(held)}

    def rows(self):
        if self.admitted is None:
            return []
        hour_zero = ceil_to(self.admitted, HOUR)
        last_end = max(hour_zero, ceil_to(self.discharged or max(self.times), HOUR))
        assessments, last_score, rows = list(self.assessments()), {}, []
        for end in range(hour_zero, last_end + 1, HOUR):
            gcs = tuple(assessment for assessment in assessments if end - DAY < assessment[0] <= end)
            evidence, child = self.evidence(end, gcs), max(self.latest("age", end), default=99) < 16
            subscores = {organ: max(points, default=0) for organ, points in evidence.items()}
            last_score |= {organ: subscores[organ] for organ in ORGANS if evidence[organ]}
            silent_for = min((end - time for time in self.measured if time <= end), default=math.inf)
            unscored = silent_for >= DAY or not any(evidence.values())
            discharged = end == last_end and self.discharged is not None
            outcomes = [
                value for value in self.latest("discharge", self.discharged or 0) if value and discharged
            ]
            hospital = self.hospital_outcomes()
            rows.append(
                {
                    "hour": (end - hour_zero) // HOUR,
                    "window_end": end,
                    "sofa": None if child or unscored else sum(subscores.values()),
                    **(dict.fromkeys(ORGANS) if child else subscores),
                    **self.raw(end, gcs),
                    **self.held(end, assessments),
                    "stale": silent_for >= 4 * HOUR,
                    "unmeasured": [organ for organ in ORGANS if not evidence[organ]],
                    "expired": [organ for organ in ORGANS if not evidence[organ] and last_score.get(organ)],
                    "refused": self.refused(end, gcs),
                    "lapsed": [code for code in INFUSIONS if self.lapsed(code, end)],
                    "cns_carried": any(carried for *_, carried in gcs),
                    "unscored_support": any(self.highest(code, end) for code in UNSCORED),
                    "discharged": discharged,
                    "outcome": max(outcomes, default=None),
                    "hospital_outcome": max(hospital, default=None) if end == last_end else None,
                }
            )
        onsets = list(self.onsets({row["window_end"]: row["sofa"] for row in rows}, hour_zero))
        for row in rows:
            onset = min((hour for known, hour in onsets if known <= row["window_end"]), default=None)
            adult = row["cns"] is not None
            row |= {
                "sepsis3": onset is not None if adult else None,
                "sepsis3_onset": onset if adult else None,
            }
        return rows

    def hospital_outcomes(self):
        return self.latest("hospital_outcome", max(self.when("hospital_outcome"), default=0))


def plain_rows(events, rules):
    stays = {}
    for event in events:
        stays.setdefault(event["stay"], []).append(event)
    return {(stay, row["hour"]): row for stay, own in stays.items() for row in Stay(own, rules).rows()}
