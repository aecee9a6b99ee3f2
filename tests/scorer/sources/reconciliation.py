"""Sorts every difference from mimic-code on the MIMIC-IV demo into a cause.

    python -m tests.scorer.sources.reconciliation DATA_FOLDER

A cause is an edit that makes our events what mimic-code sees. The edits pile up, the engine scores the events
after each, and an hour belongs to the edit from which on it agrees. Urine is a formula and no edit, so there
mimic-code's formula is restated, must give its figures from our events, and is then taken apart.
"""

import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from scorer.io.options import ReadOptions
from scorer.sources import read_source
from tests.scorer.sources.made_up import rows_of
from windows.arrays import HOUR, MINUTE, NEVER
from windows.catalogue import BY_NUMBER, DRUGS, NUMBER, ORGANS
from windows.derived import gases
from windows.engine import hours_of
from windows.plan import Plan
from windows.rules import Rules
from windows.stay_rows import stay_rows

UNEXPLAINED = "unexplained"
_COLUMNS = ("stay", "time", "code", "value", "flags", "until", "id")


def _ms(times):
    return pd.to_datetime(times, utc=True).dt.as_unit("ms").astype("int64")


class Reconciliation:
    def __init__(self, demo, output):
        self.demo, self.output = demo, output
        self.events = read_source(demo).events
        self.theirs = self._table(output / "sofa.csv.gz", "endtime").set_index(["stay", "time"]).sort_index()
        self._stays = self._table(demo / "icu/icustays.csv.gz", "intime")[["stay", "subject_id", "hadm_id"]]
        columns = ["subject_id", "stay_id", "charttime", "itemid", "valuenum"]
        self._chart = self._table(demo / "icu/chartevents.csv.gz", "charttime", usecols=columns)
        self.ours = self.scored(self.frame())
        self.hours = self.ours.index.intersection(self.theirs.index)

    def _table(self, file, time, **options):
        table = pd.read_csv(file, **options)
        if "stay_id" in table:
            table["stay"] = pd.Index(self.events.stay_ids).astype(int).get_indexer(table.stay_id)
        return table.assign(time=_ms(table[time]))

    def frame(self, events=None):
        events = events or self.events
        columns = {name: events.column(name) for name in _COLUMNS}
        return pd.DataFrame({**columns, "code": [BY_NUMBER[code].name for code in events.code.tolist()]})

    def _as_events(self, frame):
        frame = frame.assign(code=frame.code.map(NUMBER))
        columns = {name: frame[name].to_numpy(self.events.column(name).dtype) for name in _COLUMNS}
        return replace(self.events, **columns)

    def scored(self, frame, rules="mimic-code"):
        rows = rows_of(self._as_events(frame), rules)
        stay = pd.Index(self.events.stay_ids).get_indexer(rows.stay_id)
        return rows.set_index([pd.Index(stay, name="stay"), _ms(rows.window_end).rename("time")])

    def differs(self, rows, organ):
        return rows[organ].fillna(0)[self.hours] != self.theirs[f"{organ}_24hours"][self.hours]

    def agreement(self, rules="mimic-code"):
        rows = self.scored(self.frame(), rules)
        return {organ: 1 - self.differs(rows, organ).mean() for organ in ORGANS}

    @staticmethod
    def _swapped(frame, codes, *new):
        new = [pd.DataFrame({"flags": 0, "until": NEVER, "id": np.uint64(0), **part}) for part in new]
        return pd.concat([frame[~frame.code.isin(codes)], *new], ignore_index=True)

    def _labs(self, items):
        """Rows of labevents beside each stay of their patient."""
        labs = self._table(self.demo / "hosp/labevents.csv.gz", "charttime", low_memory=False)
        labs = labs[labs.itemid.isin(items)].merge(self._stays, on="subject_id", suffixes=("", "_of_stay"))
        return labs.assign(code=labs.itemid.map(items), value=labs.valuenum)

    def labs_of_the_admission_only(self, frame):
        labs = self._labs({51265: "platelets", 50885: "bilirubin", 50912: "creatinine"})
        key = ["stay", "time", "code", "value"]
        others = pd.MultiIndex.from_frame(labs[labs.hadm_id != labs.hadm_id_of_stay][key])
        return frame[~pd.MultiIndex.from_frame(frame[key]).isin(others)]

    def ventilation_without_procedures(self, frame):
        with TemporaryDirectory() as folder:
            items = Path(folder, "items.toml")
            items.write_text('[[mimic.procedureevents]]\ncode = "ignore"\npattern = "."')
            charted = self.frame(read_source(self.demo, ReadOptions(items=items)).events)
        return self._swapped(frame, ["ventilation"], charted[charted.code == "ventilation"])

    def their_ventilation_episodes(self, frame):
        episodes = self._table(self.output / "ventilation.csv.gz", "starttime")
        episodes = episodes[episodes.ventilation_status == "InvasiveVent"]
        until = _ms(episodes.endtime) + 1  # their episodes include their end
        episodes = {**episodes[["stay", "time"]], "until": until, "code": "ventilation", "value": 2.0}
        return self._swapped(frame, ["ventilation"], episodes)

    def fio2_of_other_stays(self, frame):
        fio2 = self._chart[(self._chart.itemid == 223835) & self._chart.valuenum.between(21, 100)]
        fio2 = fio2.merge(self._stays, on="subject_id", suffixes=("_charted", "")).query(
            "stay != stay_charted"
        )
        return self._swapped(frame, [], {**fio2[["stay", "time"]], "code": "fio2", "value": fio2.valuenum})

    def fio2_of_the_gas_itself(self, frame):
        key, gases, fio2 = ["stay", "time"], frame[frame.code == "pao2"], frame[frame.code == "fio2"]
        lab = self._labs({50816: "fio2"})[[*key, "value"]].drop_duplicates()
        # One of our events for each row of the lab is the lab's; the rest are charted.
        fio2 = fio2.assign(nth=fio2.groupby([*key, "value"]).cumcount())
        fio2 = fio2.merge(lab.assign(nth=0, own=True), how="left").sort_values(["time", "value"])
        own, charted = (fio2[which][[*key, "value"]] for which in (fio2.own.notna(), fio2.own.isna()))
        gases = gases[[*key, "value"]].sort_values("time")
        both = pd.merge_asof(
            gases, charted, on="time", by="stay", tolerance=4 * HOUR, suffixes=("", "_charted")
        )
        both = both.merge(own.rename(columns={"value": "own"}), how="left")
        both = both.assign(fio2=both.own.fillna(both.value_charted)).dropna(subset="fio2")
        pairs = (
            {**both[key], "code": code, "value": both[of]}
            for code, of in (("pao2", "value"), ("fio2", "fio2"))
        )
        return self._swapped(frame, ["pao2", "fio2"], *pairs)

    def infusions_on_the_hour(self, frame):
        samples = []
        for drug in DRUGS:
            rates = frame[frame.code == drug].groupby(["time", "stay"], as_index=False).value.max()
            hours = self.ours.index.to_frame(index=False).astype({"stay": rates.stay.dtype})
            hours = pd.concat([hours.assign(time=hours.time - back * HOUR) for back in range(24)])
            hours = hours.drop_duplicates().sort_values("time")
            seen = pd.merge_asof(hours, rates, on="time", by="stay", allow_exact_matches=False).query(
                "value > 0"
            )
            samples.append({**seen, "code": drug, "time": seen.time - MINUTE, "until": seen.time})
        return self._swapped(frame, DRUGS, *samples)

    def pressures_averaged(self, frame):
        means = frame[frame.code == "map"].groupby(["stay", "time"], as_index=False).value.mean()
        return self._swapped(frame, ["map"], {**means, "code": "map"})

    def implausible_pressures_kept(self, frame):
        chart = self._chart[self._chart.itemid.isin([220052, 220181, 225312])]
        readings = chart[chart.valuenum.between(0, 300, "neither")].groupby(["stay", "time"]).valuenum
        odd = (readings.min() < 20) | (readings.max() > 250)
        means = readings.mean()[odd].rename("value").reset_index()
        means["time"] = -(-means.time // HOUR) * HOUR - 7 * MINUTE  # a 5-minute bin of their own
        return self._swapped(frame, [], {**means, "code": "map"})

    EDITS = (
        ("labs without the stay's hadm_id", labs_of_the_admission_only),
        ("ventilation from procedures", ventilation_without_procedures),
        ("reading of charted ventilation", their_ventilation_episodes),
        ("FiO2 charted in another stay", fio2_of_other_stays),
        ("choice of FiO2", fio2_of_the_gas_itself),
        ("infusions between whole hours", infusions_on_the_hour),
        ("simultaneous pressures", pressures_averaged),
        ("implausible pressures", implausible_pressures_kept),
    )

    def causes(self):
        """How many differing hours each organ has from each cause."""
        frame = self.frame()
        cause = pd.DataFrame(UNEXPLAINED, self.hours, ORGANS)
        first = before = pd.DataFrame({organ: self.differs(self.ours, organ) for organ in ORGANS})
        for name, edit in self.EDITS:
            frame = edit(self, frame)
            rows = self.scored(frame)
            now = pd.DataFrame({organ: self.differs(rows, organ) for organ in ORGANS})
            cause[before & ~now], cause[now] = name, UNEXPLAINED
            before = now
        urine = self._urine_causes(frame, rows)
        cause.loc[now.renal, "renal"] = urine[now.renal]
        # An hour that agreed until the edits is unexplained too, unless urine accounts for it.
        counted = first | (cause == UNEXPLAINED) & now
        return Counter((organ, name) for organ in ORGANS for name in cause[organ][counted[organ]])

    def their_urine(self, frame):
        """mimic-code's volume per 24 h at each reading, from our events, and its highest in each hour."""
        outputs = self._table(self.demo / "icu/outputevents.csv.gz", "charttime")
        irrigant = outputs[outputs.itemid.isin([227488, 227489])]
        irrigant = irrigant.assign(value=irrigant.value.where(irrigant.itemid == 227489, -irrigant.value))
        urine = (
            pd.concat([frame[frame.code == "urine"], irrigant])
            .groupby(["stay", "time"], as_index=False)
            .value.sum()
        )
        start = frame[frame.code == "heart_rate"].groupby("stay").time.min()
        urine["hours"] = (
            urine.time - urine.groupby("stay").time.shift().fillna(urine.stay.map(start))
        ) / HOUR
        urine.index = pd.to_datetime(urine.time, unit="ms").rename(None)
        day = urine.groupby("stay")[["value", "hours"]].rolling("23h", closed="both").sum()
        hours = (day.hours + 1e-9).round(2)
        urine["volume"] = (day.value / hours * 24).where(hours.between(22, 30)).to_numpy()
        return (
            urine.groupby([urine.stay, -(-urine.time // HOUR) * HOUR]).volume.max().reindex(self.theirs.index)
        )

    def _urine_covers(self, frame):
        """The hours from the last reading before each window, or admission, to the last reading in it."""
        readings = frame[frame.code.isin(["urine", "admit"])][["stay", "time"]].sort_values("time")
        hours = self.hours.to_frame(index=False).astype({"stay": readings.stay.dtype}).sort_values("time")
        last, before = (
            pd.merge_asof(
                hours.assign(time=hours.time - back), readings.assign(at=readings.time), on="time", by="stay"
            )["at"]
            for back in (0, 24 * HOUR)
        )
        return ((last - before) / HOUR).set_axis(pd.MultiIndex.from_frame(hours))[self.hours]

    def _urine_causes(self, frame, rows):
        def band(volume):
            return np.select([volume < 200, volume < 500], [4, 3], 0)

        def recent(values, hours):
            return values.groupby("stay").transform(lambda stay: stay.rolling(hours, 1).max())

        theirs, restated = self.theirs, self.their_urine(frame)
        irrigated = frame[frame.code == "irrigation"]
        irrigated = pd.MultiIndex.from_arrays([irrigated.stay, -(-irrigated.time // HOUR) * HOUR])
        irrigated = recent(pd.Series(theirs.index.isin(irrigated), theirs.index, float), 48)[self.hours] > 0
        remembered = recent(pd.Series(band(restated), theirs.index), 24)[self.hours]
        creatinine = self.scored(frame[frame.code != "urine"]).renal.fillna(0)[self.hours]
        reproduced = np.maximum(creatinine, remembered) == theirs.renal_24hours[self.hours]

        latest = restated.groupby("stay").ffill(limit=23)[self.hours]
        ours, rows = rows.renal.fillna(0)[self.hours], rows.loc[self.hours]
        causes = {
            UNEXPLAINED: ~reproduced,
            "bladder irrigation": irrigated,
            "low urine remembered": np.maximum(creatinine, band(latest)) == ours,
            "time that the urine must cover": latest.isna()
            | (rows.hour < 25)
            | ~self._urine_covers(frame).between(18, 36),
            "urine window's edges": band(latest) != band(rows.urine),
        }
        return pd.Series(np.select(list(causes.values()), list(causes), UNEXPLAINED), self.hours)

    def first_day(self, frame, rules="mimic-code"):
        """For each stay, whether our first-day points differ from mimic-code's: by organ, and in `sofa`."""
        ours = stay_rows(self._as_events(frame), Plan(Rules.parse(rules))).stays.to_arrow().to_pandas()
        ours = ours.set_index("stay_id").rename(columns=lambda name: name.removesuffix("_first_day"))
        theirs = pd.read_csv(
            self.output / "first_day_sofa.csv.gz", dtype={"stay_id": str}, index_col="stay_id"
        )
        return ours.loc[theirs.index, [*ORGANS, "sofa"]].fillna(0) != theirs[[*ORGANS, "sofa"]].fillna(0)

    def _first_day_ends(self, frame):
        return frame[frame.code == "admit"].set_index("stay").time + 24 * HOUR

    def labs_after_discharge(self, frame):
        labs = self._labs(
            {51265: "platelets", 50885: "bilirubin", 50912: "creatinine", 50821: "pao2", 50816: "fio2"}
        )
        left = frame[frame.code == "discharge"].set_index("stay").time
        later = labs[(labs.time > labs.stay.map(left)) & labs.value.notna()]
        ends = np.maximum(left, self._first_day_ends(frame)).rename("time").reset_index()
        return self._swapped(
            frame,
            ["discharge"],
            later[["stay", "time", "code", "value"]],
            {**ends, "code": "discharge", "value": 0.0},
        )

    def urine_of_a_short_stay_taken_for_a_day(self, frame):
        ends = self._first_day_ends(frame)
        charted = frame[(frame.code == "urine") & (frame.time <= frame.stay.map(ends))].stay.unique()
        return self._swapped(frame, [], {**ends[charted].reset_index(), "code": "urine", "value": 0.0})

    def ventilated_gases_from_200_dropped(self, frame):
        found = gases(hours_of(self._as_events(frame), Plan(Rules.parse("mimic-code"))))
        stay, time = found.ratio.moments.take(found.supported & (found.ratio.value >= 200))
        at = pd.MultiIndex.from_frame(frame[["stay", "time"]]).isin(list(zip(stay, time, strict=True)))
        return frame[~(at & (frame.code == "pao2"))]

    FIRST_DAY_EDITS = (
        ("labs after discharge", labs_after_discharge),
        ("urine of a short stay", urine_of_a_short_stay_taken_for_a_day),
        ("reading of ventilation", their_ventilation_episodes),
        ("ventilated P/F ratio from 200 to 399", ventilated_gases_from_200_dropped),
        ("simultaneous pressures", pressures_averaged),
    )

    def first_day_causes(self):
        """How many differing stays each organ has from each cause."""
        frame = self.frame()
        first = before = self.first_day(frame)
        cause = pd.DataFrame(UNEXPLAINED, first.index, first.columns)
        for name, edit in self.FIRST_DAY_EDITS:
            frame = edit(self, frame)
            now = self.first_day(frame)
            cause[before & ~now], cause[now] = name, UNEXPLAINED
            before = now
        return Counter((organ, name) for organ in ORGANS for name in cause[organ][(first | now)[organ]])

    def septic(self, frame=None, rules="mimic-code"):
        rows = self.scored(self.frame() if frame is None else frame, rules)
        return set(rows[rows.sepsis3.fillna(False).astype(bool)].stay_id)

    def their_septic(self):
        return set(pd.read_csv(self.output / "sepsis3.csv.gz", dtype=str).stay_id)


if __name__ == "__main__":
    found = Reconciliation(Path(sys.argv[1], "mimic-iv-demo"), Path(sys.argv[1], "mimic-code-output"))
    print(f"{len(found.hours):,} common hours")
    for preset in ("standard", "mimic-code"):
        print(
            f"| `{preset}` |", " | ".join(f"{share:.1%}" for share in found.agreement(preset).values()), "|"
        )
    for (organ, name), count in sorted(found.causes().items()):
        print(f"| {organ} | {name} | {count} |")
    for preset in ("standard", "mimic-code"):
        print(f"| `{preset}` |", " | ".join(map(str, (~found.first_day(found.frame(), preset)).sum())), "|")
    for (organ, name), count in sorted(found.first_day_causes().items()):
        print(f"| {organ} | {name} | {count} |")
    print("Sepsis-3 differs on", sorted(found.septic() ^ found.their_septic()))
