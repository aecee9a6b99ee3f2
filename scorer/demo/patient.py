"""One invented stay, charted the way a unit would chart it."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from random import Random
from typing import Any, NamedTuple

import numpy as np

from scorer.demo.courses import ClinicalCourse, Illness

QUARTER = timedelta(minutes=15)
HOUR = timedelta(hours=1)


class ChartEntry(NamedTuple):
    """An event, and when it reaches the record: a lab's result comes well after its draw."""

    entered: datetime
    event: dict[str, Any]


class SimulatedPatient:
    def __init__(self, stay_id: str, course: ClinicalCourse, admitted: datetime, random: Random) -> None:
        self._stay_id, self._course, self._random = stay_id, course, random
        self._admitted = self._now = admitted
        self._time_scale = random.uniform(0.8, 1.25)
        self._frailty = [random.uniform(0.85, 1.12) for _ in Illness._fields]
        self._weight = round(random.uniform(55, 105))
        self._settings: dict[str, float | str] = {}
        self._quarters = round(max(course.stages) * self._time_scale * 4)

    def chart(self, ward: str, bed: str) -> Iterator[ChartEntry]:
        """Every event of the stay, in order of clinical time, not of arrival."""
        yield self._entry("admit", ward=ward, bed=bed, test=True)
        yield self._entry("age", self._random.randint(34, 88))
        yield self._entry("sex", self._random.choice(["female", "male"]))
        yield self._entry("weight", self._weight, "kg")
        lost_from, lost_until = self._course.feed_lost
        for quarter in range(self._quarters):
            self._now = self._admitted + quarter * QUARTER
            stage = quarter / 4 / self._time_scale
            if self._now.minute < 15:  # with nothing else charted, only a tick moves a simulated stay's clock
                yield self._entry("tick")
            if not lost_from <= stage < lost_until:
                ill = self._illness(stage)
                yield from self._vital_signs(ill)
                if quarter % 4 == 0:
                    yield from self._hourly_round(quarter // 4, ill)
        self._now = self._admitted + self._quarters * QUARTER
        yield self._entry("discharge", self._course.outcome)

    def _hourly_round(self, hour: int, ill: Illness) -> Iterator[ChartEntry]:
        yield from self._support(ill)
        yield from self._labs(hour, ill)
        if hour:
            yield self._entry("urine", round(self._reading(ill.kidneys, (85, 62, 42, 17, 5), 0.25)), "mL")
        if hour % 4 == 0:
            yield from self._coma_scale(ill)
        if self._course.infected_at is not None:
            since = hour - round(self._course.infected_at * self._time_scale)
            if since == 0:
                yield self._entry("culture", "blood")
            elif since > 0 and since % 8 == 1:
                yield self._entry("antibiotic", "piperacillin-tazobactam")

    def _illness(self, stage: float) -> Illness:
        hours, organs = list(self._course.stages), zip(*self._course.stages.values(), strict=True)
        return Illness(
            *(
                min(4, float(np.interp(stage, hours, organ)) * frailty)
                for organ, frailty in zip(organs, self._frailty, strict=True)
            )
        )

    def _reading(self, illness: float, values: tuple[float, ...], noise: float) -> float:
        """`values` are typical of illness 0 to 4; `noise` is the largest relative error."""
        typical = float(np.interp(illness, range(5), values))
        return typical * self._random.triangular(1 - noise, 1 + noise)

    def _vital_signs(self, ill: Illness) -> Iterator[ChartEntry]:
        pressure = self._reading(ill.circulation, (86, 70, 67, 65, 57), 0.08)
        yield self._entry("map", round(pressure), "mmHg")
        yield self._entry("sbp", round(pressure * 1.45), "mmHg")
        yield self._entry("heart_rate", round(self._reading(ill.circulation, (74, 90, 102, 114, 128), 0.08)))
        yield self._entry("respiratory_rate", round(self._reading(ill.lungs, (14, 18, 24, 26, 30), 0.15)))
        yield self._entry("spo2", round(self._reading(ill.lungs, (98, 96, 94, 92, 88), 0.02)), "%")

    def _support(self, ill: Illness) -> Iterator[ChartEntry]:
        # Support is kept for a while after the patient has improved past the point at which it began.
        ventilated = max(ill.lungs, ill.brain - 0.4) > (1.9 if self._intubated else 2.7)
        dialysed = ill.kidneys > (2.8 if self._settings.get("rrt") == "on" else 3.5)
        dose = round(float(np.interp(ill.circulation, (1.5, 3, 4), (0, 0.1, 0.45))), 2)
        wanted: dict[str, float | str] = {
            "ventilation": "invasive" if ventilated else "none",
            "sedation": "on" if ventilated else "off",
            "norepinephrine": dose,
            "vasopressin": "on" if dose > 0.3 else "off",
            "rrt": "on" if dialysed else "off",
        }
        for code, value in wanted.items():
            if self._settings.get(code) != value:
                yield self._entry(code, value, "ug/kg/min" if code == "norepinephrine" else None)
        self._settings = wanted

    @property
    def _intubated(self) -> bool:
        return self._settings.get("ventilation") == "invasive"

    def _coma_scale(self, ill: Illness) -> Iterator[ChartEntry]:
        level = 3 if self._intubated and ill.brain < 3 else round(ill.brain)  # sedation lowers the GCS
        eye, verbal, motor = ((4, 5, 6), (4, 4, 6), (3, 3, 5), (2, 2, 4), (1, 1, 2))[level]
        yield self._entry("gcs_eye", eye)
        yield self._entry("gcs_verbal", "intubated" if self._intubated else verbal)
        yield self._entry("gcs_motor", motor)
        fever = 1.6 * (self._course.infected_at is not None) * min(1, max(ill) / 3)
        yield self._entry("temperature", round(self._random.gauss(36.9 + fever, 0.25), 1), "Cel")

    def _labs(self, hour: int, ill: Illness) -> Iterator[ChartEntry]:
        if hour % 4 == 0:
            oxygen = 5 * round(self._reading(ill.lungs, (25, 30, 40, 55, 85), 0) / 5)
            yield self._entry("fio2", oxygen, "%")
            if hour == 0 or ill.lungs > 1.2 or self._intubated:
                ratio = self._reading(ill.lungs, (450, 350, 250, 150, 80), 0.08)
                yield from self._result("pao2", ratio * oxygen / 100, "mmHg", minutes=10)
                lactate = self._reading(ill.circulation, (1, 1.6, 2.4, 3.8, 7.5), 0.15)
                yield from self._result("lactate", lactate, "mmol/L", minutes=10)
        if hour % 12 == 0:
            platelets = self._reading(ill.clotting, (240, 125, 75, 35, 14), 0.08)
            yield from self._result("platelets", round(platelets), "10^3/uL", minutes=60)
            creatinine = self._reading(ill.kidneys, (0.8, 1.5, 2.6, 4.1, 5.8), 0.06)
            yield from self._result("creatinine", creatinine, "mg/dL", minutes=90)
            if hour == 0 or ill.liver > 1.2:
                bilirubin = self._reading(ill.liver, (0.6, 1.5, 3.5, 8.5, 16), 0.08)
                yield from self._result("bilirubin", bilirubin, "mg/dL", minutes=90)

    def _result(self, code: str, value: float, unit: str, minutes: float) -> Iterator[ChartEntry]:
        """A result after its usual wait. Now and then it is hours late, or wrong and then corrected."""
        luck = self._random.random()
        wait = timedelta(minutes=minutes * self._random.uniform(0.6, 1.5) + 360 * (luck < 0.05))
        result = self._entry(code, round(value, 1), unit, id=f"lab-{self._now:%j%H%M}", version=2).event
        if luck > 0.98:
            yield ChartEntry(self._now + wait, result | {"value": round(value * 1.3, 1), "version": 1})
            wait += 2 * HOUR
        yield ChartEntry(self._now + wait, result)

    def _entry(
        self, code: str, value: float | str | None = None, unit: str | None = None, **fields: object
    ) -> ChartEntry:
        event = {"stay_id": self._stay_id, "time": self._now, "code": code, "value": value, "unit": unit}
        return ChartEntry(
            self._now, {name: part for name, part in event.items() if part is not None} | fields
        )
