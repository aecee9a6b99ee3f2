"""eICU's table `patient`, which has a row for each stay."""

import numpy as np

from scorer.sources.database.collector import Collector
from scorer.sources.database.download import Download
from scorer.sources.database.raw import labels_at, named, raw_events, take
from scorer.sources.database.stays import OLDEST_AGE, Stays, add_outcomes, usable_stays
from scorer.vocabulary.item_map import Items
from windows.arrays import MINUTE, NEVER, Floats, Ints
from windows.intake import Labels

ADMISSION = 1_388_534_400_000  # eICU has no dates, so all stays begin on 2014-01-01 at 00:00


def at_offset(minutes: Ints) -> Ints:
    """The time so many minutes after admission."""
    return np.where(np.abs(minutes) < NEVER // MINUTE // 2, ADMISSION + minutes * MINUTE, NEVER)


class Patients:
    def __init__(self, download: Download) -> None:
        self._table = table = download.whole(
            "patient",
            {"patientunitstayid": "int", "unitdischargeoffset": "int", "unitdischargestatus": "label"},
            {
                **dict.fromkeys(
                    ("uniquepid", "age", "gender", "unittype", "hospitaldischargestatus"), "label"
                ),
                **dict.fromkeys(("hospitalid", "hospitaldischargeoffset"), "int"),
                **dict.fromkeys(("admissionweight", "admissionheight"), "number"),
            },
        )
        ids, end = table.ints("patientunitstayid"), at_offset(table.ints("unitdischargeoffset"))
        admit = np.full(len(ids), ADMISSION)
        self._rows, self.rejects = usable_stays("patient", ids, admit, np.where(end == NEVER, 0, end))
        rows = self._rows
        self.hospital = table.ints("hospitalid")[rows]
        self.stays = Stays(
            ids[rows], admit[rows], end[rows], self._labels("uniquepid"), self._labels("unittype")
        )

    def _labels(self, column: str) -> Labels:
        return labels_at(self._table.labels(column), self._rows)

    def _died(self, column: str) -> Floats:
        status = self._labels(column)
        return np.select([named(status, "expired"), named(status, "alive")], [1.0, 0.0], np.nan)

    def add_facts(self, collector: Collector, wards: Items) -> set[str]:
        """Adds what the table says of each patient and outcome, and returns those codes."""
        sink, stays, every = collector.sink("patient"), self.stays, np.arange(len(self.stays))
        age, sex = self._labels("age"), self._labels("gender")
        age = Labels(age.indices, [str(OLDEST_AGE) if name.startswith(">") else name for name in age.names])
        sink.add(take(raw_events(every, stays.admit, "age", age), ~named(age, "")))
        sink.add(take(raw_events(every, stays.admit, "sex", sex), named(sex, "female", "male")))
        for code in ("weight", "height"):
            value = self._table.numbers(f"admission{code}")[self._rows]
            sink.add(take(raw_events(every, stays.admit, code, value), value > 0))
        sink.add(take(*wards.translate(wards.find(stays.ward), raw_events(every, stays.admit))))
        left_hospital = at_offset(self._table.ints("hospitaldischargeoffset")[self._rows])
        died, died_in_hospital = self._died("unitdischargestatus"), self._died("hospitaldischargestatus")
        add_outcomes(sink.add_as_is, stays.end, died, left_hospital, died_in_hospital)
        return {"age", "sex", "weight", "height", "hospital_outcome", *wards.codes}
