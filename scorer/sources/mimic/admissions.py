"""MIMIC's stays: when each began and ended, who the patient was, and how it turned out."""

from dataclasses import replace

import numpy as np

from scorer.sources.database.batch import Kind
from scorer.sources.database.collector import Collector
from scorer.sources.database.download import Download
from scorer.sources.database.raw import labels_at, take
from scorer.sources.database.stays import OLDEST_AGE, StayIndex, add_outcomes, look_up, usable_stays
from scorer.sources.mimic.release import Release
from scorer.sources.source import Source
from scorer.vocabulary.item_map import Items
from windows.arrays import DAY, NEVER, Array, Floats, Ints, hour_ending
from windows.catalogue import NUMBER
from windows.intake import Labels

_YEAR = 365.2425 * DAY
_LONGEST_OPEN_STAY = 365 * DAY


class Admissions:
    """The stays in `icustays`, joined to `admissions` and `patients`."""

    def __init__(self, download: Download, release: Release) -> None:
        self._download, self._release = download, release
        columns: dict[str, Kind] = dict.fromkeys((release.stay_id, "subject_id", "hadm_id"), "int")
        columns |= {"intime": "time", "outtime": "time"}
        table = download.whole("icustays", columns, {"first_careunit": "label"})
        ids, admit, left = table.ints(release.stay_id), table.ints("intime"), table.ints("outtime")
        rows, self._rejects = usable_stays("icustays", ids, admit, left)
        self.subject_id, self.hadm_id = table.ints("subject_id")[rows], table.ints("hadm_id")[rows]
        admit, left = admit[rows], left[rows]

        hospital = download.whole(
            "admissions",
            {"hadm_id": "int", "dischtime": "time", "deathtime": "time"},
            {"hospital_expire_flag": "number"},
        )
        of_stay = look_up(hospital.ints("hadm_id"), self.hadm_id)
        self._left_hospital = of_stay(hospital.ints("dischtime"), NEVER)
        self._death = of_stay(hospital.ints("deathtime"), NEVER)
        died = (hospital.ints("deathtime") != NEVER) | (hospital.numbers("hospital_expire_flag") == 1)
        self._died_in_hospital = of_stay(died.astype(float), np.nan)

        # `outtime` can be hours after a death. A stay with no `outtime` ends with its last charting.
        self._open = left == NEVER
        left = np.where(self._open, np.clip(self._left_hospital, admit, admit + _LONGEST_OPEN_STAY), left)
        self._last_charted = admit.copy()
        self.stays = StayIndex(
            ids[rows],
            admit,
            np.where(self._death > admit, np.minimum(left, self._death), left),
            Labels.of([str(number) for number in self.subject_id.tolist()]),
            labels_at(table.labels("first_careunit"), rows),
        )

    def charted(self, stay: Ints, time: Ints) -> None:
        if self._open.any():
            counts = self._open[stay] & (time <= self.stays.end[stay])
            np.maximum.at(self._last_charted, stay[counts], time[counts])

    def add_facts(self, collector: Collector, wards: Items) -> set[str]:
        """Adds what is known of each patient on admission, and returns the codes that are recorded."""
        sink, stays = collector.sink("patients"), self.stays
        sink.add(take(*wards.translate(wards.find(stays.ward), stays.on_admission())))
        supplied = set(wards.codes)
        if "patients" in self._download:
            age, sex = self._age_and_sex()
            sink.add(take(stays.on_admission("age", age), ~np.isnan(age)))
            sink.add(take(stays.on_admission("sex", sex), np.array(sex.names)[sex.indices] != ""))
            supplied |= {"age", "sex"}
        return supplied | ({"hospital_outcome"} if "admissions" in self._download else set())

    def _age_and_sex(self) -> tuple[Floats, Labels]:
        columns: dict[str, Kind] = {"anchor_age": "number", "anchor_year": "number"}
        if self._release.birth_dates:
            columns = {"dob": "time"}
        patients = self._download.whole("patients", {"subject_id": "int", "gender": "label", **columns})
        of_stay, admit = look_up(patients.ints("subject_id"), self.subject_id), self.stays.admit
        age: Array
        if self._release.birth_dates:
            born = of_stay(patients.ints("dob"), NEVER)
            age = np.where(born == NEVER, np.nan, np.min_po2((admit - born) / _YEAR * 100) / 100)
            age[age > 200] = OLDEST_AGE
        else:
            year = admit.astype("datetime64[ms]").astype("datetime64[Y]").astype(int) + 1970
            age = year + of_stay(patients.numbers("anchor_age") - patients.numbers("anchor_year"), np.nan)
        gender = patients.labels("gender")
        return age, Labels(of_stay(gender.indices, len(gender.names)), [*gender.names, ""])

    def ended(self, collector: Collector) -> Source:
        """All events, with each stay's discharge and outcomes."""
        stays = self.stays
        charted_on = self._death <= self._last_charted + DAY  # died on the last charted day, so in the unit
        end = np.where(self._open & ~charted_on, self._last_charted, stays.end)
        died = np.where(np.isnan(self._died_in_hospital), np.nan, self._death <= end)
        # Without a time of death, the patient died in the unit if the hospital stay ended there too.
        died[(self._died_in_hospital == 1) & (self._death == NEVER) & (self._left_hospital <= end)] = 1
        decided = np.minimum(self._death, self._left_hospital)
        add_outcomes(collector.sink("admissions").add_unfiltered, end, died, decided, self._died_in_hospital)
        if self._open.any():
            collector.notes.append(
                f"{self._open.sum()} stays have no outtime and end with their last charting"
            )
        source = collector.source(self._release.name, self._rejects)
        if not self._open.any():
            return source
        events = source.events
        within = events.time <= hour_ending(end)[events.stay]
        return replace(source, events=events.take(within | (events.code == NUMBER["hospital_outcome"])))
