"""What 0.1.0 took, with `SITE_FILE` and no `--icu-locations`, to write `state-0.1.0.sqlite.gz`."""

import re

from tests.support.hospital_messages import URINE, adt, creatinine, observation, obx, oru, stamp

SITE_FILE = '[codes.L]\nurine = ["UO"]\n'
_HL7 = {
    "admit": adt("A01", 0),
    "theatre": adt("A02", 5, "OR^1"),
    "cancel": adt("A12", 6),
    "creatinine": creatinine(1, 9, order="L"),
    "urine": oru(
        2, obx(URINE, 50, "mL"), obx("UO^^L", 50, "mL"), obx("NEW^^L", 50, "mL"), f8=stamp(3), sent=3
    ),
    "other bed": adt("A02", 7, "ICU^2"),
    "B admit": adt("A01", 0, "ICU^5", "B", "VB"),
    "B discharge": adt("A03", 8, "ICU^5", "B", "VB", f36="EX"),
    "B back": adt("A01", 10, "ICU^5", "B", "VB"),
    "training": adt("A01", 1, "ICU^6", "T", "VT").replace("|P|2.5.1", "|T|2.5.1"),
}
MESSAGES = {name: re.sub(r"\|C[0-9]+\|", f"|{name}|", text, count=1) for name, text in _HL7.items()}
MESSAGES["FHIR urine"] = observation(4, 70, "9187-6", "mL") | {"subject": {"identifier": {"value": "B"}}}
