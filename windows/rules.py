"""The clinical choices on which published methods differ. docs/rules.md describes each."""

from dataclasses import asdict, dataclass, fields, replace
from typing import Literal, get_args

from windows.catalogue import INVASIVE, NONINVASIVE
from windows.limits import DRUG_COUNTS_AFTER


@dataclass(frozen=True)
class Rules:
    intubated_gcs: Literal["carry", "normal"] = "carry"
    respiratory_support: Literal["any", "invasive"] = "any"
    drugs_count: Literal["after-60-minutes", "at-once"] = "after-60-minutes"
    doses: Literal["rounded", "unrounded"] = "rounded"
    gas_without_fio2: Literal["room-air", "skip"] = "room-air"
    missing_gas: Literal["unmeasured", "spo2"] = "unmeasured"
    missing_map: Literal["from-sbp-and-dbp", "unmeasured"] = "from-sbp-and-dbp"
    sepsis_baseline: Literal["lowest", "zero"] = "lowest"
    cultures: Literal["diagnostic", "any"] = "diagnostic"
    antibiotics: Literal["any", "started-in-icu"] = "any"
    infection_pairs: Literal["every", "earliest-culture"] = "every"
    # Of the further published scores only.
    first_day_from: Literal["admission", "6-hours-before"] = "admission"
    first_day_urine: Literal["scaled", "sum"] = "scaled"
    aps3_worst: Literal["most-points", "furthest-from-normal"] = "most-points"
    aps3_ventilated_rate: Literal["6-to-12", "below-14"] = "6-to-12"
    aps3_gases: Literal["worst", "as-mimic-code"] = "worst"
    chronic_disease: Literal["charted", "coded"] = "charted"
    admission_type: Literal["icu", "hospital"] = "icu"
    qsofa_gcs: Literal["below-15", "below-14"] = "below-15"

    @property
    def drug_delay_ms(self) -> int:
        """How long a drug must run before it counts."""
        return DRUG_COUNTS_AFTER if self.drugs_count == "after-60-minutes" else 0

    @property
    def least_support(self) -> float:
        """The lowest value of `ventilation` that counts as respiratory support."""
        return NONINVASIVE if self.respiratory_support == "any" else INVASIVE

    @classmethod
    def parse(cls, text: str) -> "Rules":
        """A preset, settings, or a preset and the settings that differ from it.

        >>> Rules.parse("mimic-code,doses=rounded").doses
        'rounded'
        """
        rules = cls()
        choices = {setting.name: get_args(setting.type) for setting in fields(cls)}
        parts = [part.strip() for part in text.lower().split(",")]
        if len(PRESETS.keys() & parts) > 1:
            raise ValueError(f"{' and '.join(PRESETS)} are both presets: name one")
        for part in sorted(parts, key=lambda part: part not in PRESETS):  # or a preset would undo settings
            name, _, choice = (word.strip() for word in part.partition("="))
            setting = name.replace("-", "_")
            if name in PRESETS and not choice:
                rules = PRESETS[name]
            elif setting not in choices:
                raise ValueError(f"unknown rule {name!r}: use {', '.join([*PRESETS, *choices])}")
            elif choice not in choices[setting]:
                raise ValueError(f"{setting} is {' or '.join(choices[setting])}, not {choice!r}")
            else:
                rules = replace(rules, **{setting: choice})  # type: ignore[arg-type]
        return rules

    def __str__(self) -> str:
        """The shortest text that `parse` reads back."""
        own = asdict(self).items()
        spellings = (
            [name, *(f"{key}={choice}" for key, choice in own if choice != getattr(base, key))]
            for name, base in PRESETS.items()
        )
        shortest = min(spellings, key=len)
        return ",".join(shortest)


PRESETS = {
    "standard": Rules(),
    "mimic-code": Rules(
        intubated_gcs="normal",
        respiratory_support="invasive",
        drugs_count="at-once",
        doses="unrounded",
        gas_without_fio2="skip",
        missing_map="unmeasured",
        sepsis_baseline="zero",
        cultures="any",
        antibiotics="started-in-icu",
        infection_pairs="earliest-culture",
        first_day_from="6-hours-before",
        first_day_urine="sum",
        aps3_worst="furthest-from-normal",
        aps3_ventilated_rate="below-14",
        aps3_gases="as-mimic-code",
        chronic_disease="coded",
        admission_type="hospital",
        qsofa_gcs="below-14",
    ),
}
